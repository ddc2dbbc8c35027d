package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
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
	short   atomic.Pointer[error]     // too few of Redis's own replicas are connected
	refused atomic.Pointer[time.Time] // when Redis was last full
}

// Check implements [shelf.Store].
func (s *Store) Check() error {
	if err := cmp.Or(s.health.away.Load(), s.health.short.Load()); err != nil {
		return *err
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
	var short atomic.Pointer[error]
	refusal, err := s.probe(ctx)
	if _, clustered := s.client.(*redis.ClusterClient); err == nil && (clustered || s.options.waitReplicas > 0) {
		err = s.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			text, err := node.Info(ctx, "replication").Result()
			if online := strings.Count(text, "state=online"); online < s.options.waitReplicas {
				short.Store(new(fmt.Errorf("%d of Redis's replicas are connected, and wait_replicas is %d", online, s.options.waitReplicas)))
			}
			return err
		})
	}
	s.health.short.Store(short.Load())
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

func (s *Store) eachMaster(ctx context.Context, do func(context.Context, *redis.Client) error) error {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, do)
	}
	return do(ctx, s.client.(*redis.Client))
}

func (s *Store) watch() {
	var reported error
	for tick := time.Tick(probeGap); ; {
		select {
		case <-tick:
		case <-s.closing.Done():
		}
		err := s.review(s.closing)
		if s.closing.Err() != nil {
			return
		}
		if cluster, ok := s.client.(*redis.ClusterClient); ok && err != nil {
			cluster.ReloadState(s.closing) // a replica may have taken the silent master's place
		}
		trouble := s.Check()
		if trouble != nil && reported == nil {
			s.log.Error("refusing messages for now", "error", trouble)
		} else if trouble == nil && reported != nil {
			s.log.Info("the shelf takes messages again")
		}
		reported = trouble
	}
}

// safeSettings are what a Redis needs for an acknowledged message to outlast a crash.
var safeSettings = map[string]string{
	"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no", "maxmemory-policy": "noeviction",
}

// Audit asks every master whether it can lose acknowledged messages. It returns the settings to
// change, as lines of redis.conf, and those that Redis would not tell.
func (s *Store) Audit(ctx context.Context) (wrong, unknown []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var mu sync.Mutex
	audit := func(ctx context.Context, node *redis.Client) error {
		settings, err := readSettings(ctx, node)
		mu.Lock()
		defer mu.Unlock()
		for name, safe := range safeSettings {
			if value, told := settings[name]; !told {
				unknown = append(unknown, name+" "+safe)
			} else if value != safe {
				wrong = append(wrong, name+" "+safe)
			}
		}
		return err
	}
	err = s.eachMaster(ctx, audit)
	return slices.Compact(slices.Sorted(slices.Values(wrong))), slices.Compact(slices.Sorted(slices.Values(unknown))), err
}

// readSettings uses INFO too, because managed services often forbid CONFIG.
func readSettings(ctx context.Context, node *redis.Client) (map[string]string, error) {
	settings := map[string]string{}
	info, err := node.InfoMap(ctx).Result()
	if on, told := info["Persistence"]["aof_enabled"]; told {
		settings["appendonly"] = map[string]string{"0": "no", "1": "yes"}[on]
	}
	if policy, told := info["Memory"]["maxmemory_policy"]; told {
		settings["maxmemory-policy"] = policy
	}
	for name := range safeSettings {
		if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
			return nil, err
		}
		var told map[string]string
		told, err = node.ConfigGet(ctx, name).Result()
		maps.Copy(settings, told)
	}
	return settings, nil
}
