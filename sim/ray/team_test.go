package ray

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestATeamAssemblesBeforeItIsTimed(t *testing.T) {
	for _, test := range []struct {
		slots int
		took  time.Duration
	}{{2, 7 * time.Second}, {3, 4*time.Second + stragglerTime}} {
		synctest.Test(t, func(t *testing.T) {
			pool := &Pool{gateway: &Gateway{}, slots: test.slots}
			pool.changed.L = &pool.mu
			var working sync.WaitGroup
			defer working.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			for slot, late := range []time.Duration{4 * time.Second, 7 * time.Second} {
				ours, theirs := net.Pipe()
				working.Go(func() { _, _ = io.Copy(io.Discard, theirs) })
				working.Go(func() {
					time.Sleep(late)
					_ = (&workerConn{pool: pool, slot: slot}).run(ctx, ours)
				})
			}
			began := time.Now()
			if n := pool.AwaitWorkers(ctx); n != 2 || time.Since(began) != test.took {
				t.Errorf("%d of %d workers came in %v", n, test.slots, time.Since(began))
			}
		})
	}
}
