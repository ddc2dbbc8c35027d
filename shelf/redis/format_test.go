package redis_test

import (
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

func TestLaterFormatIsRefused(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	server.Do("set", "deviceflow:format", "3")
	_, err := tryOpen(t, server.URL())
	wantError(t, err, "format 3")
}

func TestFormat1IsTakenOverOnlyOnceItsReplicasHaveStopped(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	earlier := open(t, server.URL())
	server.Do("set", "deviceflow:format", "1")

	expect.Must(earlier.Heartbeat(t.Context(), 1, time.Hour))
	stop := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-time.After(50 * time.Millisecond):
				_, _ = earlier.Heartbeat(t.Context(), 1, time.Hour)
			case <-stop:
				return
			}
		}
	})
	_, err := tryOpen(t, server.URL())
	close(stop)
	renewing.Wait()
	wantError(t, err, "stop them all first")

	open(t, server.URL()) // The lease is still there, as it is after a kill.
	if format := server.Do("get", "deviceflow:format"); format != "2" {
		t.Errorf("the format is %s", format)
	}
}
