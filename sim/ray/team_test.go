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
		seats int
		took  time.Duration
	}{{2, 7 * time.Second}, {3, 4*time.Second + stragglerTime}} {
		synctest.Test(t, func(t *testing.T) {
			team := &Team{gateway: &Gateway{}, seats: test.seats}
			team.changed.L = &team.mu
			var working sync.WaitGroup
			defer working.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			for seat, late := range []time.Duration{4 * time.Second, 7 * time.Second} {
				ours, theirs := net.Pipe()
				working.Go(func() { _, _ = io.Copy(io.Discard, theirs) })
				working.Go(func() {
					time.Sleep(late)
					_ = (&shift{team: team, seat: seat}).run(ctx, ours)
				})
			}
			began := time.Now()
			if n := team.Assemble(ctx); n != 2 || time.Since(began) != test.took {
				t.Errorf("%d of %d workers came in %v", n, test.seats, time.Since(began))
			}
		})
	}
}
