// Package trace reads recorded traffic: tables of times with rates, counts or events, the exports of load testers and
// dashboards, and access logs. A file gives its one true reading, or an error that names the option which would settle it.
package trace

import (
	"errors"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

const (
	// MaxRows limits the rows that count.
	MaxRows = 5_000_000
	// maxScanned limits all rows, those that a filter leaves out included.
	maxScanned = 20 * MaxRows
	// maxLength limits the time from the first row to the last.
	maxLength = 5 * 365 * 24 * time.Hour
)

// A Trace is recorded traffic. It has either Events or Steps.
type Trace struct {
	// Events are in ascending order, from zero.
	Events []time.Duration
	// Steps follow each other.
	Steps []Step
	// Reading says in one line how the file was read.
	Reading string
}

// A Step is a stretch of time with a steady rate, in messages a second.
type Step struct {
	Length time.Duration
	Rate   float64
}

// A File is a trace's name and contents. It is gzipped if its name ends in .gz.
type File struct {
	Name string
	Data []byte
	// Zone is for timestamps without an offset. It may be nil, which is wrong only if daylight saving moves the clocks.
	Zone *time.Location
}

// Read reads a trace. A fault in the options is a *strict.Error, and one in the file is a *sheet.Error.
func (f File) Read(o Options) (*Trace, error) {
	s, err := o.parse()
	if err != nil {
		return nil, err
	}
	return f.read(s)
}

func (f File) read(s settings) (*Trace, error) {
	p, err := makePlan(f, s)
	if err != nil {
		return nil, err
	}
	t, err := p.read()
	if errors.Is(err, units.ErrDateOrder) {
		return p.readInEachOrder(err)
	}
	return t, err
}

// readInEachOrder reads a file whose dates could have the day or the month first. The file settles that if only one
// order fits all its rows, or if the order makes no difference. Otherwise it returns doubt.
func (p plan) readInEachOrder(doubt error) (*Trace, error) {
	var found *Trace
	for _, order := range units.DateOrders {
		p.order = order
		t, err := p.read()
		switch {
		case errors.Is(err, units.ErrNoSuchDate) || errors.Is(err, errTooLong):
		case err != nil:
			return nil, err
		case found == nil:
			found = t
		case !slices.Equal(found.Events, t.Events) || !slices.Equal(found.Steps, t.Steps):
			return nil, doubt
		}
	}
	if found == nil {
		return nil, doubt
	}
	return found, nil
}

// fault places an error in the file as a whole.
func (f File) fault(err error) error { return &sheet.Error{File: f.Name, Err: err} }
