// Package aggregator is a cloud service to test against: federated averaging (FedAvg) over HTTP.
//
// An [Aggregator] has no clock or socket, so virtual time can drive it. A [Server] gives it both.
//
// It serves the deviceflow command, and its names may change in any release.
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
	// Samples triggers when the waiting updates have this many samples together.
	Samples int `json:"samples,omitempty"`
	// Every triggers at this interval, if an update is waiting.
	Every units.Duration `json:"every,omitzero"`
	// MaxStaleness is how many versions behind an update's model may be. An update that is s behind
	// moves the model 1/√(1+s) as far. Updates that are further behind are counted and left out.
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

// ErrMalformed means that a message will never be taken. After other errors it may be sent again.
var ErrMalformed = errors.New("refused")

// Options set an Aggregator.
type Options struct {
	Rule
	// Model is the model to begin from.
	Model *operator.Model
	// Storage has the messages that notices refer to. It may be nil.
	Storage blob.StoreCloser
	// Received is told the round of each message that is neither malformed nor a repeat, and Made of each
	// new model. They are called one at a time, must not call the aggregator, and may be nil.
	Received func(round int)
	Made     func(*operator.Model, Counts)
}

// An Aggregator averages updates, weighted by their samples. It is safe for concurrent use.
type Aggregator struct {
	options Options
	size    int // of the model, in weights
	// messages is a pool of *Message, for decoding into.
	messages sync.Pool
	hashSeed maphash.Seed

	mu    sync.Mutex
	model *operator.Model
	// shared is set if others have the model, so that the next version must be a copy. Otherwise it is changed in place.
	shared bool

	// sums has, for each weight, the sum of the waiting deltas, each times its samples.
	sums []float64
	// touched has a bit for each sum that is in use, so that a few updates to a wide model cost little.
	touched []uint64
	// samples is the total of the waiting updates.
	samples int
	counts  Counts
	// seen has the hashed identities of the messages that were taken, by model version. Versions that are too stale are removed.
	seen map[int]map[uint64]struct{}
}

// New returns an aggregator that has nothing waiting.
func New(o Options) *Aggregator {
	size := len(o.Model.Weights)
	return &Aggregator{
		options:  o,
		size:     size,
		messages: sync.Pool{New: func() any { return new(Message) }},
		hashSeed: maphash.MakeSeed(),
		model:    o.Model,
		shared:   true,
		sums:     make([]float64, size),
		touched:  make([]uint64, size/64+1),
		seen:     map[int]map[uint64]struct{}{},
	}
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

// Receive takes one message. It keeps no reference to body.
func (a *Aggregator) Receive(ctx context.Context, body []byte) (verdict Verdict, err error) {
	m := a.messages.Get().(*Message)
	defer a.messages.Put(m)
	err = a.read(ctx, body, m)
	m.Data = nil // it may refer to body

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

// read decodes and checks a message. If that is a notice, it reads the message that the notice refers to.
func (a *Aggregator) read(ctx context.Context, body []byte, m *Message) error {
	if err := m.Decode(body); err != nil {
		return malformed(err)
	}
	if m.Reference != "" {
		if err := a.readReferenced(ctx, m); err != nil {
			return err
		}
	}
	if m.Device == "" {
		return malformed(errors.New("device is missing"))
	}
	if err := m.Check(a.size); err != nil {
		return malformed(err)
	}
	return nil
}

// readReferenced replaces a notice with the message that it refers to.
func (a *Aggregator) readReferenced(ctx context.Context, m *Message) error {
	if a.options.Storage == nil {
		return malformed(errors.New("this is a notice, and the aggregator was given no storage"))
	}
	body, err := blob.Read(ctx, a.options.Storage, m.Reference, MaxMessage)
	if errors.Is(err, blob.ErrNoObject) {
		return malformed(err)
	}
	if err != nil {
		return err // the storage may answer next time
	}
	if err := m.Decode(body); err != nil {
		return malformed(err)
	}
	if m.Reference != "" {
		return malformed(errors.New("the notice refers to another notice"))
	}
	return nil
}

// An identity is what a message shares with its repeats.
type identity struct {
	task, device string
	round        int
}

// take adds a checked message to the waiting updates, unless it is stale or a repeat. The caller holds mu.
func (a *Aggregator) take(m *Message) (Verdict, error) {
	behind := a.model.Version - m.Version
	if behind < 0 || m.Version < 0 {
		return "", malformed(fmt.Errorf("there is no model of version %d; the newest is %d", m.Version, a.model.Version))
	}
	if behind > a.options.MaxStaleness {
		a.counts.Stale++
		a.received(m)
		return Stale, nil
	}
	if !a.markSeen(m) {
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
	a.received(m)
	if a.options.Samples > 0 && a.samples >= a.options.Samples {
		a.aggregate()
	}
	return Accepted, nil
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

func (a *Aggregator) received(m *Message) {
	if a.options.Received != nil {
		a.options.Received(m.Round)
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

// aggregate moves the model by the mean of the waiting updates. The caller holds mu.
func (a *Aggregator) aggregate() {
	if a.shared {
		a.model = &operator.Model{Version: a.model.Version, Weights: slices.Clone(a.model.Weights)}
		a.shared = false
	}
	for word, set := range a.touched {
		for ; set != 0; set &= set - 1 { // each pass takes the lowest bit that is set
			if i := 64*word + bits.TrailingZeros64(set); a.sums[i] != 0 {
				moved := float64(a.model.Weights[i]) + a.sums[i]/float64(a.samples)
				a.model.Weights[i] = float32(min(max(moved, -math.MaxFloat32), math.MaxFloat32)) // finite deltas can add up to infinity
				a.sums[i] = 0
			}
		}
	}
	clear(a.touched)
	delete(a.seen, a.model.Version-a.options.MaxStaleness)
	a.model.Version++
	a.counts.Updates += a.counts.Waiting
	a.counts.Samples += a.samples
	a.samples, a.counts.Waiting = 0, 0
	if a.options.Made != nil {
		a.shared = true
		a.options.Made(a.model, a.counts)
	}
}
