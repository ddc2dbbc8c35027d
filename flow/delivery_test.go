package flow_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/memory"
)

// wantStableIDs checks that the upstream saw exactly these bodies, each under one id of its own.
func wantStableIDs(t *testing.T, up *rig.Upstream, bodies []string) {
	t.Helper()
	idOf, bodyOf := map[string]string{}, map[string]string{}
	for _, m := range up.Received() {
		if id, seen := idOf[m.Body]; seen && id != m.ID() {
			t.Errorf("%.20q came as %s and as %s", m.Body, id, m.ID())
		}
		idOf[m.Body], bodyOf[m.ID()] = m.ID(), m.Body
	}
	equal(t, "different bodies", len(idOf), len(bodies))
	for _, body := range bodies {
		sameBytes(t, "the body under its id", bodyOf[idOf[body]], body)
	}
}

func TestNothingIsLostWhileTheUpstreamIsInTrouble(t *testing.T) {
	t.Parallel()
	retried := func(s flow.Status) bool { return s.Retries >= 20 }
	for _, test := range []struct {
		name, timeout string
		trouble       func(*rig.Upstream) (mend func())
		felt          func(flow.Status) bool
	}{
		{"resets", "1m", handling(func(c *rig.Conn, _ *rig.Message) { c.Reset() }), retried},
		{"503", "1m", handling(rig.Says(rig.Answer(503, "busy"))), retried},
		{"silent", "200ms", (*rig.Upstream).Stall, retried},
		{"slow", "1m", (*rig.Upstream).Stall, func(s flow.Status) bool { return s.InFlight == 8 }},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			sick := rig.NewUpstream(t)
			p, well := start(t, fmt.Sprintf(`
flows:
  - {id: sick, match: {path: /sick}, upstream: %q, reply: ack, order: none,
     limits: {connections: 8, upstream_timeout: %s}, strategy: {batches: [1]}}
  - {id: well, reply: ack, round: {messages: 20}, strategy: {curves: [{f: "1", over: 100ms}]}}`, sick.URL, test.timeout))
			mend := test.trouble(sick)
			bodies := append(rig.Numbered("sick", 19), noise(large))
			p.Shelve("/sick", bodies...)
			p.AwaitStatus("sick", "the trouble is felt", test.felt)

			p.Shelve("/well", rig.Numbered("well", 20)...)
			p.Await("well", rig.Counts{Received: 20, Delivered: 20})
			well.Want(rig.Numbered("well", 20)...)
			status := p.Status("sick")
			equal(t, "messages kept meanwhile", status.Shelved+status.InFlight, 20)

			mend()
			p.Await("sick", rig.Counts{Received: 20, Delivered: 20})
			wantStableIDs(t, sick, bodies)
			rig.Until(t, "the large body has gone", func() bool { return storedBodies(t, p, "sick") == 0 })
		})
	}
}

func handling(h rig.Handler) func(*rig.Upstream) func() {
	return func(up *rig.Upstream) func() {
		up.Handle(h)
		return func() { up.Handle(rig.Echo) }
	}
}

func TestNothingIsLostWhileTheUpstreamIsDown(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, file(rig.Refusing(t), acking.flows))
	p.Shelve("/", rig.Numbered("m", 20)...)
	p.AwaitLog("upstream is failing")
	p.Stop()

	up := rig.NewUpstream(t)
	p = reopen(t, p, file(up.URL, acking.flows))
	p.Await("f", rig.Counts{Received: 20, Delivered: 20})
	up.Want(rig.Numbered("m", 20)...)
}

func TestTheStatusDecidesTheFate(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, reply: ack, order: none, max_attempts: 3, strategy: {batches: [1]}}]")
	up.Handle(func(c *rig.Conn, m *rig.Message) {
		status, _ := strconv.Atoi(m.Body)
		_ = c.Send(rig.Answer(status, ""))
	})
	delivered, retried, failed := []string{"200", "201", "204"}, []string{"408", "429", "502", "503", "504", "500"}, []string{"301",
		"304", "400", "404", "409"}
	p.Shelve("/", slices.Concat(delivered, retried, failed)...)
	status := p.Await("f", rig.Counts{Received: 14, Delivered: 3, Failed: 11})
	up.Want(slices.Concat(delivered, retried, retried, retried, failed)...)
	equal(t, "retries", status.Retries, 12)

	var page flow.Failures
	p.Get("/v1/flows/f/failed", &page)
	var got []string
	for _, m := range page.Failed {
		got = append(got, fmt.Sprint(m.Status, "×", m.Attempts))
	}
	equal(t, "last statuses and attempts", strings.Join(got, " "), "408×3 429×3 502×3 503×3 504×3 500×3 301×1 304×1 400×1 404×1 409×1")
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	p, up := start(t, acking.flows)
	up.Handle(func(c *rig.Conn, _ *rig.Message) {
		up.Handle(rig.Echo)
		_ = c.Send(rig.Answer(http.StatusTooManyRequests, "", "Retry-After: 1"))
	})
	p.Shelve("/", "m")
	if got := up.Await(2); got[1].At.Sub(got[0].At) < time.Second {
		t.Errorf("the retry came after only %v", got[1].At.Sub(got[0].At))
	}
}

func TestMessagesThatAlwaysFailDoNotStallTheOthers(t *testing.T) {
	t.Parallel()
	p, up := start(t, "limits: {connections: 1}\n"+acking.flows)
	up.Handle(func(c *rig.Conn, m *rig.Message) {
		if strings.HasPrefix(m.Body, "poison") {
			_ = c.Send(rig.Answer(http.StatusServiceUnavailable, ""))
		} else {
			rig.Echo(c, m)
		}
	})
	for _, body := range rig.Numbered("poison", 20) {
		p.Shelve("/", body, body+" again")
	}
	p.Shelve("/", rig.Numbered("good", 30)...)
	p.Await("f", rig.Counts{Received: 70, Delivered: 30, Shelved: 40})
}

// A faultyStore cannot take messages while it is broken.
type faultyStore struct {
	shelf.Store
	broken atomic.Bool
}

type faultyShelf struct {
	shelf.Shelf
	store *faultyStore
}

func (s *faultyStore) Check() error {
	if s.broken.Load() {
		return errors.New("no space left in /private/folder")
	}
	return nil
}

func (s *faultyStore) Shelf(ctx context.Context, id string) (shelf.Shelf, error) {
	inner, err := s.Store.Shelf(ctx, id)
	return faultyShelf{inner, s}, err
}

func (s faultyShelf) Append(ctx context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if err := s.store.Check(); err != nil {
		return shelf.Receipt{}, err
	}
	return s.Shelf.Append(ctx, b)
}

func (s faultyShelf) Bodies() blob.Store { return faultyBodies{s.Shelf.Bodies(), s.store} }

type faultyBodies struct {
	blob.Store
	store shelf.Store
}

func (b faultyBodies) Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error) {
	if err := b.store.Check(); err != nil {
		return 0, err
	}
	return b.Store.Put(ctx, name, r, size)
}

func TestDeviceGetsAnErrorWhenTheStoreCannotWrite(t *testing.T) {
	t.Parallel()
	each(t, []path{holding, acking}, func(t *testing.T, via path) {
		store, up := &faultyStore{Store: memory.New()}, rig.NewUpstream(t)
		p := rig.OpenWith(t, file(up.URL, via.flows), flow.Options{Store: store})
		store.broken.Store(true)
		for _, body := range []string{"small", noise(large)} {
			answer := p.Say(rig.Request("POST /", body)).Answer(http.StatusServiceUnavailable)
			rig.Contains(t, answer.Head+answer.Body, "Retry-After: ", "could not be stored")
			equal(t, "the device learns of the folder", strings.Contains(answer.Body, "private"), false)
		}
		p.AwaitLog("no space left")
		p.Call("GET /readyz", "", http.StatusServiceUnavailable)
		p.Say(rig.Request("OPTIONS /", "passed")).Answer(http.StatusOK)

		store.broken.Store(false)
		p.Call("GET /readyz", "", http.StatusOK)
		p.Say(rig.Request("POST /", "stored")).Answer(via.status)
		p.Await("f", rig.Counts{Received: 1, Delivered: 1})
		up.Want("passed", "stored")
	})
}

func TestKeyedMessagesMeetTheSameDropsInAnyOrder(t *testing.T) {
	t.Parallel()
	keys := rig.Numbered("device", 60)
	backwards := slices.Clone(keys)
	slices.Reverse(backwards)

	// survivors sends each key as a body, and lists those that arrive with their ids.
	survivors := func(settings, header string, keys []string) string {
		p, up := start(t, "flows: [{id: f, "+settings+"}]")
		device := p.Device()
		for _, key := range keys {
			if _, err := device.RoundTrip(rig.Request("POST /", key, header+": "+key)); err != nil {
				t.Fatal(err)
			}
		}
		if status := p.AwaitSettled("f"); status.Dropped < 10 || status.Delivered < 10 {
			t.Fatalf("%s: %+v is far from half dropped", settings, status.Counts)
		}
		var arrived []string
		for _, m := range up.Received() {
			arrived = append(arrived, m.Body+"="+m.ID())
		}
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(arrived))), " ")
	}

	const key, half = "Idempotency-Key", "strategy: {dropout: 0.5}"
	want := survivors("reply: ack, "+half, key, keys)
	equal(t, "backwards", survivors("reply: ack, "+half, key, backwards), want)
	equal(t, "each sent twice", survivors("reply: ack, "+half, key, slices.Concat(backwards, keys)), want)
	equal(t, "held", survivors(half, key, backwards), want)
	equal(t, "under another header", survivors("key: X-Device, "+half, "x-device", keys), want)
	equal(t, "in rounds",
		survivors(`reply: ack, round: {messages: 20}, strategy: {curves: [{f: "1", over: 10ms, dropout: 0.5}]}`, key, backwards), want)
	if survivors("seed: 2, "+half, key, keys) == want {
		t.Error("another seed gave the same drops")
	}
}
