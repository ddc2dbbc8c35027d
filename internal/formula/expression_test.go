package formula_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/formula"
)

func TestAnExpressionUsesItsOwnNames(t *testing.T) {
	e, err := formula.CompileWith("c > 2 && a*a < pi ? log10(c) : -1", 100, "a", "b", "c")
	if err != nil {
		t.Fatal(err)
	}
	holds, fails := e.Eval([]float64{1, 0, 100}), e.Eval([]float64{2, 0, 100})
	if holds != 2 || fails != -1 || !slices.Equal(e.Used(), []int{2, 0}) {
		t.Errorf("got %v and %v, from the names %v", holds, fails, e.Used())
	}
	const hint = "did you mean at? (known: at, load)"
	if _, err := formula.CompileWith("t + 1", 100, "at", "load"); err == nil || !strings.Contains(err.Error(), hint) {
		t.Errorf("t gives %v", err)
	}
}

func TestHabitsFromOtherToolsGetAHintThatHelps(t *testing.T) {
	for source, want := range map[string]string{
		"p(95) < 200":          "write p95_ms",
		"p(99.9) < 200":        "write p999_ms",
		"p(97) < 200":          "write p95_ms or p999_ms",
		"p95_ms < 200ms":       "leave out the unit: write 200,",
		"p95_ms < 1.5s":        "leave out the unit: write 1500,",
		"error_rate < 1%":      "write 0.01 for 1%",
		"http_req_failed < 10": `unknown name "http_req_failed" (known: `,
	} {
		_, err := formula.CompileWith(source, 100, "p95_ms", "p999_ms", "error_rate")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}
