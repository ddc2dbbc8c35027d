package results

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
)

// A Recorder takes the entries of a running test. It is safe for concurrent use.
type Recorder struct {
	plan Plan
	file *journal.Writer // may be nil

	mu    sync.Mutex
	tally *tally
	// newest is the one entry that is not in the file yet, since the last line is to say how the test ended.
	newest journal.Entry
	// lines counts the entries for the file, newest included.
	lines int
}

// NewRecorder returns a recorder that also writes to file, unless that is nil. The caller closes the file after Finish.
func NewRecorder(plan Plan, file *journal.Writer) *Recorder {
	return &Recorder{plan: plan, file: file, tally: newTally(plan.Start)}
}

// Add counts an entry, and does not keep its argument.
func (r *Recorder) Add(e *journal.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.add(e)
	if r.file != nil {
		r.writeNewest(nil)
		r.newest = *e
		r.lines++
	}
}

// writeNewest writes the entry that was held back, if there is one. The ending is nil unless that is the last.
func (r *Recorder) writeNewest(ending *Ending) {
	if r.lines == 0 {
		return
	}
	if r.lines == 1 || ending != nil {
		field := testField{Ending: ending}
		if r.lines == 1 {
			field.Plan = &r.plan
		}
		text, _ := json.Marshal(field) // It has only text and finite numbers.
		r.newest.Test = string(text)
	}
	r.file.Write(&r.newest)
}

// Progress is how far a test has got.
type Progress struct {
	// Settled counts the visits that have ended or were dropped.
	Settled, OK, Errors int
	P99                 time.Duration
}

// Progress returns the figures so far.
func (r *Recorder) Progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	visits := &r.tally.visits
	return Progress{Settled: r.tally.settled, OK: visits.ok, Errors: visits.errors, P99: visits.latency.at(99)}
}

// Finish sums the test up. No entry may be added after it.
func (r *Recorder) Finish(ending Ending) *Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	ending.Visits = r.tally.settled
	r.writeNewest(&ending)
	s := summarize(r.tally, tests{plans: []Plan{r.plan}, endings: []Ending{ending}})
	s.Title, s.Plan = r.plan.Title, r.plan.Description
	return s
}
