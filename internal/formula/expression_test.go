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
