package results

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/load/target"
)

// figureNames are the figures that a condition names without a path.
var figureNames = slices.Sorted(maps.Keys(new(Summary).named()))

// percentileGroups are the objects of percentiles in a summary. A condition may write service.p99_ms or service_p99_ms.
var percentileGroups = []string{"service", "lateness", "error_latency"}

// named returns a step's figures by name. One that is absent is NaN.
func (s Step) named() map[string]float64 {
	figures := map[string]float64{
		"sent": float64(s.Sent), "ok": float64(s.OK), "errors": float64(s.Errors), "unanswered": float64(s.Unanswered),
		"timeouts": float64(s.Timeouts), "retries": float64(s.Retries), "error_rate": math.NaN(),
	}
	if s.OK+s.Errors > 0 {
		figures["error_rate"] = s.ErrorRate
	}
	s.addLatencies(figures, "")
	s.ErrorLatency.addLatencies(figures, "error_latency_")
	return figures
}

// named returns the summary's figures by name. One that is absent is NaN.
func (s *Summary) named() map[string]float64 {
	figures := Step{Counts: s.Counts, Outcomes: s.Outcomes}.named()
	maps.Copy(figures, map[string]float64{
		"planned": float64(s.Planned), "dropped": float64(s.Dropped), "requests": float64(s.Requests), "seconds": s.Seconds,
		"rate": s.Rate, "planned_rate": s.PlannedRate, "ok_rate": s.OKRate, "found_rate": math.NaN(),
	})
	if s.Search != nil && s.FoundRate > 0 {
		figures["found_rate"] = s.FoundRate
	}
	s.Service.addLatencies(figures, "service_")
	s.Lateness.addLatencies(figures, "lateness_")
	return figures
}

func (p *Percentiles) addLatencies(figures map[string]float64, prefix string) {
	for i, value := range p.orAbsent().values() {
		figures[prefix+percentileNames[i]] = value
	}
}

// figure returns the value at a path that checkPath accepts, or NaN if it is absent.
func (s *Summary) figure(path []string) float64 {
	const digits = 10 // which keeps counts whole, and hides the rounding of floats
	figures, statuses := s.named(), s.Statuses
	if path[0] == "steps" {
		step := s.Steps[path[1]]
		figures, statuses, path = step.named(), step.Statuses, path[2:]
	}
	if path[0] != "statuses" {
		return units.Significant(figures[strings.Join(path, "_")], digits)
	}
	// A limit on HTTP statuses could never fail in a test of gRPC, nor one on codes in a test of HTTP. So there it is absent.
	count, sameProtocol := 0, len(statuses) == 0
	class, isClass := strings.CutSuffix(strings.ToLower(path[1]), "xx")
	for status, n := range statuses {
		sameProtocol = sameProtocol || httpStatus.MatchString(status) == httpStatus.MatchString(path[1])
		if strings.EqualFold(status, path[1]) || isClass && strings.HasPrefix(status, class) {
			count += n
		}
	}
	if !sameProtocol {
		return math.NaN()
	}
	return float64(count)
}

var httpStatus = regexp.MustCompile(`^(?i)[1-9](\d\d|xx)$`)

// checkPath returns an error unless a path names a figure. A misspelt status would count nothing, and so pass any limit.
func checkPath(path []string) error {
	known := figureNames
	if path[0] == "steps" {
		if len(path) < 3 {
			return errors.New("name a step and one of its figures, as in steps.update.p99_ms")
		}
		known, path = slices.Sorted(maps.Keys(Step{}.named())), path[2:]
	}
	if path[0] == "statuses" {
		if len(path) == 2 && (httpStatus.MatchString(path[1]) || target.IsStatus(strings.ToUpper(path[1]))) {
			return nil
		}
		return errors.New("name an HTTP status, a class of them or a code, as in statuses.503, statuses.5xx or statuses.UNAVAILABLE")
	}
	name := strings.Join(path, "_")
	if slices.Contains(known, name) && (len(path) == 1 || slices.Contains(percentileGroups, path[0])) {
		return nil
	}
	return unknown("figure", strings.Join(path, "."), known)
}

func unknown(what, name string, known []string) error {
	if likely := strict.Likely(name, known); likely != "" {
		return fmt.Errorf("there is no %s %q; did you mean %s?", what, name, likely)
	}
	return fmt.Errorf("there is no %s %q (known: %s)", what, name, strings.Join(known, ", "))
}
