//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
)

var redisCLI = debian("redis-cli", "redis-tools")

// redisServer syncs every write, so that a 202 means what it does on the embedded shelf.
var redisServer = peer{debian("redis-server", "redis-server"), []string{"config"}, `
bind 127.0.0.1
port $PORT
save ""
appendonly yes
appendfsync always
`}

// withRedis returns a lab whose proxies keep their shelves in a new Redis, on the load's core.
// The caller closes the new lab's redis.
func (l *lab) withRedis(ctx context.Context) (_ *lab, err error) {
	shared := *l
	shared.redis, err = redisServer.start(ctx, l, l.loadCore, "")
	return &shared, err
}

func (c contender) onRedis() contender {
	start := c.start
	c.label = strings.Replace(c.label, ",", " on Redis,", 1)
	c.needs = append([]*tool{redisServer.tool}, c.needs...)
	c.start = func(ctx context.Context, l *lab, sink string) (instance, error) {
		l, err := l.withRedis(ctx)
		if err != nil {
			return instance{}, err
		}
		e, err := start(ctx, l, sink)
		if err != nil {
			l.redis.close()
			return instance{}, err
		}
		after := e.after
		e.after = func() {
			l.redis.close()
			if after != nil {
				after()
			}
		}
		return e, nil
	}
	return c
}

// onRedisWithBodies is onRedis with `bodies` in a folder.
func (c contender) onRedisWithBodies() contender {
	start := c.start
	c.start = func(ctx context.Context, l *lab, sink string) (instance, error) {
		withBodies := *l
		var err error
		if withBodies.bodies, err = l.folder(nil); err != nil {
			return instance{}, err
		}
		e, err := start(ctx, &withBodies, sink)
		e.after = func() { discard(withBodies.bodies) }
		return e, err
	}
	c = c.onRedis()
	c.label = strings.Replace(c.label, "on Redis", "on Redis with `bodies`", 1)
	return c
}

// bodiesTarget is the least speed of Redis with `bodies`, to that of a shelf in a folder.
const bodiesTarget = 0.7

// redisMemory returns the bytes that Redis has allocated.
func (l *lab) redisMemory(ctx context.Context) (float64, error) {
	host, port, _ := net.SplitHostPort(l.redis.address)
	info, err := l.pinned(ctx, l.loadCore, redisCLI, "-h", host, "-p", port, "info", "memory").Output()
	if err != nil {
		return 0, fmt.Errorf("redis-cli: %w", err)
	}
	_, rest, _ := strings.Cut(string(info), "used_memory:")
	number, _, _ := strings.Cut(rest, "\r")
	return strconv.ParseFloat(number, 64)
}
