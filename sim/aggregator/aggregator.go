// Package aggregator is a cloud service to test against: federated averaging (FedAvg) and its successors, over HTTP.
//
// An [Aggregator] has no clock or socket, so virtual time can drive it. A [Server] gives it both.
//
// It serves the deviceflow command, and its names may change in any release.
package aggregator

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// Counts say what became of the messages so far.
type Counts struct {
	// Updates counts the updates that are in the model, and Samples their samples.
	Updates int `json:"updates"`
	Samples int `json:"samples"`
	// Waiting counts the updates that wait for the next aggregation.
	Waiting int `json:"waiting"`
	Stale   int `json:"stale"`
	Repeats int `json:"repeats"`
	Refused int `json:"refused"`
}

// A Verdict says what became of one message.
type Verdict string

// The verdicts.
const (
	Accepted Verdict = "accepted"
	Stale    Verdict = "stale"
	Repeat   Verdict = "repeat"
)

// A Receipt tells of a message that was accepted or stale.
type Receipt struct {
	Round  int
	Device string
	// Staleness is how many versions behind its model was.
	Staleness int
	Verdict   Verdict
}

// Options set an Aggregator.
type Options struct {
	Rule
	// Model is the model to begin from.
	Model *operator.Model
	// Files keeps dense models, and the state that [Aggregator.Save] returns.
	Files *tensor.Folder
	// Program is the program of Rule.Run, if that is set. The aggregator closes it.
	Program *operator.ModelProgram
	// Storage has the messages that notices refer to. It may be nil.
	Storage blob.StoreCloser
	// DeleteRead deletes each message from Storage once it has been read. No notice may then come twice.
	DeleteRead bool
	// Received is told of each message that is neither malformed nor a repeat, and Made of each
	// new model. They are called one at a time, must not call the aggregator, and may be nil.
	Received func(Receipt)
	Made     func(*operator.Model, Counts)
}

// An Aggregator makes models of updates. It is safe for concurrent use.
//
// Each weight has a sum of its own, to which updates are added in the order of their arrival. So the same
// messages in the same order give the same model, bit for bit.
type Aggregator struct {
	options Options
	// A sparse model has size weights, and a dense one has a layout.
	size   int
	layout tensor.Layout
	// receptions is a pool of *reception, each with a message to decode into.
	receptions sync.Pool
	hashSeed   maphash.Seed
	// stop ends a call of the program.
	stop context.CancelFunc

	mu    sync.Mutex
	model *operator.Model
	// shared is set if others have the model, so that the next version must be a copy. Otherwise it is changed in place.
	shared   bool
	combiner combiner
	// samples is the total of the waiting updates, and mass the divisor of their mean.
	samples int
	mass    float64
	counts  Counts
	// closed is the last round that [Aggregator.CloseRound] was given, or nil.
	closed *int
	// seen has the hashed identities of the messages that were taken, by model version. Versions that are too stale are removed.
	seen map[int]map[uint64]struct{}
	// failure is why no more models can be made, and failed is closed when it is set.
	failure error
	failed  chan struct{}
}

// New returns an aggregator that has nothing waiting. If it has a program, it must be closed.
func New(o Options) *Aggregator {
	a := &Aggregator{
		options:  o,
		size:     len(o.Model.Weights),
		hashSeed: maphash.MakeSeed(),
		model:    o.Model,
		shared:   true,
		seen:     map[int]map[uint64]struct{}{},
		failed:   make(chan struct{}),
	}
	if o.Model.Dense() {
		a.layout = o.Model.Tensors.Layout
	}
	a.options.Model = nil // The first version is not to be kept for good.
	a.receptions.New = func() any { return &reception{Aggregator: a, message: new(Message)} }
	var open context.Context
	open, a.stop = context.WithCancel(context.Background())
	a.combiner = newCombiner(open, o)
	return a
}

// Close ends the program, even in the middle of a call. Any goroutine may call it, at any time.
func (a *Aggregator) Close() {
	a.stop()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.options.Program != nil {
		a.options.Program.Close()
		a.fail(context.Canceled)
	}
}

// Err returns why the aggregator can make no more models, if its program or its disk has failed.
func (a *Aggregator) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.failure
}

// Failed returns a channel that is closed once [Aggregator.Err] has an error.
func (a *Aggregator) Failed() <-chan struct{} { return a.failed }

// fail records the first failure. The caller holds mu.
func (a *Aggregator) fail(err error) {
	if a.failure == nil {
		a.failure = err
		close(a.failed)
	}
}

// Save returns the present model, and the state of the optimizer or the program that goes with it. The state may be nil.
func (a *Aggregator) Save() (*operator.Model, *tensor.File, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failure != nil {
		return nil, nil, a.failure
	}
	a.shared = true
	state, err := a.combiner.save(a.options.Files)
	return a.model, state, err
}

// Restore gives a new aggregator the state that was saved with its first model.
func (a *Aggregator) Restore(state *tensor.File) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.combiner.restore(state)
}

// State returns the present model, which nobody changes, and the counts.
func (a *Aggregator) State() (*operator.Model, Counts) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shared = true
	return a.model, a.counts
}

// Status is a model's version, with the counts. It is the answer at StatusPath.
type Status struct {
	Version int `json:"version"`
	Counts
}

// Status is State without the model. It is cheaper, since the next aggregation need not copy the model.
func (a *Aggregator) Status() Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	return Status{a.model.Version, a.counts}
}

// An identity is what a message shares with its repeats.
type identity struct {
	task, device string
	round        int
}

// take adds a checked message to the waiting updates, unless it is stale or a repeat. The caller holds mu.
func (a *Aggregator) take(m *Message) (Verdict, error) {
	if a.failure != nil {
		return "", a.failure
	}
	behind := a.model.Version - m.Version
	if behind < 0 || m.Version < 0 {
		return "", malformed(fmt.Errorf("there is no model of version %d; the newest is %d", m.Version, a.model.Version))
	}
	if a.isTooLate(m.Round, behind) {
		a.counts.Stale++
		a.received(m, behind, Stale)
		return Stale, nil
	}
	if !a.markSeen(m) {
		a.counts.Repeats++
		return Repeat, nil
	}

	rule := &a.options.Rule
	mass, weight := rule.weigh(m.Samples, behind)
	if err := a.combiner.add(m, behind, weight); err != nil {
		a.fail(err) // Part of the update may have been added.
		return "", err
	}
	a.samples += m.Samples
	a.mass += mass
	a.counts.Waiting++
	a.received(m, behind, Accepted)
	if rule.Samples > 0 && a.samples >= rule.Samples || rule.Updates > 0 && a.counts.Waiting >= rule.Updates {
		a.aggregate()
	}
	return Accepted, a.failure
}

// isTooLate reports whether an update of a round is to be left out. One that has missed its round's deadline is late even
// if that round made no model. The caller holds mu.
func (a *Aggregator) isTooLate(round, behind int) bool {
	if a.closed != nil && round <= *a.closed {
		behind = max(behind, 1)
	}
	return behind > a.options.maxStaleness()
}

// markSeen records a message's identity, and reports whether it is new. The caller holds mu.
func (a *Aggregator) markSeen(m *Message) bool {
	if a.seen[m.Version] == nil {
		a.seen[m.Version] = map[uint64]struct{}{}
	}
	seen := a.seen[m.Version]
	before := len(seen)
	seen[maphash.Comparable(a.hashSeed, identity{m.Task, m.Device, m.Round})] = struct{}{}
	return len(seen) > before
}

func (a *Aggregator) received(m *Message, staleness int, verdict Verdict) {
	if a.options.Received != nil {
		a.options.Received(Receipt{Round: m.Round, Device: m.Device, Staleness: staleness, Verdict: verdict})
	}
}

// Aggregate makes a new model of the updates that are waiting, if there are any.
func (a *Aggregator) Aggregate() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.counts.Waiting > 0 && a.failure == nil {
		a.aggregate()
	}
}

// CloseRound is [Aggregator.Aggregate] at a round's deadline. The round's later updates are stale.
func (a *Aggregator) CloseRound(round int) {
	a.mu.Lock()
	a.closed = &round
	a.mu.Unlock()
	a.Aggregate()
}

// aggregate makes the next model of the waiting updates. The caller holds mu.
func (a *Aggregator) aggregate() {
	next, err := a.combiner.next(a.model, a.shared, max(a.mass, 1)) // Updates without samples have no deltas either.
	if err != nil {
		a.fail(err)
		return
	}
	if a.model.Dense() && !a.shared {
		a.model.Tensors.Release()
	}
	a.model, a.shared = next, false
	delete(a.seen, next.Version-1-a.options.maxStaleness())
	a.counts.Updates += a.counts.Waiting
	a.counts.Samples += a.samples
	a.samples, a.mass, a.counts.Waiting = 0, 0, 0
	if a.options.Made != nil {
		a.shared = true
		a.options.Made(a.model, a.counts)
	}
}
