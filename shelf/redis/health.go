package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
)

const (
	probeInterval = 250 * time.Millisecond
	probeTimeout  = 1500 * time.Millisecond
	// fullFor keeps the store unready after a refusal, since a nearly full Redis takes a probe but
	// not a batch.
	fullFor = 2 * time.Second
)

var errFull = errors.New("redis is full: it has reached its maxmemory")

func isFull(message string) bool { return strings.Contains(message, "OOM command not allowed") }

// health is what the store has learnt of Redis's condition, from regular probes and from refused writes.
type health struct {
	// unreachable is set if the last probe found that Redis does not answer, or takes no writes.
	// Calls then fail with this error at once.
	unreachable atomic.Pointer[error]
	// lastFull is when Redis last refused a write for lack of memory.
	lastFull atomic.Pointer[time.Time]
	// needsDurability is set by the first audit or durable write. Until then the log does not complain
	// of settings and replicas, which held requests do not need.
	needsDurability atomic.Bool
}

// Check implements [shelf.Store].
func (s *Store) Check() error {
	if err := s.checkReachable(); err != nil {
		return err
	}
	if at := s.health.lastFull.Load(); at != nil && time.Since(*at) < fullFor {
		return errFull
	}
	return nil
}

// A callGuard is a hook of go-redis. It gives every call a time-out that covers all its retries, and lets only
// probes try a Redis that is unreachable.
type callGuard struct{ store *Store }

// probeContextKey marks the context of a probe.
type probeContextKey struct{}

func (callGuard) DialHook(next redis.DialHook) redis.DialHook { return next }

func (g callGuard) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return guarded(g.store, next)
}

func (g callGuard) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return guarded(g.store, next)
}

func guarded[C any](s *Store, next func(context.Context, C) error) func(context.Context, C) error {
	return func(ctx context.Context, commands C) error {
		if err := s.checkReachable(); err != nil && ctx.Value(probeContextKey{}) == nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return next(ctx, commands)
	}
}

func (s *Store) checkReachable() error {
	if err := s.health.unreachable.Load(); err != nil {
		return *err
	}
	return nil
}

// Now estimates Redis's time, so that the clocks of the machines that share it need not agree.
func (s *Store) Now() time.Time {
	return time.Unix(0, s.clockOffset.Load()+int64(time.Since(s.opened)))
}

// probe corrects the estimate of Redis's time, and returns why Redis would refuse a message, if it would.
func (s *Store) probe(ctx context.Context) (refusal string, err error) {
	asked := time.Since(s.opened)
	reply, err := s.run(ctx, storeScript, []string{s.key("probe")}, "probe").Slice()
	answered := time.Since(s.opened)
	if err != nil {
		return "", err
	}
	// Redis read its clock between asked and answered, which bounds the offset. The estimate moves only as far as it
	// must to stay within the bounds. So the quickest exchanges decide, and slow ones do no harm.
	micros, _ := reply[0].(int64)
	redisTime := micros * 1000
	lowest, highest := redisTime-int64(answered), redisTime-int64(asked)
	s.clockOffset.Store(min(max(s.clockOffset.Load(), lowest), highest))
	refusal, _ = reply[1].(string)
	return refusal, nil
}

// updateHealth brings the store's health up to date, and returns an error if Redis cannot be reached.
func (s *Store) updateHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, probeContextKey{}, true), probeTimeout)
	defer cancel()
	refusal, err := s.probe(ctx)
	if err == nil {
		_, err = s.inspectionSince(ctx, time.Now())
	}
	switch {
	case err != nil:
		s.health.unreachable.Store(new(fmt.Errorf("%v is away: %w", s.options, err)))
	case refusal != "" && !isFull(refusal):
		s.health.unreachable.Store(new(fmt.Errorf("%v takes no writes: %s", s.options, refusal)))
	default:
		if refusal != "" {
			s.health.lastFull.Store(new(time.Now()))
		}
		wasUnreachable := s.health.unreachable.Swap(nil) != nil
		if wasUnreachable {
			s.wakeAllDispatchers()
		}
	}
	return err
}

// watchHealth updates the store's health until it closes, and logs when it starts and stops refusing messages.
func (s *Store) watchHealth() {
	var reported error
	for s.sleep(probeInterval) {
		err := s.updateHealth(s.closing)
		if s.closing.Err() != nil {
			return
		}
		if err != nil {
			s.reloadCluster(s.closing) // A replica may have taken the silent master's place.
		}
		refusal := s.Check()
		if refusal == nil && s.health.needsDurability.Load() {
			refusal = s.CheckDurable()
		}
		// A Redis that was away and came back with unsafe settings is news too.
		becameUnsafe := errors.Is(refusal, shelf.ErrUnsafe) && !errors.Is(reported, shelf.ErrUnsafe)
		if (refusal != nil && reported == nil) || becameUnsafe {
			s.log.Error("refusing messages for now", "error", refusal)
		} else if refusal == nil && reported != nil {
			s.log.Info("the shelf takes messages again")
		}
		reported = refusal
	}
}

// sleep waits for d, and reports whether the store is still open.
func (s *Store) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.closing.Done():
		return false
	}
}
