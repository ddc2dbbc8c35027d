package flow_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// This file has a stand-in for Flower 1.30, which follows what a real SuperLink and its SuperNodes were seen to do.

const (
	fleetAPI     = "/flwr.proto.Fleet/"
	signatureAge = 305 // seconds: an older signature is refused, and its node shuts down
)

// pushMessages is the request that announces a result. The weights follow in PushObject calls.
func pushMessages(node uint64, id, kind string) string {
	metadata := field(1, varint(1, 99), field(2, id), varint(3, node), field(5, "instruction"), field(6),
		grpcrig.Fixed64(7, math.Float64bits(43200)), field(8, kind), grpcrig.Fixed64(9, math.Float64bits(1.8e9)))
	return field(1, varint(1, node)) + field(2, metadata) + field(3, field(1, id))
}

// A superLink is Flower's server. Its clock, which its nodes share, moves only when the test says.
type superLink struct {
	mu    sync.Mutex
	clock int
	tasks map[string]string // by public key: the type of the message that waits for the node
	seen  map[string]int    // how often each event has happened
}

func newSuperLink() *superLink {
	return &superLink{tasks: map[string]string{}, seen: map[string]int{}}
}

func (l *superLink) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *superLink) now() (seconds int) {
	l.locked(func() { seconds = l.clock })
	return seconds
}

func (l *superLink) note(event ...any) { l.locked(func() { l.seen[fmt.Sprintln(event...)]++ }) }

func (l *superLink) count(event ...any) (n int) {
	l.locked(func() { n = l.seen[fmt.Sprintln(event...)] })
	return n
}

func (l *superLink) await(t *testing.T, n int, event ...any) {
	t.Helper()
	rig.Eventually(t, func() (err error) {
		if l.count(event...) < n {
			l.locked(func() { err = fmt.Errorf("want %d of %v; so far: %#v", n, event, l.seen) })
		}
		return err
	})
}

func (l *superLink) takeTask(key string) (kind string) {
	l.locked(func() {
		kind = l.tasks[key]
		delete(l.tasks, key)
	})
	return kind
}

func (l *superLink) serve(c *grpcrig.Call) error {
	key, timestamp := c.Get("flwr-public-key-bin"), c.Get("flwr-timestamp")
	signed, _ := strconv.Atoi(timestamp)
	if c.Get("flwr-signature-bin") != key+timestamp || l.now()-signed >= signatureAge {
		return status.Error(codes.Unauthenticated, "Invalid timestamp")
	}
	request, err := c.Recv()
	if err != nil {
		return err
	}
	method, answer := strings.TrimPrefix(c.Method, fleetAPI), ""
	if c.ID() != "" {
		l.note("shaped")
	}
	switch method {
	case "SendNodeHeartbeat":
		l.note("heartbeat", key, "at", signed)
	case "PullMessages":
		answer = l.takeTask(key)
	case "PushMessages":
		l.note("announced", grpcrig.Find(request, 2, 1, 8))
		answer = field(3, grpcrig.Find(request, 3, 1)) // the object that the server lacks
	case "PushObject":
		l.note("stored", grpcrig.Find(request, 4))
	}
	return c.SendMsg(answer)
}

// A superNode is Flower's client.
type superNode struct {
	link   *superLink
	client grpcrig.Client
	id     uint64
	key    string
}

// call signs each attempt afresh, and retries only UNAVAILABLE.
func (n superNode) call(method, request string) grpcrig.Result {
	for {
		now := n.link.now()
		n.link.note(method, n.key, "signed at", now)
		timestamp := strconv.Itoa(now)
		signed := n.client.With("flwr-public-key-bin", n.key, "flwr-timestamp", timestamp,
			"flwr-signature-bin", n.key+timestamp)
		r := signed.Try(fleetAPI+method, request)
		if r.Status.Code() != codes.Unavailable {
			return r
		}
	}
}

func repeat(ctx context.Context, do func()) {
	for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
		do()
	}
}

// run works on one message at a time, while its heartbeats go on over the same connection.
func (n superNode) run(ctx context.Context) {
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, shutDown := context.WithCancel(ctx)
	defer shutDown()
	beating.Go(func() { repeat(ctx, func() { n.call("SendNodeHeartbeat", field(1, varint(1, n.id))) }) })
	results := 0
	repeat(ctx, func() {
		kind := n.call("PullMessages", field(1, varint(1, n.id))).Body()
		if kind == "" {
			return
		}
		results++
		r := n.call("PushMessages", pushMessages(n.id, fmt.Sprint(n.id, "-", results), kind))
		if object := grpcrig.Find(r.Body(), 3); object != "" {
			n.call("PushObject", field(1, varint(1, n.id))+field(3, object)+field(4, kind))
		}
		n.link.note(kind, "ended with", r.Status.Code())
		if r.Status.Code() == codes.Unauthenticated {
			shutDown()
		}
	})
}

// A federation is a SuperLink and three SuperNodes, with a proxy between them.
type federation struct {
	*superLink
	proxy *rig.Proxy
	keys  []string
}

func federate(t *testing.T, settings string) federation {
	link, server := newSuperLink(), grpcrig.NewServer(t, nil)
	server.Handle(link.serve)
	f := federation{superLink: link, proxy: rig.Open(t, file(server.URL, presetFlow("flower", settings)))}
	var nodes sync.WaitGroup
	for i := range 3 {
		n := superNode{link, grpcrig.Dial(t, f.proxy.Listen, nil), math.MaxUint64 - uint64(i), noise(200 + i)}
		f.keys = append(f.keys, n.key)
		nodes.Go(func() { n.run(t.Context()) })
	}
	t.Cleanup(nodes.Wait)
	return f
}

func (f federation) instruct(kind string) {
	f.locked(func() {
		for _, key := range f.keys {
			f.tasks[key] = kind
		}
	})
}

// pass moves the clock on, and waits for a heartbeat from every node.
func (f federation) pass(t *testing.T, seconds int) {
	t.Helper()
	f.locked(func() { f.clock += seconds })
	for _, key := range f.keys {
		f.await(t, 1, "heartbeat", key, "at", f.now())
	}
}

func TestFlowerFinishesThreeRoundsOfStragglersAndDropout(t *testing.T) {
	t.Parallel()
	f := federate(t, `max_hold: 50ms, round: {manual: true},
    strategy: {curves: [{f: '1 + t', domain: [0, 1], over: 100ms, discard: 1}]}`)
	for round := 1; round <= 3; round++ {
		kind, n := fmt.Sprint("train.round", round), uint64(round)
		f.instruct(kind)
		awaitReceived(f.proxy, 3*n)
		for range 2 { // the results wait for longer than a signature lasts
			f.pass(t, 240)
			for _, key := range f.keys {
				f.await(t, 1, "PushMessages", key, "signed at", f.now())
			}
		}
		equal(t, "results before their time", f.count("announced", kind), 0)

		f.proxy.Tell("f", flow.CloseRound)
		f.await(t, 2, kind, "ended with", codes.OK)
		f.await(t, 1, kind, "ended with", codes.Aborted)
		equal(t, "results announced", f.count("announced", kind), 2)
		equal(t, "results whose weights came", f.count("stored", kind), 2)

		// No round is closed for these, and the node that dropped out is back.
		f.instruct("evaluate")
		f.await(t, 3*round, "evaluate", "ended with", codes.OK)
		equal(t, "evaluations", f.count("stored", "evaluate"), 3*round)
		f.proxy.Await("f", rig.Counts{Received: 3 * n, Delivered: 2 * n, Dropped: n})
		equal(t, "calls that were shaped", f.count("shaped"), 2*round)
	}
}

// This is what max_hold prevents, and shows that the stand-in would notice.
func TestFlowerRefusesAResultThatWasHeldTooLong(t *testing.T) {
	t.Parallel()
	f := federate(t, "max_hold: 1h, "+untilClosed)
	f.instruct("train")
	awaitReceived(f.proxy, 3)
	f.pass(t, 240)
	f.pass(t, 70)
	f.proxy.Tell("f", flow.CloseRound)
	f.await(t, 3, "train", "ended with", codes.Unauthenticated)
	f.proxy.Await("f", rig.Counts{Received: 3, Delivered: 3})
}

func TestFlowerOverREST(t *testing.T) {
	t.Parallel()
	for name, api := range map[string]string{"one slash": "/api/v0/fleet/", "two slashes": "//api/v0/fleet/"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, up := start(t, "flows: [{id: f, preset: flower, "+untilClosed+"}]")
			request := func(call, id, kind string) string {
				return rig.Request("POST "+api+call, pushMessages(7, id, kind), "Content-Type: application/protobuf")
			}
			first := p.Hold("f", request("push-messages", "a", "train"))
			other := p.Hold("f", request("push-messages", "b", "train"))
			retry := p.Say(request("push-messages", "a", "train"))
			first.Answer(http.StatusConflict) // so the key is the message id
			p.Say(request("push-messages", "c", "evaluate")).Answer(http.StatusOK)
			p.Say(request("push-object", "d", "train")).Answer(http.StatusOK)
			p.Say(request("send-node-heartbeat", "e", "train")).Answer(http.StatusOK)
			equal(t, "passed", len(up.Received()), 3)

			p.Tell("f", flow.CloseRound)
			sameBytes(t, "the answer", retry.Answer(http.StatusOK).Body, pushMessages(7, "a", "train"))
			other.Answer(http.StatusOK)
			p.Await("f", rig.Counts{Received: 2, Delivered: 2})
		})
	}
}

// An older node takes a 503 for a drop, so only the newer path may be sent away.
func TestFlowerOverRESTIsNeverSentAway(t *testing.T) {
	t.Parallel()
	p, _ := start(t, presetFlow("flower", "max_hold: 20ms, "+untilClosed))
	request := func(api, id string) string {
		return rig.Request("POST "+api+"push-messages", pushMessages(7, id, "train"))
	}
	oneSlash := p.Hold("f", request("/api/v0/fleet/", "a"))
	twoSlashes := p.Hold("f", request("//api/v0/fleet/", "b"))
	for range 3 { // each of these takes a whole max_hold
		p.Say(request(httpFleetAPI, "c")).Answer(http.StatusServiceUnavailable)
	}
	p.Tell("f", flow.CloseRound)
	oneSlash.Answer(http.StatusOK)
	twoSlashes.Answer(http.StatusOK)
}
