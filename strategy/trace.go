package strategy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
)

// The columns of a trace. With neither a rate nor a count, each row is one event.
var (
	timeColumn  = sheet.Column{"time", "timestamp", "seconds", "t", "at", "datetime", "time_(s)", "time_s"}
	rateColumn  = sheet.Column{"rate", "rps", "qps", "per_second"}
	countColumn = sheet.Column{"count", "messages", "requests"}
)

var traceShapes memo[fileKey, shape]

// A sample is one row of a trace of rates or counts.
type sample struct {
	at    time.Duration
	value float64
	line  int
}

// traceShape reads a trace of rates, of counts or of events.
func traceShape(f *File, zone *time.Location) (s shape, err error) {
	r, err := f.open(timeColumn)
	if err != nil {
		return s, err
	}
	rate, count := r.Index(rateColumn), r.Index(countColumn)
	value := count
	if rate >= 0 {
		value = rate
	}
	// Only the distances between times matter, so a zone is not needed.
	times, samples, unread, err := readTrace(f, &timeReader{Reader: r, zone: cmp.Or(zone, time.UTC)}, value)
	if err != nil {
		return s, err
	}
	switch length := times.length(); {
	case length <= 0 || length > maxOffset/2:
		err = errors.New("a trace needs at least two different times, within five years")
	case value >= 0:
		s, err = stepsShape(samples, rate < 0)
	case unread != "" && times.regular():
		err = fmt.Errorf("the times are evenly spaced, so these look like rates and not events; "+
			"rename the column %q to rate or count, or remove it", unread)
	default:
		s = shape{spread: times, length: length, mean: float64(len(times)) / length.Seconds()}
	}
	if err != nil {
		return s, f.fault(err)
	}
	s.name = filepath.Base(f.Path)
	return s, nil
}

// readTrace returns the rows' times and, if there is a column of values, their samples, both in order
// of time. It also returns the name of a column of numbers that it passed over.
func readTrace(f *File, r *timeReader, value int) (times events, samples []sample, unread string, err error) {
	at := r.Index(timeColumn)
	times = make(events, 0, min(bytes.Count(f.Data, []byte("\n")), MaxRows))
	err = f.eachRow(r.Reader, func() (err error) {
		s := sample{line: r.Line()}
		if s.at, err = r.at(at); err != nil {
			return err
		}
		if len(times) == 0 {
			unread = otherNumericColumn(r.Reader, at)
		}
		// A log of times of day that steps back by most of a day has passed midnight.
		if n := len(times); r.form == asClock && n > 0 {
			s.at += (times[n-1] - s.at + day/4).Truncate(day)
		}
		times = append(times, s.at)
		if value < 0 {
			return nil
		}
		if s.value, err = r.Number(value); err != nil {
			return err
		}
		if s.value < 0 || s.value > 1e15 {
			return r.Errorf(value, "%v is not between 0 and 10^15", s.value)
		}
		samples = append(samples, s)
		return nil
	})
	slices.Sort(times)
	slices.SortStableFunc(samples, func(a, b sample) int { return cmp.Compare(a.at, b.at) })
	return times, samples, unread, err
}

// otherNumericColumn returns the name of the last column, apart from except, that has a number in the present row.
func otherNumericColumn(r *sheet.Reader, except int) (name string) {
	for i := range r.Header {
		if _, err := strconv.ParseFloat(r.Text(i), 64); err == nil && i != except {
			name = r.Header[i]
		}
	}
	return name
}

// stepsShape holds each rate until the next row. The last row lasts as long as the one before it.
func stepsShape(samples []sample, counts bool) (shape, error) {
	ramps := make([]ramp, len(samples))
	for i, s := range samples {
		next := min(i+1, len(samples)-1)
		length := samples[next].at - samples[next-1].at
		if length == 0 {
			return shape{}, fmt.Errorf("lines %d and %d have the same time", samples[next-1].line, samples[next].line)
		}
		if counts {
			s.value /= length.Seconds()
		}
		ramps[i] = ramp{length: length, from: s.value, to: s.value}
	}
	if last := len(ramps) - 1; ramps[last].to == 0 { // a last row of zero only marks the end
		ramps = ramps[:last]
	}
	return rampsShape(ramps)
}

// events are times in ascending order. As a spread, they make message i of as many as there are events
// due at event i. Other numbers of messages are spread evenly between the events.
type events []time.Duration

func (e events) length() time.Duration { return e[len(e)-1] - e[0] }

// regular reports whether the events are evenly spaced.
func (e events) regular() bool {
	for i := 2; i < len(e); i++ {
		if e[i]-e[i-1] != e[1]-e[0] {
			return false
		}
	}
	return true
}

// quantile implements spread. It makes the one segment that it needs, since a table of them all would be four times the size.
func (e events) quantile(share float64) float64 {
	passed := func(i int) float64 { return (float64(i) + 0.5) / float64(len(e)) }
	// Half a nanosecond keeps the result from falling short when it is truncated to whole nanoseconds.
	position := func(i int) float64 { return min((float64(e[i]-e[0])+0.5)/float64(e.length()), 1) }

	i := sort.Search(len(e)-1, func(i int) bool { return passed(i) >= share })
	s, before := segment{to: position(i), share: passed(i)}, 0.0
	if i > 0 {
		s.from, before = position(i-1), passed(i-1)
	}
	return s.quantile(before, share)
}
