package dispatcher

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// An entryNote is what the dispatcher stores beside a message in the index, as JSON in [shelf.Entry.Note].
// It has all that is needed to make a job of the entry again. An entry that is neither Delayed nor Queued
// has been sent before.
type entryNote struct {
	Round int `json:"round"` // counted from 0
	// Drop is [Job.Drop].
	Drop bool `json:"drop,omitempty"`
	// Delayed says that the message waits out its strategy's delay, before its first attempt.
	Delayed bool `json:"delayed,omitempty"`
	// Queued says that the message waits only for its sender's earlier messages, before its first attempt.
	Queued bool `json:"queued,omitempty"`
	// HeadOf is the sender whose later messages wait for this one, or zero.
	HeadOf senderID `json:"head_of,omitempty"`
	// LimitedAttempts counts the attempts whose outcomes had an [Outcome.Limit].
	LimitedAttempts int `json:"limited,omitempty"`
	// FirstDue is when the first attempt was due, in Unix nanoseconds. Zero stands for the entry's own time.
	FirstDue int64 `json:"planned,omitempty"`
	// Attempts counts the attempts that have been made.
	Attempts int `json:"attempts,omitempty"`
	// Status and Error say why the last attempt failed.
	Status int    `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
}

// noteBeforeAttempt returns the note for a job that goes to the index without having been attempted.
func (j *Job) noteBeforeAttempt() entryNote {
	n := entryNote{
		Round:           j.Round,
		Drop:            j.Drop,
		LimitedAttempts: j.limitedAttempts,
		FirstDue:        j.firstDue.UnixNano(),
		Attempts:        j.Attempt - 1,
	}
	if j.isHead {
		n.HeadOf = j.sender
	}
	return n
}

// noteAfterAttempt returns the note for a job that goes to the index because its attempt ended in o.
func (j *Job) noteAfterAttempt(o *Outcome) entryNote {
	n := j.noteBeforeAttempt()
	if waitsForShelf := o.ShelfFailed && o.Fate == Retry; !waitsForShelf {
		n.Attempts = j.Attempt
	}
	n.Status = o.Status
	if o.Err != nil {
		n.Error = o.Err.Error()
	}
	return n
}

func (n entryNote) encode() []byte {
	data, _ := json.Marshal(n) // Numbers, booleans and a string cannot fail.
	return data
}

func decodeNote(e *shelf.Entry) (entryNote, error) {
	var n entryNote
	if err := json.Unmarshal(e.Note, &n); err != nil {
		return n, fmt.Errorf("note on message %d: %w", e.Message.Number, err)
	}
	return n, nil
}

// jobFromEntry returns the job for the next attempt at an entry's message. The job points into e.
func jobFromEntry(e *shelf.Entry) (*Job, error) {
	n, err := decodeNote(e)
	if err != nil {
		return nil, err
	}
	job := &Job{
		Message:         &e.Message,
		Round:           n.Round,
		Attempt:         n.Attempts + 1,
		Due:             e.Due,
		Drop:            n.Drop,
		firstDue:        e.Due,
		limitedAttempts: n.LimitedAttempts,
		entryDue:        e.Due,
		entryDelayed:    n.Delayed,
		entryQueued:     n.Queued,
		entryIsHead:     n.HeadOf != 0,
		sender:          n.HeadOf,
		isHead:          n.HeadOf != 0,
	}
	if n.FirstDue != 0 {
		job.firstDue = time.Unix(0, n.FirstDue)
	}
	return job, nil
}
