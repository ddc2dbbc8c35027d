// Package aggregator is a cloud service to test against: federated averaging (FedAvg) over HTTP.
//
// An [Aggregator] has no clock or socket, so virtual time can drive it. A [Server] gives it both.
package aggregator

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/operator"
)

// A Rule says when to aggregate: at the first of the triggers that are set.
type Rule struct {
	Samples int            `json:"samples,omitempty"` // when the waiting updates have this many
	Every   units.Duration `json:"every,omitzero"`    // at each tick that finds an update waiting
	// MaxStaleness is how many versions behind an update's model may be. One that is s behind
	// moves the model 1/√(1+s) as far. Those that are further behind are counted and left out.
	MaxStaleness int `json:"max_staleness,omitempty"`
}

// Check says what is wrong with r.
func (r Rule) Check() error {
	switch {
	case r.Samples < 0:
		return strict.Errorf("samples", "must be 1 or more, not %d", r.Samples)
	case r.Every != 0 && r.Every < 1e6:
		return strict.Errorf("every", "must be 1ms or more, not %v", r.Every)
	case r.MaxStaleness < 0:
		return strict.Errorf("max_staleness", "must be 0 or more, not %d", r.MaxStaleness)
	}
	return nil
}

// Triggered reports whether the rule ever aggregates by itself.
func (r Rule) Triggered() bool { return r.Samples > 0 || r.Every > 0 }

// Counts say what became of the messages so far.
type Counts struct {
	Updates int `json:"updates"` // in the model
	Samples int `json:"samples"` // of those
	Waiting int `json:"waiting"` // for the next aggregation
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

// ErrMalformed means that a message will never be taken. After other errors it may be sent again.
var ErrMalformed = errors.New("refused")

// Options set an Aggregator.
type Options struct {
	Rule
	Model   *operator.Model  // to begin from
	Storage blob.StoreCloser // that notices refer to; may be nil
	// Received is told the round of each message that is neither malformed nor a repeat, and Made of each
	// new model. They are called one at a time, must not call the aggregator, and may be nil.
	Received func(round int)
	Made     func(*operator.Model, Counts)
}

// An Aggregator averages updates, weighted by their samples. It is safe for concurrent use.
type Aggregator struct {
	o        Options
	size     int
	messages sync.Pool
	hashing  maphash.Seed

	mu      sync.Mutex
	model   *operator.Model
	lent    bool      // others have the model, so the next is a copy; otherwise it is changed in place
	sums    []float64 // of the waiting deltas, each times its samples
	touched []uint64  // a bit for each of those, so that a few updates to a wide model cost little
	samples int       // of the waiting updates
	counts  Counts
	seen    map[int]map[uint64]struct{} // by version, for those that are not yet too stale
}

// New returns an aggregator that has nothing waiting.
func New(o Options) *Aggregator {
	return &Aggregator{
		o: o, size: len(o.Model.Weights), hashing: maphash.MakeSeed(), messages: sync.Pool{New: func() any { return new(Message) }},
		model: o.Model, lent: true, sums: make([]float64, len(o.Model.Weights)), touched: make([]uint64, len(o.Model.Weights)/64+1),
		seen: map[int]map[uint64]struct{}{},
	}
}

// State returns the present model, which nobody changes, and the counts.
func (a *Aggregator) State() (*operator.Model, Counts) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lent = true
	return a.model, a.counts
}

// Status is a model's version, with the counts. It is the answer at StatusPath.
type Status struct {
	Version int `json:"version"`
	Counts
}

// Status is State without the model, which then need not be kept as it is.
func (a *Aggregator) Status() Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	return Status{a.model.Version, a.counts}
}

// Receive takes one message. It keeps no reference to body.
func (a *Aggregator) Receive(ctx context.Context, body []byte) (verdict Verdict, err error) {
	m := a.messages.Get().(*Message)
	defer a.messages.Put(m)
	err = a.read(ctx, body, m)
	m.Data = nil

	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		verdict, err = a.take(m)
	}
	if errors.Is(err, ErrMalformed) {
		a.counts.Refused++
	}
	return verdict, err
}

func malformed(err error) error { return fmt.Errorf("%w: %w", ErrMalformed, err) }

// read decodes and checks a message, or the one that it refers to.
func (a *Aggregator) read(ctx context.Context, body []byte, m *Message) error {
	err := m.Decode(body)
	if err == nil && m.Reference != "" {
		if a.o.Storage == nil {
			return malformed(errors.New("this is a notice, and the aggregator was given no storage"))
		}
		if body, err = blob.Read(ctx, a.o.Storage, m.Reference, MaxMessage); err == nil {
			err = m.Decode(body)
		} else if !errors.Is(err, blob.ErrNoObject) {
			return err
		}
	}
	switch {
	case err != nil:
	case m.Reference != "":
		err = errors.New("the notice refers to another notice")
	case m.Device == "":
		err = errors.New("device is missing")
	default:
		err = m.Check(a.size)
	}
	if err != nil {
		return malformed(err)
	}
	return nil
}

type identity struct {
	task, device string
	round        int
}

// take needs mu held.
func (a *Aggregator) take(m *Message) (Verdict, error) {
	behind := a.model.Version - m.Version
	if behind < 0 || m.Version < 0 {
		return "", malformed(fmt.Errorf("there is no model of version %d; the newest is %d", m.Version, a.model.Version))
	}
	if behind > a.o.MaxStaleness {
		a.counts.Stale++
		a.received(m)
		return Stale, nil
	}
	if a.seen[m.Version] == nil {
		a.seen[m.Version] = map[uint64]struct{}{}
	}
	seen := a.seen[m.Version]
	before := len(seen)
	if seen[maphash.Comparable(a.hashing, identity{m.Task, m.Device, m.Round})] = struct{}{}; len(seen) == before {
		a.counts.Repeats++
		return Repeat, nil
	}

	weight := float64(m.Samples) / math.Sqrt(float64(1+behind))
	for i, index := range m.Indices {
		a.sums[index] += weight * float64(m.Deltas[i])
		a.touched[index/64] |= 1 << (index % 64)
	}
	a.samples += m.Samples
	a.counts.Waiting++
	if a.received(m); a.o.Samples > 0 && a.samples >= a.o.Samples {
		a.aggregate()
	}
	return Accepted, nil
}

func (a *Aggregator) received(m *Message) {
	if a.o.Received != nil {
		a.o.Received(m.Round)
	}
}

// Aggregate makes a new model of the updates that are waiting, if there are any.
func (a *Aggregator) Aggregate() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.counts.Waiting > 0 {
		a.aggregate()
	}
}

func (a *Aggregator) aggregate() {
	if a.lent {
		a.model, a.lent = &operator.Model{Version: a.model.Version, Weights: slices.Clone(a.model.Weights)}, false
	}
	for word, set := range a.touched {
		for ; set != 0; set &= set - 1 {
			if i := 64*word + bits.TrailingZeros64(set); a.sums[i] != 0 {
				moved := float64(a.model.Weights[i]) + a.sums[i]/float64(a.samples)
				a.model.Weights[i] = float32(min(max(moved, -math.MaxFloat32), math.MaxFloat32)) // finite deltas can add up to infinity
				a.sums[i] = 0
			}
		}
	}
	clear(a.touched)
	delete(a.seen, a.model.Version-a.o.MaxStaleness)
	a.model.Version++
	a.counts.Updates += a.counts.Waiting
	a.counts.Samples += a.samples
	a.samples, a.counts.Waiting = 0, 0
	if a.o.Made != nil {
		a.lent = true
		a.o.Made(a.model, a.counts)
	}
}
