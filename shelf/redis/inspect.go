package redis

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// An inspection is what Redis's masters said of their settings and replicas. It is never changed once it is made.
type inspection struct {
	began time.Time
	// masters has each master under its address.
	masters map[string]master
}

// A master is what an inspection found on one server.
type master struct {
	settings    settings
	replication replication
}

// An inspector keeps the latest inspection. Every probe makes one, and so does a durable write that
// follows a new connection, because that may lead to a restarted or promoted server.
type inspector struct {
	latest atomic.Pointer[inspection]
	// connected is when the newest connection was made.
	connected atomic.Pointer[time.Time]
	// busy holds a value during an inspection. Unlike a mutex, it can be waited for with a time-out.
	busy chan struct{}
}

func (i *inspector) init() {
	i.latest.Store(&inspection{})
	i.connected.Store(&time.Time{})
	i.busy = make(chan struct{}, 1)
}

// onConnect is called by go-redis before it sends the first command on a connection.
func (s *Store) onConnect(context.Context, *redis.Conn) error {
	s.inspector.connected.Store(new(time.Now()))
	return nil
}

func (s *Store) lastConnected() time.Time { return *s.inspector.connected.Load() }

// inspectionSince returns an inspection that began after the given time. It asks Redis only if the latest is older.
func (s *Store) inspectionSince(ctx context.Context, since time.Time) (*inspection, error) {
	if latest := s.inspector.latest.Load(); latest.began.After(since) {
		return latest, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case s.inspector.busy <- struct{}{}:
		defer func() { <-s.inspector.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	latest := s.inspector.latest.Load()
	if latest.began.After(since) { // Another caller has just made it.
		return latest, nil
	}
	next, err := s.inspect(ctx, latest)
	if err != nil {
		return nil, err
	}
	s.inspector.latest.Store(next)
	return next, nil
}

// inspect asks every master for its settings and replicas. The argument last is the inspection before this one.
func (s *Store) inspect(ctx context.Context, last *inspection) (*inspection, error) {
	next := &inspection{began: time.Now(), masters: map[string]master{}}
	reconnected := !last.began.After(s.lastConnected())
	var mu sync.Mutex
	err := s.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		address := node.Options().Addr
		before := last.masters[address]
		info, err := readInfo(ctx, node)
		if err != nil {
			return err
		}
		// Asking a server that forbids CONFIG at every probe would flood its log of denied commands.
		var config map[string]string
		if reconnected || !before.settings.configForbidden {
			config, err = readConfig(ctx, node)
			if err != nil {
				return err
			}
		}
		found := master{
			settings:    s.options.auditSettings(info, config),
			replication: s.planReplication(ctx, info, before.replication),
		}
		mu.Lock()
		defer mu.Unlock()
		next.masters[address] = found
		return nil
	})
	return next, err
}

// serverInfo is the answer to INFO, by section and field. It is nil if the server forbids INFO.
type serverInfo map[string]map[string]string

func readInfo(ctx context.Context, node *redis.Client) (serverInfo, error) {
	info, err := node.InfoMap(ctx).Result()
	if isForbidden(err) {
		return nil, nil
	}
	return info, err
}

// readConfig returns the two settings that INFO does not show, or nil if the server forbids CONFIG.
func readConfig(ctx context.Context, node *redis.Client) (map[string]string, error) {
	config, err := node.ConfigGet(ctx, "*appendfsync*").Result() // Redis 6.2 takes one pattern only.
	if isForbidden(err) {
		return nil, nil
	}
	return config, err
}

// isForbidden reports whether Redis denied a command, by an ACL or because it is disabled.
// Passing states, such as LOADING and BUSY, have other prefixes.
func isForbidden(err error) bool {
	reply, isReply := errors.AsType[redis.Error](err)
	if !isReply || redis.IsMaxClientsError(err) {
		return false
	}
	return strings.HasPrefix(reply.Error(), "NOPERM") || strings.HasPrefix(reply.Error(), "ERR")
}
