package formula_test

import (
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/internal/formula"
)

// The properties meet the same cases on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

const maxBytes = 4096

func TestAt(t *testing.T) {
	for source, want := range map[string]float64{ // at t = 2
		"-t^2":                         -4,
		"t^3**2":                       512,
		"1/t + 1/2":                    1,
		"t^-1":                         0.5,
		"9223372036854775807 * t":      0x1p64,
		"sin(pi/t) + cos(0) + tan(0)":  2,
		"log(exp(t)) * log(e)":         2,
		"sqrt(pow(t, 4)) + abs(-t)":    6,
		"min(3, t, 4) + max(t, 5)":     7,
		"floor(t/3) + ceil(t/3)":       1,
		"mod(-t, 3) + 5.5 % t":         2.5,
		"normal(t, 0, 2)":              0.12098536225957168,
		"t < 1 ? 5 : t <= 2 ? 6 : 7":   6,
		"1 < t < 3 and not (t != 2)":   1,
		"t > 2 || t >= 3 or !(t == 2)": 0,
		"(t > 1 && 7) * 3":             3,
		"if t > 1 { 4 } else { 5 }":    4,
	} {
		f, err := formula.Compile(source, maxBytes)
		if err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got := f.At(2); math.Abs(got-want) > 1e-12 {
			t.Errorf("%s = %v, want %v", source, got, want)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for source, want := range map[string]string{
		"1 + 2t":                         "write 2*t\n    1 + 2t\n         ^",
		"1e3 + 2 pi":                     "write 2*pi",
		"(t+1)(t+2)":                     "write )*(",
		"t(t+1)":                         "write t*(…)",
		"1 + x":                          "did you mean t? (known: t)\n    1 + x\n        ^",
		"1 + sine(t)":                    "did you mean sin?",
		"1 + load":                       "unknown name \"load\" (known: t)",
		"(5 + t)/s":                      "leave out /s",
		"(5 + t) / min":                  "write /60 for /min",
		"t < 2m ? 1 : 5":                 "leave out the unit: write 120 for 2m",
		"PI":                             "did you mean pi?",
		"sin + 1":                        "write sin(x)",
		"math.sin(t)":                    "bare name",
		"normal(t)":                      "write normal(t, mean, sd)",
		"max(t)":                         "wrong number",
		"sin(t":                          "ends too soon",
		"t + )":                          `unexpected ")"`,
		" ":                              "empty",
		`"text"`:                         "only numbers",
		"let x = 1; x":                   "only numbers",
		"1..1000000000":                  `operator ".."`,
		"now()":                          "unknown function",
		"map([1], #)":                    "unknown function",
		strings.Repeat(" ", 4096) + "t":  "limit of 4096",
		strings.Repeat("t+", 1000) + "t": "limit of 1000",
		strings.Repeat("0<(", 60) + "t" + strings.Repeat(")<1", 60): "limit of 1000",
	} {
		if _, err := formula.Compile(source, maxBytes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", source, err, want)
		}
	}
}

func expression(t *rapid.T, depth int) string {
	if depth == 0 {
		return rapid.SampledFrom([]string{"t", "t", "t", "0", "2", "(-3)", "0.5"}).Draw(t, "leaf")
	}
	form := rapid.SampledFrom(strings.Split("sin(_);cos(_);tan(_);exp(_);log(_);sqrt(_);abs(_);floor(_);ceil(_);-_;!_;_+_;_-_;_*_;_/_;_^_;"+
		"mod(_,_);min(_,_);max(_,_);_<_;_>=_;_==_;_!=_;_ and _;_ or _;_ ? _ : _;normal(_,_,_)", ";")).Draw(t, "form")
	for strings.Contains(form, "_") {
		form = strings.Replace(form, "_", expression(t, rapid.IntRange(0, depth-1).Draw(t, "depth")), 1)
	}
	return fmt.Sprintf("(%s)", form)
}

func TestOverHoldsEveryValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := expression(t, 3)
		f, err := formula.Compile(source, maxBytes)
		if err != nil {
			t.Fatal(err)
		}
		lo, width := float64(rapid.IntRange(-80, 80).Draw(t, "lo"))/8, float64(rapid.IntRange(0, 64).Draw(t, "width"))/16
		bounds := f.Over(formula.Interval{Lo: lo, Hi: lo + width})
		for i := 0.0; i <= 64 && bounds.Known(); i++ {
			at := lo + width*i/64
			y := f.At(at)
			if slack := 1e-9 * (1 + math.Abs(y)); !(bounds.Lo-slack <= y && y <= bounds.Hi+slack) {
				t.Fatalf("%s is %v at %v, outside %v", source, y, at, bounds)
			}
		}
	})
}

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{"t < 1 ? 2^t : mod(t, 2)", "normal(t, 0, 1) + max(1, tan(t))", "2t", "é + 'x'"} {
		f.Add(seed, 1.5)
	}
	f.Fuzz(func(_ *testing.T, source string, at float64) {
		if compiled, err := formula.Compile(source, maxBytes); err == nil {
			compiled.At(at)
			compiled.Over(formula.Interval{Lo: at, Hi: at + 1})
		}
	})
}
