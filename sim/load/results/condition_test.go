package results_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/sim/load/results"
)

func TestConditionsTakeUnitsAndStatuses(t *testing.T) {
	s := steady(100, 2).with(func(i int, e *journal.Entry) {
		if i < 4 {
			fail(e, 502+i%2, "")
		}
	}).summary()
	for condition, want := range map[string]bool{
		"p95_ms<200ms":                          true,
		"p95_ms < 90 ms":                        false,
		"0.2s > p95_ms":                         true,
		"p95_ms < 0.09s":                        false,
		"p95_ms < 1s and seconds < 1m":          true,
		"p95_ms < 1 seconds && seconds < 900ms": false,
		"lateness.max_ms < 800us":               true,
		"error_rate < 3%":                       true,
		"(error_rate < 1.5%) || sent < 1":       false,
		"error_rate <= 2% && sent % 2 == 0":     true,
		`statuses["503"] == 2`:                  true,
		"statuses.5xx / requests > 1%":          true,
		"ok > sent * 97%":                       true,
		"statuses.429 > 0":                      false,
		"statuses.429 == 0":                     true,
		"statuses.UNAVAILABLE == 0":             false, // The test was of HTTP, so this figure is absent.
	} {
		if holds(s, condition) != want {
			t.Errorf("%s is not %v", condition, want)
		}
	}
}

func TestWrongConditionsAreRefused(t *testing.T) {
	for condition, want := range map[string]string{
		"p99_ms":                       "give a condition",
		"1 < 2":                        "give a condition",
		"p(95) < 200":                  "write p95_ms",
		"ok_rate > 99%":                "no share",
		"error_rate < 1% && ok > 99 %": "no share",
		"sent > 5s":                    "leave out the unit",
		"statuses.UNAVALABLE == 0":     "name an HTTP status",
		"statuses[50] == 0":            "name an HTTP status",
		"steps.update < 5":             "name a step and one of its figures",
		"steps.update.p99 < 5":         "did you mean p99_ms",
		"steps.update.rate < 5":        `no figure "rate"`,
		"error.rate < 5":               `no figure "error.rate"`,
		"steps[sent].p99_ms < 5":       "belong in an expression",
		"steps.updat.p99_ms < 5":       "did you mean update",
		`steps["5s"].p99_ms < 5 ms`:    `no step "5s"`,
	} {
		c, err := results.Compile(condition)
		if err == nil {
			err = c.CheckSteps([]string{"update"})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", condition, err, want)
		}
	}
}
