package queue

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/shelf"
)

// format is the version of a task's record, and of all that is stored under the task's key.
//
// Format 1 kept uploaded files and models in records. Format 2 keeps them in blobs. A task of format 1 gets
// format 2 when it is next claimed, and keeps its old records until they are replaced, so readers accept both.
const format = 2

// A State is where a task is in its life.
type State string

// The states. The last three are final.
const (
	Queued    State = "queued"
	Running   State = "running"
	Stopping  State = "stopping"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Stopped   State = "stopped"
)

// States lists all states.
var States = []State{Queued, Running, Stopping, Succeeded, Failed, Stopped}

// Ended reports whether s is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Stopped }

// A record is a task's entry in the index. It is small, since every replica keeps the whole index in memory.
type record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Key names the task's own records and blobs. It is random, so a task that reuses an id shares nothing.
	Key string `json:"key"`
	// Serial gives the order of submission.
	Serial   uint64        `json:"serial"`
	Priority int           `json:"priority,omitempty"`
	Rounds   int           `json:"rounds"`
	Need     alloc.Amounts `json:"need"`
	Slack    alloc.Slack   `json:"slack,omitzero"`

	State State `json:"state"`
	// Replica runs the task. It is zero unless the task is running or stopping.
	Replica shelf.ReplicaID `json:"holder,omitempty"`
	// Attempt counts how often the task has been claimed.
	Attempt int `json:"attempt,omitempty"`
	// Crashes counts the attempts whose replica went without ending them.
	Crashes int `json:"crashes,omitempty"`
	// Failures counts the attempts that ended with a retryable error since a round was last stored.
	Failures int `json:"failures,omitempty"`
	// Round is the last round that had finished when the last attempt ended.
	Round int    `json:"round,omitempty"`
	Error string `json:"error,omitempty"`
	// Outcome is set by the attempt that ends the task, so that a list need not read every result. Older versions stored none.
	Outcome *dashboards.Outcome `json:"outcome,omitempty"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Claimed   time.Time `json:"claimed,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	// Ran is how long the attempts that have ended took together. Older versions did not store it.
	Ran time.Duration `json:"ran,omitempty"`

	// encoded is the record as it is stored. It shows whether a record has changed without decoding it.
	encoded []byte
}

func decodeRecord(id string, data []byte) (*record, error) {
	r := &record{encoded: data}
	err := json.Unmarshal(data, r)
	// A later format may fail to decode, and its number then explains that best.
	if r.Format > format || err == nil && r.Format < 1 {
		err = fmt.Errorf("it has format %d, and this version reads %d", r.Format, format)
	}
	if err != nil {
		return nil, fmt.Errorf("read the stored task %s: %w", id, err)
	}
	return r, nil
}

// etag names this submission of the task, in the form of an HTTP entity tag.
func (r *record) etag() string { return `"` + r.Key + `"` }

// runTime returns how long the task has run by now, without its waits in the queue and its server's downtime.
func (r *record) runTime(now time.Time) time.Duration {
	switch {
	case r.Replica != 0:
		return r.Ran + max(now.Sub(r.Claimed), 0)
	case r.Ran == 0 && r.Attempt > 0 && r.State.Ended():
		return r.Ended.Sub(r.Started) // This is all that an older version's record tells.
	default:
		return r.Ran
	}
}

func (r *record) request() alloc.Request {
	return alloc.Request{Priority: r.Priority, Resumed: r.Attempt > 0, Arrival: r.Serial, Need: r.Need}
}

// claimed returns a copy of r that runs on a replica, in its next attempt.
func (r record) claimed(replica shelf.ReplicaID, now time.Time) record {
	r.Format = format // The attempt will store its checkpoints in the present format.
	r.State = Running
	r.Replica = replica
	r.Attempt++
	r.Claimed = now
	if r.Started.IsZero() {
		r.Started = now
	}
	return r
}

// released returns a copy of r that has a new state and no replica. A task that was told to stop is not queued again.
func (r record) released(state State, now time.Time) record {
	if r.State == Stopping && state != Succeeded {
		state = Stopped
		r.Error = ""
	}
	r.Ran = r.runTime(now)
	r.State = state
	r.Replica = 0
	if state.Ended() {
		r.Ended = now
	}
	return r
}
