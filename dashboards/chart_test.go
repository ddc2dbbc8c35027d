package dashboards_test

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"io"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/simdc/deviceflow/dashboards"
)

func chartOf(series ...dashboards.Series) dashboards.Chart { return dashboards.Chart{Series: series} }

func write(t *testing.T, c dashboards.Chart, format string) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := c.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestTerminalKeepsANarrowSpike(t *testing.T) {
	x, y := make([]float64, 10_000), make([]float64, 10_000)
	for i := range x {
		x[i] = float64(i)
	}
	y[4321] = 100
	for _, style := range []dashboards.Style{dashboards.Line, dashboards.Bars, dashboards.Stems} {
		top, _, _ := strings.Cut(chartOf(dashboards.Series{X: x, Y: y, Style: style}).Terminal(60, 11, false), "\n")
		if !strings.HasPrefix(top, "100 ┤") || !strings.ContainsAny(top, "█╭") {
			t.Errorf("style %d: the top row is %q", style, top)
		}
	}
}

func TestTerminalTellsSeriesApartWithoutColour(t *testing.T) {
	x, y := []float64{0, 1}, []float64{1, 2}
	c := chartOf(
		dashboards.Series{Name: "a", X: x, Y: y},
		dashboards.Series{Name: "b", X: x, Y: y, Style: dashboards.Bars},
		dashboards.Series{Name: "c", X: x, Y: y},
	)
	if text := c.Terminal(60, 10, false); !strings.Contains(text, "── a   ░░ b   •• c") || strings.Contains(text, "\x1b") {
		t.Errorf("got\n%s", text)
	}
	if !strings.Contains(c.Terminal(60, 10, true), "\x1b[") {
		t.Error("no colour when asked for")
	}
}

func TestOddDataStillDraws(t *testing.T) {
	for name, s := range map[string]dashboards.Series{
		"empty":      {},
		"lone point": {X: []float64{5}, Y: []float64{3}},
		"all zero":   {X: []float64{0, 1}, Y: []float64{0, 0}},
		"one x":      {X: []float64{0, 0}, Y: []float64{1, 2}},
		"negative":   {X: []float64{-9, -1}, Y: []float64{-7, 2}},
		"not finite": {X: []float64{0, 1, 2, 3}, Y: []float64{1, math.NaN(), math.Inf(1)}},
		"far out":    {X: []float64{1.8e9, 1.8e9 + 60}, Y: []float64{1e-9, 1e15}},
		"extreme":    {X: []float64{-1e300, 1e300}, Y: []float64{5e-324, 0}},
	} {
		for s.Style = range dashboards.Stems + 1 {
			for _, size := range []int{0, 80} {
				for line := range strings.Lines(chartOf(s).Terminal(size, size/4, false)) {
					if size > 0 && utf8.RuneCountInString(line) > size+1 {
						t.Errorf("%s: too wide: %s", name, line)
					}
				}
			}
			write(t, chartOf(s), "svg")
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const hostile = "=1+<script>$x$&\x1b[2J\x00"
	c := dashboards.Chart{Title: hostile, XLabel: hostile, YLabel: hostile, Series: []dashboards.Series{
		{Name: hostile, X: []float64{0, 1, 1}, Y: []float64{1, -2, 3}},
		{Name: " @b", X: []float64{0.5, 1}, Y: []float64{1e6, 5}},
	}}
	svg := write(t, c, "svg")
	if err := xml.Unmarshal(svg, new(struct{})); err != nil || bytes.Contains(svg, []byte("<script")) {
		t.Errorf("the SVG is malformed or holds markup: %v", err)
	}
	const cell = "'=1+<script>$x$& [2J"
	if got, want := string(write(t, c, "csv")), cell+","+cell+",'@b\n0,1,\n0.5,,1000000\n1,-2,5\n1,3,\n"; got != want {
		t.Errorf("got CSV\n%s\nwant\n%s", got, want)
	}
	if strings.Contains(c.Terminal(80, 10, false), "\x1b") {
		t.Error("an escape reached the terminal")
	}
	if _, err := png.Decode(bytes.NewReader(write(t, c, "png"))); err != nil {
		t.Error(err)
	}
	if c.Write(io.Discard, "gif") == nil {
		t.Error("an unknown format was accepted")
	}
}

func TestAnErrorBarStopsAtZero(t *testing.T) {
	withSpread := func(spread float64) string {
		return string(write(t, chartOf(dashboards.Series{X: []float64{0, 1}, Y: []float64{1, 9}, Spread: []float64{spread, 0}}), "svg"))
	}
	if withSpread(5) == withSpread(0) || strings.Contains(withSpread(5), ">-") {
		t.Errorf("the bar is missing, or the axis goes below zero: %s", withSpread(5))
	}
}
