// Package journal keeps a line for each message: its times, its fate and, if asked, its device.
// It keeps none of a message's contents.
// A proxy and a load test write the same lines, as JSON or CSV. A load test's have some further fields.
//
// It serves the deviceflow command, and its names may change in any release.
package journal

import (
	"time"

	"github.com/simdc/deviceflow/dispatcher"
)

// Every line begins with the version of its layout.
const (
	// ProxyFormat has a line for each message.
	ProxyFormat = 1
	// ResultsFormat has a line for each request of a load test, so that the lines of one visit share a Number.
	// Its Fate alone says whether a request succeeded, and its Error may be the service's own words.
	ResultsFormat = 2
)

// These are the values of an entry's Part, if its visit has several lines.
const (
	FirstPart  = "first"
	MiddlePart = "middle"
	LastPart   = "last"
	// LastAfterFailure ends a visit that went on after a request had failed for good, as a replay does. The visit has failed.
	LastAfterFailure = "last-after-failure"
)

// An Entry is what became of one message, or of one request in a load test.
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
	Status   int    // zero if there was no answer in HTTP
	Code     string // the answer in another protocol, such as gRPC's OK
	Error    string

	Device string // any bytes; empty if the message names none
	// HasDeviceField is set by Read if the line has the field, even an empty one. A Writer ignores it.
	HasDeviceField bool

	// Only the ResultsFormat has the fields below. There, Received is when the visit was due.

	Step string
	// Part is empty if this line is the whole visit.
	Part string
	// Waited is how long the visit has spent in its scenario's waits so far.
	Waited time.Duration
	// Test is a JSON object about the whole test. Only a file's first and last line have one.
	Test string
}

// BeginsVisit reports whether e is the first line of its message or visit.
func (e *Entry) BeginsVisit() bool { return e.Part == "" || e.Part == FirstPart }

// EndsVisit reports whether e is the last line of its message or visit.
func (e *Entry) EndsVisit() bool {
	return e.Part == "" || e.Part == LastPart || e.Part == LastAfterFailure
}

// Of returns the entry for a result, or false if the message has no fate yet.
func Of(flow string, r *dispatcher.Result) (Entry, bool) {
	e := Entry{
		Format: ProxyFormat, Flow: flow, Number: r.Number, Round: r.Round + 1,
		Received: r.Received, Due: r.Planned, Sent: r.Sent, Done: r.Sent.Add(r.Latency),
		Attempts: r.Attempt, Fate: r.Fate.String(), Status: r.Status, Code: r.Code, Device: string(r.Device),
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
