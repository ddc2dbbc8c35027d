// Package fleet plays a population of devices, round after round: it selects them, puts them in the
// order in which they answer, shares them out among executors, and sends on what they make.
//
// It serves the deviceflow command, and its names may change in any release.
package fleet

import (
	"context"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/operator"
)

// An Executor plays devices somewhere: on this machine, on others, or on phones.
type Executor interface {
	// Play calls report, from any goroutines, once for each of the job's devices, and returns after the
	// last call. It begins them in their order, and stops early when ctx ends.
	//
	// An error means that the executor is lost for this round. That fails no device: the devices that it has
	// not reported go to the grade's other executors. Play is not called again before it has returned.
	Play(ctx context.Context, job Job, report func(Result)) error
}

// A Job is some devices of one grade, in one round.
type Job struct {
	Round   int             // counted from 1
	Model   *operator.Model // shared, so never changed; nil if the cloud has none
	Seed    int64
	Grade   *Grade
	Devices []int // numbers in Grade.Data
}

// Prepare makes t the turn of a device, with its rows.
func (j *Job) Prepare(t *operator.Turn, device int) {
	t.Clear()
	t.Round = j.Round
	t.Device = j.Grade.DeviceID(device)
	t.Grade = j.Grade.Name
	t.Model = j.Model
	t.Seed = uint32(xxhash.Sum64String(t.Device) + stream(j.Seed, j.Round, forTurns).Uint64())
	j.Grade.Data.Rows(device, &t.Rows)
}

// A Result says how a device's turn ended. Only the first for each device counts.
type Result struct {
	Device int // as in Job.Devices
	// Turn is what the operators made, for the fleet to send. It is not used after report returns.
	// It is nil if the device failed, or if the executor has already encoded the turn as Message.
	Turn    *operator.Turn
	Message *Message
	Err     error // why the device failed
}

// A Grade is a set of devices that are alike, and the executors that play them.
type Grade struct {
	Name    string
	Dataset string // the name of Data, or of the grade if it has no dataset
	Data    dataset.Source
	// The grade has so many Devices of Data, numbered from First.
	First, Devices int
	// Tolerate is how many devices may fail in a round without ending it.
	Tolerate int
	// Pace, if set, says how many devices compute together and how long they take.
	Pace Pace
	// Shares take a round's devices in their order, until none is left. An executor whose share is zero
	// still takes over from a lost one.
	Shares []Share

	// playing keeps a batch waiting while executors outside this process, which take one job at a time, play another.
	playing sync.Mutex
}

// DeviceID names a device in messages. It is unique within a task.
func (g *Grade) DeviceID(device int) string { return g.Dataset + "/" + g.Data.Name(device) }

// mayBeTakenOver reports whether the grade has an executor outside this process, and so one that can be lost.
func (g *Grade) mayBeTakenOver() bool {
	_, local := g.Shares[0].Executor.(*Local)
	return !local || len(g.Shares) > 1
}

// A Share is an executor's part of a round.
type Share struct {
	Executor Executor
	Devices  int
	// Exact keeps the executor from taking over the devices of a lost one.
	Exact bool
}
