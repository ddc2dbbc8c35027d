// Package rpc makes calls between the replicas that share a store. The store can lose or repeat what is
// posted, so a request is sent again until it is answered, and is carried out only once.
//
// It serves the deviceflow command, and its names may change in any release.
package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// An Endpoint has no clock. It counts time in heartbeats, which are the calls of Resend.
const (
	// resendEvery is the number of heartbeats between two sendings of an unanswered request.
	resendEvery = 2
	// goneAfter is the number of heartbeats for which a callee must be missing. One is not enough,
	// because that heartbeat may have begun before the callee started.
	goneAfter = 2
	// rememberFor is the least number of heartbeats for which a response is remembered. The most is twice that.
	rememberFor = 30
)

// ErrGone means that the callee is no longer a member. It may have carried out the call.
var ErrGone = errors.New("the replica has gone")

// An Endpoint makes and answers the calls of one replica. Request and Response must survive JSON.
type Endpoint[Request, Response any] struct {
	members shelf.Members
	self    shelf.ReplicaID
	handle  func(Request, func(Response))
	queued  notify.Signal

	mu         sync.Mutex
	heartbeats int
	lastID     uint64
	// pending has this replica's unanswered calls, by id.
	pending map[uint64]*call[Response]
	// outbox has the encoded envelopes that wait to be posted, by receiver.
	outbox map[shelf.ReplicaID][][]byte
	// waiting has, by key, the callers of each request that is being carried out.
	waiting map[string][]caller
	// recent and older have, by key, the responses of this period of rememberFor heartbeats and of the one before.
	recent, older map[string]Response
}

// An envelope is what is posted. It has either a request or the response to one.
type envelope[Request, Response any] struct {
	caller
	Key      string    `json:"key,omitempty"`
	Request  *Request  `json:"q,omitempty"`
	Response *Response `json:"a,omitempty"`
}

// A caller names one call: the replica that made it, and its id there.
type caller struct {
	From shelf.ReplicaID `json:"from"`
	ID   uint64          `json:"id"`
}

// A call is a request that waits for its response.
type call[Response any] struct {
	to      shelf.ReplicaID
	encoded []byte
	done    func(Response, error)
	// age counts the heartbeats that listed the callee, and missed the latest ones in a row that did not.
	age, missed int
}

// New returns an endpoint. It passes each request to handle, which must not wait, and which must
// respond exactly once, from any goroutine.
func New[Request, Response any](
	members shelf.Members, self shelf.ReplicaID, handle func(request Request, respond func(Response)),
) *Endpoint[Request, Response] {
	return &Endpoint[Request, Response]{
		members: members,
		self:    self,
		handle:  handle,
		queued:  notify.New(),
		pending: map[uint64]*call[Response]{},
		outbox:  map[shelf.ReplicaID][][]byte{},
		waiting: map[string][]caller{},
		recent:  map[string]Response{},
	}
}

// Go starts a call and returns at once. Unless the endpoint stops first, it calls done exactly once.
// Calls with one key, whoever makes them, are carried out once and get the same response.
// A call with no key must be harmless to repeat.
func (e *Endpoint[Request, Response]) Go(to shelf.ReplicaID, key string, request Request, done func(Response, error)) {
	e.start(to, key, request, done)
}

// Call is Go, but waits for the response. Once it has returned, the request is not sent again.
func (e *Endpoint[Request, Response]) Call(ctx context.Context, to shelf.ReplicaID, key string, request Request) (Response, error) {
	type result struct {
		response Response
		err      error
	}
	results := make(chan result, 1)
	id := e.start(to, key, request, func(response Response, err error) { results <- result{response, err} })
	defer e.removePending(id)
	select {
	case r := <-results:
		return r.response, r.err
	case <-ctx.Done():
		var none Response
		return none, ctx.Err()
	}
}

// CallAll sends a request that is harmless to repeat to several replicas at once. It returns a response for each,
// which is zero where the call failed, and the first error.
func (e *Endpoint[Request, Response]) CallAll(ctx context.Context, to []shelf.ReplicaID, request Request) ([]Response, error) {
	responses := make([]Response, len(to))
	var calls errgroup.Group
	for i, replica := range to {
		calls.Go(func() (err error) {
			responses[i], err = e.Call(ctx, replica, "", request)
			return err
		})
	}
	err := calls.Wait()
	return responses, err
}

func (e *Endpoint[Request, Response]) start(to shelf.ReplicaID, key string, request Request, done func(Response, error)) (id uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastID++
	encoded := e.send(to, envelope[Request, Response]{caller: caller{From: e.self, ID: e.lastID}, Key: key, Request: &request})
	e.pending[e.lastID] = &call[Response]{to: to, encoded: encoded, done: done}
	return e.lastID
}

// removePending ends a call. It returns the call, or nil if that had ended already.
func (e *Endpoint[Request, Response]) removePending(id uint64) *call[Response] {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := e.pending[id]
	delete(e.pending, id)
	return c
}

// send queues an envelope, and returns its encoded form. The caller holds mu.
func (e *Endpoint[Request, Response]) send(to shelf.ReplicaID, message envelope[Request, Response]) []byte {
	encoded, _ := json.Marshal(message) // Request and Response survive JSON.
	e.enqueue(to, encoded)
	return encoded
}

// enqueue adds to the outbox. The caller holds mu.
func (e *Endpoint[Request, Response]) enqueue(to shelf.ReplicaID, encoded []byte) {
	e.outbox[to] = append(e.outbox[to], encoded)
	e.queued.Wake()
}

// Resend is to be called after each heartbeat, with the members that it listed. It sends unanswered requests
// again, and fails the calls to replicas that have gone.
func (e *Endpoint[Request, Response]) Resend(members []shelf.ReplicaID) {
	var failed []*call[Response]
	e.mu.Lock()
	for id, c := range e.pending {
		if slices.Contains(members, c.to) {
			c.missed = 0
			c.age++
			if c.age%resendEvery == 0 {
				e.enqueue(c.to, c.encoded)
			}
			continue
		}
		c.missed++
		if c.missed >= goneAfter {
			failed = append(failed, c)
			delete(e.pending, id)
		}
	}
	e.heartbeats++
	if e.heartbeats%rememberFor == 0 {
		e.older = e.recent
		e.recent = map[string]Response{}
	}
	e.mu.Unlock()

	for _, c := range failed {
		var none Response
		c.done(none, ErrGone)
	}
}

// Run posts and receives envelopes until ctx ends. Those that are still in the outbox then get one try.
func (e *Endpoint[Request, Response]) Run(ctx context.Context) {
	var receiving sync.WaitGroup
	defer receiving.Wait()
	receiving.Go(func() { e.receive(ctx) })
	for {
		select {
		case <-e.queued:
			e.postOutbox(ctx)
		case <-ctx.Done():
			e.postOutbox(ctx)
			return
		}
	}
}

func (e *Endpoint[Request, Response]) postOutbox(ctx context.Context) {
	e.mu.Lock()
	outbox := e.outbox
	e.outbox = map[shelf.ReplicaID][][]byte{}
	e.mu.Unlock()
	for to, envelopes := range outbox {
		// If an envelope is lost, its caller sends the request again.
		_ = e.members.Post(context.WithoutCancel(ctx), to, envelopes...)
	}
}

func (e *Endpoint[Request, Response]) receive(ctx context.Context) {
	for {
		envelopes, err := e.members.Receive(ctx, e.self)
		if err != nil {
			return
		}
		for _, encoded := range envelopes {
			e.dispatch(encoded)
		}
	}
}

// dispatch passes a response to its caller, or a request to the handler.
func (e *Endpoint[Request, Response]) dispatch(encoded []byte) {
	var message envelope[Request, Response]
	if json.Unmarshal(encoded, &message) != nil {
		return
	}
	if message.Response != nil {
		if c := e.removePending(message.ID); c != nil {
			c.done(*message.Response, nil)
		}
		return
	}
	if message.Request != nil && e.begin(message.Key, message.caller) {
		e.handle(*message.Request, func(response Response) { e.respond(message.Key, message.caller, response) })
	}
}

// begin reports whether a request is new, and so must be carried out. The caller of a repeated request gets the
// first one's response: at once if that is remembered, and otherwise when it is ready.
func (e *Endpoint[Request, Response]) begin(key string, from caller) bool {
	if key == "" {
		return true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, remembered := range []map[string]Response{e.recent, e.older} {
		if response, found := remembered[key]; found {
			e.send(from.From, envelope[Request, Response]{caller: from, Response: &response})
			return false
		}
	}
	callers := e.waiting[key]
	if !slices.Contains(callers, from) {
		e.waiting[key] = append(callers, from)
	}
	return len(callers) == 0
}

// respond sends a response to all who wait for it, and remembers it if its request had a key.
func (e *Endpoint[Request, Response]) respond(key string, first caller, response Response) {
	e.mu.Lock()
	defer e.mu.Unlock()
	callers := []caller{first}
	if key != "" {
		callers = e.waiting[key]
		delete(e.waiting, key)
		e.recent[key] = response
	}
	for _, c := range callers {
		e.send(c.From, envelope[Request, Response]{caller: c, Response: &response})
	}
}
