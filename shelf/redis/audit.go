package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// safeSettings are what a Redis needs for an acknowledged message to outlast a crash.
//
// WAITAOF does not make appendfsync everysec safe. Valkey, and some versions of Redis, answer it before
// they have synced. The others wait for the next second's sync, which allows a flow one write a second.
var safeSettings = map[string]string{
	"appendonly":                "yes",
	"appendfsync":               "always",
	"no-appendfsync-on-rewrite": "no",
	"maxmemory-policy":          "noeviction",
}

// settings is the result of auditing one master.
type settings struct {
	// unsafe wraps shelf.ErrUnsafe. It is nil if the master is safe, or if the user accepts the loss.
	unsafe error
	// unknown has the lines of redis.conf that could not be checked.
	unknown []string
	// configForbidden says that the master does not answer CONFIG GET.
	configForbidden bool
}

// auditSettings compares a master's settings with the safe ones. It takes what it can from INFO,
// because managed services often forbid CONFIG.
func (o *Options) auditSettings(info serverInfo, config map[string]string) settings {
	result := settings{configForbidden: config == nil}
	if o.AcceptLoss {
		return result
	}
	if info == nil {
		result.unsafe = o.unsafeError("Allow it the command INFO, which shows its settings and replicas")
		return result
	}
	actual := map[string]string{"maxmemory-policy": info["Memory"]["maxmemory_policy"]}
	switch info["Persistence"]["aof_enabled"] {
	case "0":
		actual["appendonly"] = "no"
	case "1":
		actual["appendonly"] = "yes"
	}
	maps.Copy(actual, config)
	var wrong []string
	for _, name := range slices.Sorted(maps.Keys(safeSettings)) {
		line := name + " " + safeSettings[name]
		if actual[name] == "" {
			result.unknown = append(result.unknown, line)
		} else if actual[name] != safeSettings[name] {
			wrong = append(wrong, line)
		}
	}
	if len(wrong) > 0 {
		result.unsafe = o.unsafeError("Set `" + strings.Join(wrong, "`, `") + "` in redis.conf")
	}
	return result
}

func (o *Options) unsafeError(remedy string) error {
	return fmt.Errorf("%v %w, so it is refused for `reply: ack`. %s, "+
		"or add accept_loss=true to the query of the shelf's URL", o, shelf.ErrUnsafe, remedy)
}

// Audit asks every master for its settings now. Its error wraps [shelf.ErrUnsafe] if a master can lose
// acknowledged messages. It logs a warning of the settings that Redis would not tell.
func (s *Store) Audit(ctx context.Context) error {
	found, err := s.inspectionSince(ctx, time.Now())
	if err != nil {
		return fmt.Errorf("ask %v for its settings: %w", s.options, err)
	}
	var unknown []string
	for _, m := range found.masters {
		if m.settings.unsafe != nil {
			return m.settings.unsafe
		}
		unknown = append(unknown, m.settings.unknown...)
	}
	s.health.needsDurability.Store(true)
	if len(unknown) > 0 {
		slices.Sort(unknown)
		s.log.Warn("Redis will not say whether it keeps acknowledged messages safe; check that it has these settings",
			"settings", strings.Join(slices.Compact(unknown), ", "))
	}
	return nil
}
