// Package rpc makes calls between the proxies that share a store. The store's notes can be lost or
// repeated, so a call is sent again until it is answered, and is carried out only once.
package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// Time is counted in reviews, which come with each heartbeat.
const (
	// goneAfter is two, because the first heartbeat may have begun before the callee was born.
	goneAfter = 2
	// An answer is remembered for between one and two times rememberFor.
	rememberFor = 30
)

// ErrGone means that the callee is no longer among the living. It may have carried out the call.
var ErrGone = errors.New("the replica has gone")

// An Endpoint makes and answers calls for one holder. Q and A must survive JSON.
type Endpoint[Q, A any] struct {
	store  shelf.Store
	self   shelf.ReplicaID
	handle func(Q, func(A))

	mu      sync.Mutex
	lastID  uint64
	calls   map[uint64]*call[A]
	outbox  map[shelf.ReplicaID][][]byte
	posted  notify.Signal
	reviews int

	// By key: the callers of what is being carried out, and the answers of this period and the last.
	working       map[string][]caller
	recent, older map[string]A
}

type letter[Q, A any] struct {
	caller
	Key      string `json:"key,omitempty"`
	Question *Q     `json:"q,omitempty"`
	Answer   *A     `json:"a,omitempty"`
}

type caller struct {
	From shelf.ReplicaID `json:"from"`
	ID   uint64          `json:"id"`
}

type call[A any] struct {
	to          shelf.ReplicaID
	note        []byte
	done        func(A, error)
	age, absent int // in reviews
}

// New returns an office. It passes each question to handle, which must not wait, and which must
// answer exactly once, from any goroutine.
func New[Q, A any](store shelf.Store, self shelf.ReplicaID, handle func(question Q, answer func(A))) *Endpoint[Q, A] {
	return &Endpoint[Q, A]{
		store: store, self: self, handle: handle, posted: notify.New(),
		calls: map[uint64]*call[A]{}, outbox: map[shelf.ReplicaID][][]byte{},
		working: map[string][]caller{}, recent: map[string]A{},
	}
}

// Call asks a question and returns at once. Unless the office stops first, it calls done exactly once.
// Calls with one key, whoever makes them, are carried out once and get the same answer.
// A call with no key must be harmless to repeat.
func (o *Endpoint[Q, A]) Call(to shelf.ReplicaID, key string, question Q, done func(A, error)) {
	o.call(to, key, question, done)
}

func (o *Endpoint[Q, A]) call(to shelf.ReplicaID, key string, question Q, done func(A, error)) (id uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lastID++
	note := o.send(to, letter[Q, A]{caller: caller{o.self, o.lastID}, Key: key, Question: &question})
	o.calls[o.lastID] = &call[A]{to: to, note: note, done: done}
	return o.lastID
}

// Ask is Call, but waits for the answer. Once it has returned, the question is not sent again.
func (o *Endpoint[Q, A]) Ask(ctx context.Context, to shelf.ReplicaID, key string, question Q) (A, error) {
	type result struct {
		answer A
		err    error
	}
	results := make(chan result, 1)
	defer o.take(o.call(to, key, question, func(a A, err error) { results <- result{a, err} }))
	select {
	case r := <-results:
		return r.answer, r.err
	case <-ctx.Done():
		return *new(A), ctx.Err()
	}
}

// take ends a call, and returns it if it had not ended already.
func (o *Endpoint[Q, A]) take(id uint64) *call[A] {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := o.calls[id]
	delete(o.calls, id)
	return c
}

// send queues a letter, and returns its note. The caller holds mu.
func (o *Endpoint[Q, A]) send(to shelf.ReplicaID, l letter[Q, A]) []byte {
	note, _ := json.Marshal(l) // Q and A survive JSON
	o.queue(to, note)
	return note
}

func (o *Endpoint[Q, A]) queue(to shelf.ReplicaID, note []byte) {
	o.outbox[to] = append(o.outbox[to], note)
	o.posted.Wake()
}

// Resend is to be called after each heartbeat, with its result. It sends unanswered calls again,
// and gives up on those to the dead.
func (o *Endpoint[Q, A]) Resend(living []shelf.ReplicaID) {
	var givenUp []func(A, error)
	o.mu.Lock()
	for id, c := range o.calls {
		if slices.Contains(living, c.to) {
			c.age, c.absent = c.age+1, 0
			if c.age%2 == 0 {
				o.queue(c.to, c.note)
			}
			continue
		}
		c.absent++
		if c.absent >= goneAfter {
			givenUp = append(givenUp, c.done)
			delete(o.calls, id)
		}
	}
	o.reviews++
	if o.reviews%rememberFor == 0 {
		o.recent, o.older = map[string]A{}, o.recent
	}
	o.mu.Unlock()
	for _, done := range givenUp {
		done(*new(A), ErrGone)
	}
}

// Run carries letters until ctx ends. Those that are still waiting then get one try.
func (o *Endpoint[Q, A]) Run(ctx context.Context) {
	var receiving sync.WaitGroup
	defer receiving.Wait()
	receiving.Go(func() {
		for notes, err := o.store.Receive(ctx, o.self); err == nil; notes, err = o.store.Receive(ctx, o.self) {
			for _, note := range notes {
				o.open(note)
			}
		}
	})
	for stopping := false; !stopping; {
		select {
		case <-o.posted:
		case <-ctx.Done():
			stopping = true
		}
		o.mu.Lock()
		outbox := o.outbox
		o.outbox = map[shelf.ReplicaID][][]byte{}
		o.mu.Unlock()
		for to, notes := range outbox {
			_ = o.store.Post(context.WithoutCancel(ctx), to, notes...) // a lost letter is asked for again
		}
	}
}

func (o *Endpoint[Q, A]) open(note []byte) {
	var l letter[Q, A]
	switch {
	case json.Unmarshal(note, &l) != nil:
	case l.Answer != nil:
		if c := o.take(l.ID); c != nil {
			c.done(*l.Answer, nil)
		}
	case l.Question != nil && o.begin(l.Key, l.caller):
		o.handle(*l.Question, func(a A) { o.finish(l.Key, l.caller, a) })
	}
}

// begin reports whether a question has yet to be carried out. If not, it sees to the answer.
func (o *Endpoint[Q, A]) begin(key string, from caller) bool {
	if key == "" {
		return true
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, answers := range []map[string]A{o.recent, o.older} {
		if a, answered := answers[key]; answered {
			o.send(from.From, letter[Q, A]{caller: from, Answer: &a})
			return false
		}
	}
	callers := o.working[key]
	if !slices.Contains(callers, from) {
		o.working[key] = append(callers, from)
	}
	return len(callers) == 0
}

func (o *Endpoint[Q, A]) finish(key string, first caller, a A) {
	o.mu.Lock()
	defer o.mu.Unlock()
	callers := []caller{first}
	if key != "" {
		callers, o.recent[key] = o.working[key], a
		delete(o.working, key)
	}
	for _, c := range callers {
		o.send(c.From, letter[Q, A]{caller: c, Answer: &a})
	}
}
