package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

var errTooLong = errors.New("a trace may last five years at most")

// A sample is one row of a trace of rates or counts.
type sample struct {
	at    time.Duration
	value float64
	line  int
}

// A pass reads a file's rows once, by a plan.
type pass struct {
	*plan
	rows    *table
	times   sheet.Times
	numbers []sheet.Numbers // for each of valueColumns

	events  []time.Duration
	samples []sample
	// kept and rejected count the rows by what the filter said of them, and missing counts the empty values.
	kept, rejected, missing int
	previous                time.Duration
	seriesSeen              valueSet
	// nested is nil unless the file is JMeter's CSV.
	nested *nestedSamples
	// gaps counts the steps of a regular series that are far longer than the others, and longestGap is the longest.
	gaps       int
	longestGap time.Duration
	// finalRate is the cell of the layout's column of that name, in the row whose time is the latest so far.
	finalRate       float64
	finalRateColumn int
	latest          time.Duration
	// suffix is the last unit that a value had, and traffic is what it means.
	suffix  string
	traffic units.Traffic
}

func (p *plan) read() (*Trace, error) {
	rows, err := p.open()
	if err != nil {
		return nil, err
	}
	r := &pass{plan: p, rows: rows, traffic: units.Traffic{Factor: 1}}
	r.finalRateColumn = slices.Index(rows.names, p.layout.finalRate)
	r.times = sheet.Times{
		Timestamps: units.TimestampParser{Zone: p.file.Zone, Relative: true, Order: p.order},
		Numbers:    sheet.Numbers{Mark: p.decimal, Wary: rows.mayGroupByPoints},
		Unit:       p.unit,
	}
	for range p.valueColumns {
		r.numbers = append(r.numbers, sheet.Numbers{Mark: p.decimal, Wary: rows.mayGroupByPoints || p.kind != rates})
	}
	if p.layout.name == jmeter && rows.has("label", "responsemessage") {
		r.nested = &nestedSamples{label: slices.Index(rows.names, "label"), message: slices.Index(rows.names, "responsemessage")}
	}
	if err := r.readRows(); err != nil {
		return nil, err
	}
	t := &Trace{}
	if p.kind == events {
		t.Events, err = r.sortEvents()
	} else {
		t.Steps, err = r.steps()
	}
	if err != nil {
		return nil, p.file.fault(err)
	}
	t.Reading = r.describe()
	return t, nil
}

func (r *pass) readRows() error {
	if lines := min(bytes.Count(r.file.Data, []byte("\n"))+1, MaxRows); len(r.filter) == 0 && r.kind == events {
		r.events = make([]time.Duration, 0, lines)
	} else if len(r.filter) == 0 {
		r.samples = make([]sample, 0, lines)
	}
	for r.rows.next() {
		if r.filter.rejects(r.rows) >= 0 {
			r.rejected++
			continue
		}
		if err := r.readRow(); err != nil {
			return err
		}
	}
	if err := r.rows.finish(); err != nil {
		return err
	}
	// Only the whole of a column shows whether its 1.500 was a fraction.
	columns := append([]int{r.timeColumns[0]}, r.valueColumns...)
	for n, numbers := range append([]sheet.Numbers{r.times.Numbers}, r.numbers...) {
		if err := numbers.Check(); err != nil {
			fault := r.rows.errorAt(columns[n], err)
			fault.Line = 0
			return fault
		}
	}
	return nil
}

func (r *pass) readRow() error {
	r.kept++
	if r.kept > MaxRows {
		return r.rows.errorAt(-1, fmt.Errorf("there are more rows than the limit of %d", MaxRows))
	}
	if r.nested != nil {
		r.nested.add(r.rows)
	}
	at, err := r.readTime()
	if err != nil {
		return r.rows.errorAt(r.timeColumns[0], err)
	}
	if r.kind == events {
		r.events = append(r.events, at)
		return nil
	}
	s := sample{at: at, line: r.rows.Line()}
	for n, column := range r.valueColumns {
		cell := r.rows.Text(column)
		if isMissing(cell) && r.kind != totals {
			r.missing++
			continue
		}
		x, err := r.readValue(n, cell)
		if err != nil {
			return r.rows.errorAt(column, err)
		}
		s.value += x
	}
	if r.series >= 0 {
		r.seriesSeen.add(r.rows.Text(r.series))
	}
	if r.layout.finalRate != "" && at >= r.latest {
		r.latest = at
		r.finalRate, _ = (&sheet.Numbers{Mark: r.decimal}).Parse(r.rows.Text(r.finalRateColumn)) // Without one, there is no last step.
	}
	r.samples = append(r.samples, s)
	return nil
}

func (r *pass) readTime() (time.Duration, error) {
	const day = 24 * time.Hour
	cell := r.rows.Text(r.timeColumns[0])
	if len(r.timeColumns) == 2 {
		clock := r.rows.Text(r.timeColumns[1])
		if len(clock) <= len("23") {
			clock += ":00"
		}
		cell = units.DateOf(cell) + " " + clock
	}
	at, err := r.times.Parse(cell)
	// A log of times of day that steps back by most of a day has passed midnight.
	if r.times.Form == sheet.AsClock && r.kept > 1 {
		at += (r.previous - at + day/4).Truncate(day)
	}
	r.previous = at
	return at, err
}

// readValue reads a cell of the nth column of values. It returns a rate in messages a second.
func (r *pass) readValue(n int, cell string) (float64, error) {
	digits, suffix := units.CutNumber(cell)
	if digits == "" {
		return 0, fmt.Errorf("%.40q is not a number", cell)
	}
	if suffix == "" && r.unitColumn >= 0 {
		suffix = r.rows.Text(r.unitColumn)
	}
	if suffix != r.suffix {
		traffic, ok := units.ParseTraffic(suffix)
		if !ok {
			return 0, fmt.Errorf("%.40q is not a number of messages, or a rate such as 10 req/s", cell)
		}
		r.suffix, r.traffic = strings.Clone(suffix), traffic
	}
	x, err := r.numbers[n].Parse(digits)
	x *= r.traffic.Factor
	switch {
	case err != nil:
		return 0, err
	case x < 0 || x > 1e15:
		return 0, fmt.Errorf("%v is not between 0 and 10^15", x)
	case r.kind == rates:
		return x / cmp.Or(r.traffic.Per, r.per[n]).Seconds(), nil
	case r.traffic.Per > 0:
		return 0, fmt.Errorf("%.40q is a rate, and not a %s", cell, r.kind)
	}
	return x, nil
}

func checkLength(first, last time.Duration) error {
	switch length := last - first; {
	case length == 0:
		return errors.New("a trace needs at least two different times")
	case length < 0 || length > maxLength: // A negative one has overflowed.
		return fmt.Errorf("%w; if its times are not seconds, give %s", errTooLong, option("unit", "ms"))
	}
	return nil
}

// sortEvents returns the events in order and from zero, unless they look like a series whose values were passed over.
func (r *pass) sortEvents() ([]time.Duration, error) {
	slices.Sort(r.events)
	if err := checkLength(r.events[0], r.events[len(r.events)-1]); err != nil {
		return nil, err
	}
	first := r.events[0]
	for i := range r.events {
		r.events[i] -= first
	}
	amounts := slices.DeleteFunc(slices.Clone(r.unused), func(i int) bool { return isIdentifierName(r.table.titles[i]) })
	if len(amounts) > 0 && usualStep(r.events) > 0 {
		return nil, fmt.Errorf("the times are evenly spaced, so %w", r.errKind(amounts))
	}
	return r.events, nil
}

// stepRows is how many rows tell the step of a series.
const stepRows = 10_000

// usualStep returns the step by which most sorted times are apart, or zero. A series has one, even with gaps or jitter.
// Busy logs with whole seconds are like that too, so a step of one second counts only if no time repeats.
func usualStep(times []time.Duration) time.Duration {
	times = times[:min(len(times), stepRows)]
	var gaps []time.Duration
	for i := 1; i < len(times); i++ {
		if gap := times[i] - times[i-1]; gap > 0 {
			gaps = append(gaps, gap)
		}
	}
	if len(gaps) < 2 {
		return 0
	}
	slices.Sort(gaps)
	step := gaps[(len(gaps)-1)/2]
	near := 0
	for _, gap := range gaps {
		if (gap - step).Abs() <= step/50 {
			near++
		}
	}
	repeats := len(gaps) < len(times)-1
	if 2*near <= len(gaps) || step <= time.Second && repeats {
		return 0
	}
	return step
}
