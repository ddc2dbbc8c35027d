package strategy

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"sort"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/trace"
)

// A Trace is a file of recorded traffic, and what the user says of it. A flow file may give the path alone.
type Trace struct {
	File
	TraceOptions
	// AsStored reads the file as versions without TraceOptions did, so that the flows they stored keep their schedules.
	AsStored bool `json:"as_stored,omitempty"`
}

// KeepTraceReadings sets AsStored in each trace of a spec that such a version stored. It reports whether there was any.
func (s *Spec) KeepTraceReadings() (found bool) {
	traces := []*Trace{s.Trace}
	for _, c := range s.Curves {
		traces = append(traces, c.Trace)
	}
	for _, t := range traces {
		if t != nil {
			t.AsStored, found = true, true
		}
	}
	return found
}

// TraceOptions say what a trace's file leaves open. Most files need none.
type TraceOptions = trace.Options

func (t *Trace) clone() *Trace {
	if t == nil {
		return nil
	}
	clone := *t
	clone.Time = slices.Clone(t.Time)
	clone.Value = slices.Clone(t.Value)
	clone.Where = slices.Clone(t.Where)
	return &clone
}

// A traceKey is all that decides what a Trace compiles to.
type traceKey struct {
	fileKey
	options  string
	asStored bool
}

var traceShapes memo[traceKey, shape]

func (t *Trace) compile(zone *time.Location) (*shape, error) {
	if err := t.checkRead(); err != nil {
		return nil, err
	}
	file := trace.File{Name: t.Path, Data: t.Data, Zone: zone}
	key := traceKey{fileKey: t.key(zone), options: fmt.Sprintf("%q", t.TraceOptions), asStored: t.AsStored}
	switch {
	case !t.AsStored:
		return traceShapes.get(key, func() (shape, error) { return t.shape(file.Read(t.TraceOptions)) })
	case !reflect.ValueOf(t.TraceOptions).IsZero():
		return nil, strict.Errorf("as_stored", "takes no options; remove it")
	}
	return traceShapes.get(key, func() (shape, error) { return t.shape(file.ReadAsStored()) })
}

// shape takes the results of reading the trace's file.
func (t *Trace) shape(recorded *trace.Trace, err error) (s shape, _ error) {
	if err != nil {
		return s, err
	}
	if times := events(recorded.Events); len(times) > 0 {
		s = shape{spread: times, length: times.length(), mean: float64(len(times)) / times.length().Seconds()}
	} else {
		ramps := make([]ramp, len(recorded.Steps))
		for i, step := range recorded.Steps {
			ramps[i] = ramp{length: step.Length, from: step.Rate, to: step.Rate}
		}
		if s, err = rampsShape(ramps); err != nil {
			return s, t.fault(err)
		}
	}
	s.name = filepath.Base(t.Path)
	s.reading = recorded.Reading
	return s, nil
}

// Readings returns a line for each of the strategy's traces, which says how its file was read.
func (s *Strategy) Readings() (lines []string) {
	for _, w := range s.windows {
		if w.shape != nil && w.shape.reading != "" && !slices.Contains(lines, w.shape.reading) {
			lines = append(lines, w.shape.reading)
		}
	}
	return lines
}

// events are times in ascending order. As a spread, they make message i of as many as there are events
// due at event i. Other numbers of messages are spread evenly between the events.
type events []time.Duration

func (e events) length() time.Duration { return e[len(e)-1] - e[0] }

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
