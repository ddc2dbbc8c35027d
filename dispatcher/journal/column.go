package journal

import (
	"slices"
	"time"
)

// A column is one field of a line. Exactly one of number, time, text, object and device is set, which gives its type.
// Writing lines from these, without reflection, keeps a line to a fraction of what a request costs.
type column struct {
	name   string
	number func(*Entry) uint64
	time   func(*Entry) time.Time
	text   func(*Entry) string
	object func(*Entry) string
	device bool

	// optional says that a line of JSON leaves the field out if it is empty or zero.
	optional bool
}

// columns are all the fields that a line may have.
var columns = []column{
	{name: "format", number: func(e *Entry) uint64 { return uint64(e.Format) }},
	{name: "flow", text: func(e *Entry) string { return e.Flow }},
	{name: "number", number: func(e *Entry) uint64 { return e.Number }},
	{name: "round", number: func(e *Entry) uint64 { return uint64(e.Round) }},
	{name: "received", time: func(e *Entry) time.Time { return e.Received }},
	{name: "due", time: func(e *Entry) time.Time { return e.Due }},
	{name: "sent", time: func(e *Entry) time.Time { return e.Sent }},
	{name: "done", time: func(e *Entry) time.Time { return e.Done }},
	{name: "attempts", number: func(e *Entry) uint64 { return uint64(e.Attempts) }},
	{name: "fate", text: func(e *Entry) string { return e.Fate }},
	{name: "status", number: func(e *Entry) uint64 { return uint64(e.Status) }},
	{name: "error", text: func(e *Entry) string { return e.Error }},
	deviceColumn: {name: "device", device: true},
	codeColumn:   {name: "code", optional: true, text: func(e *Entry) string { return e.Code }},
	stepColumn:   {name: "step", optional: true, text: func(e *Entry) string { return e.Step }},
	partColumn:   {name: "part", optional: true, text: func(e *Entry) string { return e.Part }},
	waitedColumn: {name: "waited_us", optional: true, number: func(e *Entry) uint64 { return uint64(e.Waited.Microseconds()) }},
	testColumn:   {name: "test", optional: true, object: func(e *Entry) string { return e.Test }},
}

// These are the places of the columns that a line need not have.
const (
	deviceColumn = 12 + iota
	codeColumn
	stepColumn
	partColumn
	waitedColumn
	testColumn
)

var (
	requiredColumns = columns[:deviceColumn]
	deviceColumns   = columns[:deviceColumn+1]
	resultsColumns  = slices.Concat(requiredColumns, columns[codeColumn:])
)

// proxyColumns returns the columns of a proxy's journal. One in CSV has no code, since it may go on under an older header.
func proxyColumns(o Options, csv bool) []column {
	written := requiredColumns
	if o.Devices {
		written = deviceColumns
	}
	if csv {
		return written
	}
	return append(slices.Clip(written), columns[codeColumn])
}

// isEmpty reports whether an optional column has no value in an entry.
func (c *column) isEmpty(e *Entry) bool {
	switch {
	case c.number != nil:
		return c.number(e) == 0
	case c.object != nil:
		return c.object(e) == ""
	}
	return c.text(e) == ""
}
