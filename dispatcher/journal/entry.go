// Package journal keeps a line for each message: its times, its fate and, if asked, its device.
// It keeps none of a message's contents.
// A proxy and a load test write the same lines, as JSON or CSV.
//
// It serves the deviceflow command, and its names may change in any release.
package journal

import (
	"time"

	"github.com/simdc/deviceflow/dispatcher"
)

// format is the version of a line's layout. Every line begins with it.
const format = 1

// An Entry is what became of one message.
type Entry struct {
	Format   int
	Flow     string
	Number   uint64
	Round    int // counted from 1
	Received time.Time
	Due      time.Time // for its first attempt
	Sent     time.Time // when its last attempt began, or it was dropped or abandoned
	Done     time.Time
	Attempts int // zero if it never left
	Fate     string
	Status   int // zero if there was no answer
	Error    string

	Device string // any bytes; empty if the message names none
	// HasDeviceField is set by Read if the line has the field, even an empty one. A Writer ignores it.
	HasDeviceField bool
}

// Of returns the entry for a result, or false if the message has no fate yet.
func Of(flow string, r *dispatcher.Result) (Entry, bool) {
	e := Entry{
		Format: format, Flow: flow, Number: r.Number, Round: r.Round + 1,
		Received: r.Received, Due: r.Planned, Sent: r.Sent, Done: r.Sent.Add(r.Latency),
		Attempts: r.Attempt, Fate: r.Fate.String(), Status: r.Status, Device: string(r.Device),
	}
	if r.Err != nil {
		e.Error = r.Err.Error()
	}
	neverLeft := r.Fate == dispatcher.Dropped || r.Fate == dispatcher.Abandoned && r.Latency == 0
	if neverLeft {
		e.Attempts = 0
	}
	return e, r.Fate != dispatcher.Retry
}

// A column is one field of a line. Exactly one of its fields besides name is set, which gives its type.
// Writing lines from these, without reflection, keeps a line to a fraction of what a request costs.
type column struct {
	name   string
	number func(*Entry) uint64
	time   func(*Entry) time.Time
	text   func(*Entry) string
	device bool
}

// columns are the fields of a line. The last is there only in a journal that names devices.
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
	{name: "device", device: true},
}

var (
	deviceColumn    = len(columns) - 1
	requiredColumns = columns[:deviceColumn]
)
