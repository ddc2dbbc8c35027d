package rpc_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/flow/cluster/rpc"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

// lossy loses the next few posts, and repeats the others.
type lossy struct {
	shelf.Store
	losses atomic.Int64
}

func (s *lossy) Post(ctx context.Context, to shelf.ReplicaID, payloads ...[]byte) error {
	if s.losses.Add(-1) >= 0 {
		return nil
	}
	return s.Store.Post(ctx, to, append(payloads, payloads...)...)
}

type network struct {
	store     *lossy
	endpoints map[shelf.ReplicaID]*rpc.Endpoint[int, int]
	handled   atomic.Int64
}

// withEndpoints runs endpoints 1 to 3, each of which takes a second to double a number.
func withEndpoints(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{store: &lossy{Store: memory.New()}, endpoints: map[shelf.ReplicaID]*rpc.Endpoint[int, int]{}}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for h := shelf.ReplicaID(1); h <= 3; h++ {
			o := rpc.New(n.store, h, func(q int, answer func(int)) {
				n.handled.Add(1)
				time.AfterFunc(time.Second, func() { answer(2 * q) })
			})
			n.endpoints[h] = o
			running.Go(func() { o.Run(ctx) })
		}
		synctest.Wait()
		test(t, n)
		stop()
		running.Wait()
	})
}

func (n *network) heartbeats(count int, members ...shelf.ReplicaID) {
	for range count {
		time.Sleep(400 * time.Millisecond)
		n.endpoints[1].Resend(members)
		synctest.Wait()
	}
}

func TestACallIsCarriedOutOnceWhateverIsLost(t *testing.T) {
	withEndpoints(t, func(t *testing.T, n *network) {
		var answers atomic.Int64
		n.store.losses.Store(2) // The request is lost twice.
		n.endpoints[1].Go(2, "key", 21, func(a int, err error) {
			answers.Add(1)
			if a != 42 || err != nil {
				t.Errorf("got %d, %v", a, err)
			}
		})
		n.heartbeats(6, 1, 2)
		n.store.losses.Store(1) // Then the response is lost.
		n.heartbeats(10, 1, 2)

		again, err := n.endpoints[3].Call(t.Context(), 2, "key", 0)
		if answers.Load() != 1 || n.handled.Load() != 1 || again != 42 || err != nil {
			t.Errorf("%d answers, %d handled; another caller got %d, %v", answers.Load(), n.handled.Load(), again, err)
		}
	})
}

func TestACallToTheDeadIsGivenUp(t *testing.T) {
	withEndpoints(t, func(t *testing.T, n *network) {
		results := make(chan error, 9)
		n.store.losses.Store(1)
		n.endpoints[1].Go(2, "a", 1, func(_ int, err error) { results <- err })
		n.heartbeats(1, 1)
		if len(results) > 0 {
			t.Fatal("one heartbeat without the callee was enough")
		}
		n.heartbeats(1, 1)
		if len(results) != 1 || !errors.Is(<-results, rpc.ErrGone) {
			t.Fatal("the call was not given up")
		}
		n.heartbeats(10, 1, 2)
		if n.handled.Load() != 0 || len(results) > 0 {
			t.Errorf("after its callee came back: %d handled, and %d further results", n.handled.Load(), len(results))
		}
	})
}
