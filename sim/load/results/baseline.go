package results

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/units"
)

// A Change compares one figure with that of an earlier run.
type Change struct {
	// Figure is its name in a condition.
	Figure   string  `json:"figure"`
	Baseline float64 `json:"baseline"`
	Now      float64 `json:"now"`
	// Low and High bound the true difference, now less baseline, with 99% confidence.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Verdict is worse, better or same.
	Verdict string `json:"verdict"`
}

const (
	worse  = "worse"
	better = "better"
	same   = "same"
)

const (
	// Requests that are near in time are alike, so noise is estimated from whole blocks of them.
	noiseBlocks = 20
	resamples   = 1000
	// tail is the chance that the true difference lies beyond one of its bounds, and z is the normal deviate for it.
	tail, z = 0.005, 2.576

	// A latency or a rate has changed if it has by more than leastShare, and a latency also by more than leastMillis.
	// Two runs on one machine differ by that much for reasons that neither shows by itself.
	leastShare  = 0.05
	leastMillis = 1
	// leastBeyond is how many latencies must lie beyond a percentile in each run. Fewer say too little about it.
	leastBeyond = 5
)

// Compare adds the changes from an earlier run, and a failure for each figure that is worse beyond noise.
func (s *Summary) Compare(baseline *Summary) {
	random := rand.New(rand.NewPCG(1, 1)) // The same files always give the same verdict.
	s.Baseline = []Change{}
	s.compareOutcomes("", &baseline.tally.visits, &s.tally.visits, random)
	if s.sentFlatOut() && baseline.sentFlatOut() {
		s.compareRates(baseline, random)
	}
	var unmatched []string
	for _, name := range s.StepNames() {
		if before := baseline.tally.steps[name]; before == nil {
			unmatched = append(unmatched, name)
		} else if len(s.Steps) > 1 {
			s.compareOutcomes("steps."+name+".", before, s.tally.step(name), random)
		}
	}
	s.judgeChanges()

	if len(unmatched) > 0 {
		s.passes = append(s.passes, "The baseline lacks some steps: "+strings.Join(unmatched, ", ")+".")
	}
	if s.sentFlatOut() != baseline.sentFlatOut() || !s.sentFlatOut() && math.Abs(s.Rate-baseline.Rate) > 2*leastShare*baseline.Rate {
		s.passes = append(s.passes, fmt.Sprintf("The baseline had another plan: it sent %s a second, and this run %s.",
			formatRate(baseline.Rate), formatRate(s.Rate)))
	}
	if len(baseline.Failures) > 0 {
		s.passes = append(s.passes, "The baseline did not pass. "+baseline.Outcome.Line)
	}
}

func (s *Summary) judgeChanges() {
	latencyCompared, anyWorse := false, false
	for _, c := range s.Baseline {
		latencyCompared = latencyCompared || c.Figure == "p50_ms"
		if c.Verdict == worse {
			anyWorse = true
			s.fail("It is worse than the baseline",
				fmt.Sprintf("%s is worse than the baseline: %s, from %s.", c.Figure, c.format(c.Now), c.format(c.Baseline)))
		}
	}
	switch {
	case anyWorse:
	case latencyCompared:
		s.passes = append(s.passes, "Nothing is worse than the baseline, beyond noise.")
	default:
		s.fail("It cannot be compared with the baseline",
			fmt.Sprintf("Latency cannot be compared with the baseline: each run needs at least %d successes.", 2*leastBeyond))
	}
}

// compareOutcomes compares the errors and the latency of all visits, or of one step.
func (s *Summary) compareOutcomes(prefix string, before, now *outcomes, random *rand.Rand) {
	if before.sent > 0 && now.sent > 0 {
		s.Baseline = append(s.Baseline, compareErrors(prefix+"error_rate", before, now))
	}
	percents := []float64{50, 90, 99}
	count := min(before.ok+before.timeouts, now.ok+now.timeouts)
	percents = slices.DeleteFunc(percents, func(percent float64) bool { return float64(count)*(100-percent) < 100*leastBeyond })
	if len(percents) == 0 {
		return
	}
	drawsBefore, drawsNow := resampleLatency(before, percents, random), resampleLatency(now, percents, random)
	for i, percent := range percents {
		c := Change{
			Figure:   fmt.Sprintf("%sp%g_ms", prefix, percent),
			Baseline: milliseconds(before.latency.at(percent)), Now: milliseconds(now.latency.at(percent)),
		}
		c.bound(drawsBefore[i], drawsNow[i])
		c.decide(max(leastShare*c.Baseline, leastMillis), worse, better)
		s.Baseline = append(s.Baseline, c)
	}
}

// resampleLatency returns, for each percentile, the values that it has in runs made of random choices of the blocks.
func resampleLatency(o *outcomes, percents []float64, random *rand.Rand) [][]float64 {
	blocks := o.timeline.blocks(noiseBlocks)
	draws := make([][]float64, len(percents))
	var all sketch
	for range resamples {
		for i := range all {
			all[i].count = 0
		}
		for range blocks {
			all.merge(blocks[random.IntN(len(blocks))].latency)
		}
		for i, percent := range percents {
			draws[i] = append(draws[i], all.millisAt(percent))
		}
	}
	return draws
}

// compareRates compares what two runs without a plan got out of the service.
func (s *Summary) compareRates(baseline *Summary, random *rand.Rand) {
	c := Change{Figure: "ok_rate", Baseline: baseline.OKRate, Now: s.OKRate}
	c.bound(baseline.resampleRate(random), s.resampleRate(random))
	c.decide(leastShare*c.Baseline, better, worse)
	s.Baseline = append(s.Baseline, c)
}

// resampleRate returns the rates of successes in runs made of random choices of the blocks.
func (s *Summary) resampleRate(random *rand.Rand) []float64 {
	completed := s.tally.visits.timeline.counter(completedEvent)
	draws := make([]float64, resamples)
	if s.OK == 0 {
		return draws
	}
	from := completed.times[0]
	size := (completed.end()-from)/noiseBlocks + 1
	for i := range draws {
		successes := 0.0
		for range noiseBlocks {
			start := from + size*time.Duration(random.IntN(noiseBlocks))
			successes += completed.before(start+size) - completed.before(start)
		}
		draws[i] = s.OKRate * successes / float64(s.OK)
	}
	return draws
}

// compareErrors bounds the difference of two shares by Newcombe's method, from the Wilson interval of each.
func compareErrors(figure string, before, now *outcomes) Change {
	wilson := func(o *outcomes) (share, below, above float64) {
		n := float64(o.sent)
		share = float64(o.errors) / n
		middle := (share + z*z/(2*n)) / (1 + z*z/n)
		half := z * math.Sqrt(share*(1-share)/n+z*z/(4*n*n)) / (1 + z*z/n)
		return share, share - (middle - half), middle + half - share
	}
	shareBefore, belowBefore, aboveBefore := wilson(before)
	shareNow, belowNow, aboveNow := wilson(now)
	difference := shareNow - shareBefore
	c := Change{
		Figure: figure, Baseline: shareBefore, Now: shareNow,
		Low: difference - math.Hypot(belowNow, aboveBefore), High: difference + math.Hypot(aboveNow, belowBefore),
	}
	c.decide(leastShare*shareBefore, worse, better)
	return c
}

// bound sets Low and High from resampled values of both figures.
func (c *Change) bound(before, now []float64) {
	differences := make([]float64, resamples)
	for i := range differences {
		differences[i] = now[i] - before[i]
	}
	slices.Sort(differences)
	// A sketch is coarser than the figures themselves, so their own difference may lie just outside.
	c.Low = min(differences[tail*resamples], c.Now-c.Baseline)
	c.High = max(differences[resamples-1-tail*resamples], c.Now-c.Baseline)
}

// decide gives the verdict up or down if the whole interval lies beyond the least change that counts.
func (c *Change) decide(least float64, up, down string) {
	c.Low, c.High = units.Significant(c.Low, 3), units.Significant(c.High, 3)
	switch {
	case c.Low > least:
		c.Verdict = up
	case c.High < -least:
		c.Verdict = down
	default:
		c.Verdict = same
	}
}

// format writes a value of the figure, in its unit.
func (c *Change) format(value float64) string {
	switch {
	case strings.HasSuffix(c.Figure, "_ms"):
		return formatMillis(value)
	case strings.HasSuffix(c.Figure, "error_rate"):
		return fmt.Sprintf("%.3g%%", 100*value)
	case value == 0:
		return "0"
	}
	return formatRate(value)
}

func (c *Change) formatSigned(value float64) string {
	if value < 0 {
		return "-" + c.format(-value)
	}
	return "+" + c.format(value)
}

func (s *Summary) baselineTable() dashboards.Table {
	// The verdict comes early, since a phone shows only the first columns.
	t := dashboards.Table{Head: []string{"Figure", "Verdict", "Baseline", "Now", "Change, 99% sure"}, Flagged: map[dashboards.Cell]bool{}}
	for i, c := range s.Baseline {
		t.Add(c.Figure, c.Verdict, c.format(c.Baseline), c.format(c.Now), c.formatSigned(c.Low)+" to "+c.formatSigned(c.High))
		t.Flagged[dashboards.Cell{Row: i, Column: 3}] = c.Verdict == worse
	}
	return t
}
