package results

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/dashboards"
)

// A Search is the record of a search for the highest rate that holds.
type Search struct {
	// FoundRate is zero if no rate held.
	FoundRate float64 `json:"found_rate,omitempty"`
	// Trials are in the order in which they ran.
	Trials []Trial `json:"trials"`
}

// A Trial is one test at a steady rate.
type Trial struct {
	Rate    float64 `json:"rate"`
	Seconds float64 `json:"seconds"`
	Holds   bool    `json:"holds"`
	// Reason says why it does not hold.
	Reason    string  `json:"reason,omitempty"`
	OKRate    float64 `json:"ok_rate"`
	ErrorRate float64 `json:"error_rate"`
	*Percentiles
}

// A Conclusion is what a search has to say about its trials.
type Conclusion struct {
	Search
	// Description says what was looked for.
	Description string
	// Limit is the trial that shows why no higher rate was found. It is nil if the search did not come to its end.
	Limit *Trial
	// SenderBound says that the sender, and not the service, failed at that trial.
	SenderBound bool
	// HeldRate is the highest that had held when a search was cut short.
	HeldRate float64
}

// Conclude makes the summary of one trial that of the whole search. The trial is that of the rate found, or else the last.
func (s *Summary) Conclude(c Conclusion) {
	s.Search, s.Plan, s.passes = &c.Search, c.Description, nil
	s.run.Progress = dashboards.Count{N: len(c.Trials), Unit: "trials"}
	switch {
	case c.Limit == nil:
		s.Failures = []string{cmp.Or(s.run.Problem, "The search was stopped early.")}
		if c.HeldRate > 0 {
			s.passes = []string{fmt.Sprintf("The highest rate that had held was %s a second.", formatRate(c.HeldRate))}
		}
	case c.FoundRate == 0:
		s.Failures, s.run.Problem = []string{}, ""
		s.fail("No rate holds", "No rate holds. "+c.Limit.describe())
	default:
		s.passes = []string{fmt.Sprintf("The highest rate that holds is %s a second.", formatRate(c.FoundRate)), c.Limit.describe()}
		s.run.Failures.Unit += " at " + formatRate(c.FoundRate) + " a second"
		if c.SenderBound {
			s.run.Caveat = "The sender reached its own limit, so the service may take more"
		}
	}
	s.Outcome = s.run.Outcome()
}

func (t *Trial) describe() string {
	return fmt.Sprintf("At %s a second, %s.", formatRate(t.Rate), t.Reason)
}

// trialName says which of the trials the summary's other figures are of.
func (s *Search) trialName() string {
	if s.FoundRate == 0 {
		return "the last trial"
	}
	return "the long trial at " + formatRate(s.FoundRate) + " a second"
}

// byRate returns the last trial at each rate, in order of rate.
func (s *Search) byRate() []Trial {
	trials := slices.Clone(s.Trials)
	slices.Reverse(trials)
	slices.SortStableFunc(trials, func(a, b Trial) int { return cmp.Compare(a.Rate, b.Rate) })
	return slices.CompactFunc(trials, func(a, b Trial) bool { return a.Rate == b.Rate })
}

func (s *Search) trialChart() dashboards.Chart {
	median, tail := dashboards.Series{Name: "50%"}, dashboards.Series{Name: "99%"}
	highest := 0.0
	for _, trial := range s.byRate() {
		if trial.Percentiles != nil {
			median.X, median.Y = append(median.X, trial.Rate), append(median.Y, trial.P50)
			tail.X, tail.Y = append(tail.X, trial.Rate), append(tail.Y, trial.P99)
			highest = max(highest, trial.P99)
		}
	}
	chart := dashboards.Chart{XLabel: "rate tried, a second", YLabel: "latency in milliseconds", Series: []dashboards.Series{median, tail}}
	if s.FoundRate > 0 {
		found := dashboards.Series{Name: "highest that holds", Style: dashboards.Stems, X: []float64{s.FoundRate}, Y: []float64{highest}}
		chart.Series = append(chart.Series, found)
	}
	return chart
}

func (s *Search) trialTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Trial", "Rate", "Seconds", "OK a second", "50%", "99%", "Result"}}
	for i, trial := range s.Trials {
		p := trial.orAbsent()
		t.Add(i+1, formatRate(trial.Rate), fmt.Sprintf("%.3g", trial.Seconds), formatRate(trial.OKRate),
			formatMillis(p.P50), formatMillis(p.P99), cmp.Or(trial.Reason, "holds"))
	}
	return t
}

const (
	// trendBlocks is into how many blocks a test is divided to see whether its latency rises.
	trendBlocks = 8
	// A queue grows if latency rises by this much for each second of the test. It is also the excess of the rate over capacity.
	growingSlope = 0.015
	// risingShare of all pairs of blocks must rise. Chance gives as many in 1 test of 140.
	risingShare = 0.85
)

// QueueGrows reports whether the median latency rose steadily throughout the test, as it does at any rate above capacity.
// One stall does not count, nor does a latency that is high and level.
func (s *Summary) QueueGrows() bool {
	blocks := s.tally.visits.timeline.blocks(trendBlocks)
	var slopes []float64
	for i, later := range blocks {
		for _, earlier := range blocks[:i] {
			rise := later.latency.millisAt(50) - earlier.latency.millisAt(50)
			slopes = append(slopes, rise/milliseconds(later.start-earlier.start))
		}
	}
	if len(blocks) < trendBlocks/2 {
		return false
	}
	slices.Sort(slopes)
	return slopes[len(slopes)/2] > growingSlope && slopes[int((1-risingShare)*float64(len(slopes)))] > 0
}

// Throughput returns the successes a second in the second half of the time in which visits were due.
// A service that is asked for more than it can do shows its capacity there.
func (s *Summary) Throughput() float64 {
	timeline := s.tally.visits.timeline
	end := max(timeline.total(dueEvent).last, time.Millisecond)
	return timeline.counter(completedEvent).perSecond(end/2, end)
}

// VisitLength returns how long a typical visit took, the scenario's waits included.
func (s *Summary) VisitLength() time.Duration {
	return s.tally.visits.latency.at(50) + time.Duration(s.tally.waitedSeconds/float64(max(s.tally.settled, 1))*float64(time.Second))
}
