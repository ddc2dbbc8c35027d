package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	probeGap     = 250 * time.Millisecond
	probeTimeout = 1500 * time.Millisecond
	// fullFor keeps the store unready after a refusal, since a nearly full Redis takes a probe but
	// not a batch.
	fullFor = 2 * time.Second
)

var errFull = errors.New("redis is full: it has reached its maxmemory")

func isFull(message string) bool { return strings.Contains(message, "OOM command not allowed") }

type health struct {
	away    atomic.Pointer[error]     // the last probe's failure; calls then fail without trying
	refused atomic.Pointer[time.Time] // when Redis was last full
	// needsDurability is set by the first audit or durable write. Until then the log does not complain
	// of settings and replicas, which held requests do not need.
	needsDurability atomic.Bool
}

// Check implements [shelf.Store].
func (s *Store) Check() error {
	if err := s.reachable(); err != nil {
		return err
	}
	if at := s.health.refused.Load(); at != nil && time.Since(*at) < fullFor {
		return errFull
	}
	return nil
}

// A guard bounds every call with all its retries, and lets only probes try a Redis that is away.
type guard struct{ store *Store }

type probing struct{}

func (guard) DialHook(next redis.DialHook) redis.DialHook { return next }

func (g guard) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return guarded(g.store, next) }

func (g guard) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return guarded(g.store, next)
}

func guarded[C any](s *Store, next func(context.Context, C) error) func(context.Context, C) error {
	return func(ctx context.Context, commands C) error {
		if err := s.reachable(); err != nil && ctx.Value(probing{}) == nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return next(ctx, commands)
	}
}

func (s *Store) reachable() error {
	if err := s.health.away.Load(); err != nil {
		return *err
	}
	return nil
}

// Now estimates Redis's time, so that the clocks of the machines that share it need not agree.
func (s *Store) Now() time.Time { return time.Unix(0, s.offset.Load()+int64(time.Since(s.opened))) }

// probe sets the clock, and returns why Redis would refuse a message, if it would.
func (s *Store) probe(ctx context.Context) (refusal string, err error) {
	asked := time.Since(s.opened)
	reply, err := s.run(ctx, storeScript, []string{s.key("probe")}, "probe").Slice()
	answered := time.Since(s.opened)
	if err != nil {
		return "", err
	}
	// Redis read its clock between the two. The estimate moves only as far as that proves it wrong,
	// so the quickest exchanges decide, and slow ones do no harm.
	micros, _ := reply[0].(int64)
	redisTime := micros * 1000
	s.offset.Store(min(max(s.offset.Load(), redisTime-int64(answered)), redisTime-int64(asked)))
	refusal, _ = reply[1].(string)
	return refusal, nil
}

// review brings the store's health up to date, and returns an error if Redis cannot be reached.
func (s *Store) review(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, probing{}, true), probeTimeout)
	defer cancel()
	refusal, err := s.probe(ctx)
	if err == nil {
		_, err = s.inspectionSince(ctx, time.Now())
	}
	switch {
	case err != nil:
		s.health.away.Store(new(fmt.Errorf("%v is away: %w", s.options, err)))
	case refusal != "" && !isFull(refusal):
		s.health.away.Store(new(fmt.Errorf("%v takes no writes: %s", s.options, refusal)))
	default:
		if refusal != "" {
			s.health.refused.Store(new(time.Now()))
		}
		if s.health.away.Swap(nil) != nil {
			s.signalAll()
		}
	}
	return err
}

// watch reviews the store's health until it closes, and logs when it starts and stops refusing messages.
func (s *Store) watch() {
	var reported error
	for s.pause(probeGap) {
		err := s.review(s.closing)
		if s.closing.Err() != nil {
			return
		}
		if err != nil {
			s.reloadCluster(s.closing) // A replica may have taken the silent master's place.
		}
		trouble := s.Check()
		if trouble == nil && s.health.needsDurability.Load() {
			trouble = s.CheckDurable()
		}
		// A Redis that was away and came back with unsafe settings is news too.
		becameUnsafe := errors.Is(trouble, ErrUnsafe) && !errors.Is(reported, ErrUnsafe)
		if trouble != nil && reported == nil || becameUnsafe {
			s.log.Error("refusing messages for now", "error", trouble)
		} else if trouble == nil && reported != nil {
			s.log.Info("the shelf takes messages again")
		}
		reported = trouble
	}
}

// pause waits for d, and reports whether the store is still open.
func (s *Store) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.closing.Done():
		return false
	}
}
