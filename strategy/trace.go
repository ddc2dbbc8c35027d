package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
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

// A sample is one row of a trace.
type sample struct {
	at    time.Duration
	value float64
	line  int
}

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
	samples, unread, err := readSamples(f, &timeline{Reader: r, zone: cmp.Or(zone, time.UTC)}, value)
	if err != nil {
		return s, err
	}
	switch length := samples[len(samples)-1].at - samples[0].at; {
	case length <= 0 || length > maxOffset/2:
		err = errors.New("a trace needs at least two different times, within five years")
	case value >= 0:
		s, err = stepsShape(samples, rate < 0)
	case unread != "" && regular(samples):
		err = fmt.Errorf("the times are evenly spaced, so these look like rates and not events; rename the column %q to rate or count, or remove it", unread)
	default:
		s = eventsShape(samples)
	}
	if err != nil {
		return s, f.fault(err)
	}
	s.name = filepath.Base(f.Path)
	return s, nil
}

// readSamples returns the rows in order of time, and the name of a column of numbers that it passed over.
func readSamples(f *File, r *timeline, value int) (samples []sample, unread string, err error) {
	at := r.Index(timeColumn)
	err = f.eachRow(r.Reader, func() (err error) {
		s := sample{line: r.Line()}
		if s.at, err = r.at(at); err == nil && value >= 0 {
			if s.value, err = r.Number(value); s.value < 0 || s.value > 1e15 {
				err = r.Errorf(value, "%v is not between 0 and 10^15", s.value)
			}
		}
		for i := 0; len(samples) == 0 && i < len(r.Header); i++ {
			if _, notNumber := strconv.ParseFloat(r.Text(i), 64); i != at && notNumber == nil {
				unread = r.Header[i]
			}
		}
		// A log of times of day that steps back by most of a day has passed midnight.
		if n := len(samples); r.form == asClock && n > 0 {
			s.at += (samples[n-1].at - s.at + day/4).Truncate(day)
		}
		samples = append(samples, s)
		return err
	})
	slices.SortStableFunc(samples, func(a, b sample) int { return cmp.Compare(a.at, b.at) })
	return samples, unread, err
}

func regular(samples []sample) bool {
	for i := 2; i < len(samples); i++ {
		if samples[i].at-samples[i-1].at != samples[1].at-samples[0].at {
			return false
		}
	}
	return true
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
		ramps[i] = ramp{length, s.value, s.value}
	}
	if last := len(ramps) - 1; ramps[last].to == 0 { // it only marks the end
		ramps = ramps[:last]
	}
	return rampsShape(ramps)
}

// eventsShape makes message i of as many as there are events due at event i. Other numbers of
// messages are spread evenly between the events.
func eventsShape(events []sample) shape {
	first, n := events[0].at, float64(len(events))
	s := shape{length: events[len(events)-1].at - first, table: make(table, len(events))}
	s.mean = n / s.length.Seconds()
	var from float64
	for i, e := range events {
		// Half a nanosecond keeps the cut to whole ones from falling short.
		to := min((float64(e.at-first)+0.5)/float64(s.length), 1)
		s.table[i], from = segment{from: from, to: to, share: (float64(i) + 0.5) / n}, to
	}
	return s
}
