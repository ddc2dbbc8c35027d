package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// steps turns the samples into rates that each hold until the next row. The last row lasts as long as the one before it.
func (r *pass) steps() ([]Step, error) {
	if len(r.seriesSeen) > 1 && !r.addsUp(r.series) {
		return nil, fmt.Errorf("%s has several series, such as %v; %s", r.table.list([]int{r.series}), r.seriesSeen, r.chooseRows(r.series))
	}
	slices.SortFunc(r.samples, func(a, b sample) int { return cmp.Or(cmp.Compare(a.at, b.at), a.line-b.line) })
	if err := checkLength(r.samples[0].at, r.samples[len(r.samples)-1].at); err != nil {
		return nil, err
	}
	samples, err := r.mergeSameTimes(r.samples)
	if err != nil {
		return nil, err
	}
	if r.kind == totals {
		steps := increases(samples)
		if r.finalRate > 0 {
			steps = append(steps, Step{Length: steps[len(steps)-1].Length, Rate: r.finalRate})
		}
		return steps, nil
	}

	var period time.Duration
	if r.layout.periodic {
		period = shortestGap(samples)
		if stated := r.layout.metrics[r.valueColumns[0]].period; stated > 0 {
			period = min(period, stated)
		}
	} else {
		r.countGaps(samples)
	}
	steps := make([]Step, 0, len(samples))
	for i, s := range samples {
		next := min(i+1, len(samples)-1)
		gap := samples[next].at - samples[next-1].at
		step := Step{Length: cmp.Or(period, gap), Rate: s.value}
		if r.kind == counts {
			step.Rate /= step.Length.Seconds()
		}
		steps = append(steps, step)
		if gap > step.Length && next > i {
			steps = append(steps, Step{Length: gap - step.Length})
		}
	}
	if last := len(steps) - 1; steps[last].Rate == 0 { // A last row of zero only marks the end.
		steps = steps[:last]
	}
	return steps, nil
}

// countGaps finds the rows of a regular series that hold for far longer than the others, as where rows are missing.
func (r *pass) countGaps(samples []sample) {
	var times []time.Duration
	for _, s := range samples[:min(len(samples), stepRows)] {
		times = append(times, s.at)
	}
	step := usualStep(times)
	for i, s := range samples[1:] {
		if gap := s.at - samples[i].at; step > 0 && gap > step*3/2 && samples[i].value > 0 {
			r.gaps++
			r.longestGap = max(r.longestGap, gap)
		}
	}
}

// addsUp reports whether rows that differ in a column are meant together: they are counts, and the user has chosen them by it.
func (r *pass) addsUp(column int) bool { return r.kind == counts && r.filter.tests(column) }

// chooseRows says how to settle rows that differ in a column.
func (r *pass) chooseRows(column int) string {
	advice := "choose one with " + option("where", r.table.argument(column)+"=VALUE")
	if r.kind == counts {
		advice += ", or add them up with the value '*'"
	}
	return advice
}

// mergeSameTimes leaves one sample for each time, or says why it cannot. The first such pair of rows decides for all.
func (r *pass) mergeSameTimes(samples []sample) ([]sample, error) {
	merged := samples[:1]
	var checked, adds bool
	for _, s := range samples[1:] {
		last := &merged[len(merged)-1]
		if s.at != last.at {
			merged = append(merged, s)
			continue
		}
		if !checked {
			differing := r.differingColumns(last.line, s.line)
			checked, adds = true, slices.ContainsFunc(differing, r.addsUp)
			if !adds && (len(differing) > 0 || !r.layout.repeats) {
				return nil, r.errSameTime(last.line, s.line, differing)
			}
		}
		if adds {
			s.value += last.value
		}
		*last = s
	}
	return merged, nil
}

// differingColumns returns the columns of labels in which two lines differ. It reads the file again.
func (r *pass) differingColumns(firstLine, secondLine int) []int {
	t, err := r.open()
	if err != nil {
		return nil
	}
	var first []string
	for t.next() && t.Line() < secondLine {
		for i := 0; i < len(t.names) && t.Line() == firstLine; i++ {
			first = append(first, t.Text(i))
		}
	}
	return t.columns(func(i int) bool {
		isLabel := !r.columns[i].mostly(number, unixTime) || isLabelName(t.titles[i]) || r.filter.tests(i)
		isRead := slices.Contains(r.timeColumns, i) || slices.Contains(r.valueColumns, i)
		return isLabel && !isRead && i < len(first) && first[i] != t.Text(i) && !isMissing(first[i])
	})
}

func (r *pass) errSameTime(firstLine, secondLine int, differing []int) error {
	cause := fmt.Sprintf("lines %d and %d have the same time", firstLine, secondLine)
	if len(differing) > 0 {
		return fmt.Errorf("%s, and differ in %s; %s", cause, r.table.list(differing), r.chooseRows(differing[0]))
	}
	return fmt.Errorf("%s; if another column has the rest of it, name both with %s", cause, option("time", "DATE,CLOCK"))
}

// increases returns the steps between running totals. One that falls has begun again at zero, as a counter does at a restart.
func increases(samples []sample) []Step {
	steps := make([]Step, 0, len(samples)-1)
	for i, s := range samples[1:] {
		before := samples[i]
		increase := s.value - before.value
		if increase < 0 {
			increase = s.value
		}
		length := s.at - before.at
		steps = append(steps, Step{Length: length, Rate: increase / length.Seconds()})
	}
	return steps
}

func shortestGap(samples []sample) time.Duration {
	shortest := maxLength
	for i, s := range samples[1:] {
		shortest = min(shortest, s.at-samples[i].at)
	}
	return shortest
}
