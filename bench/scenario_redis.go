//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/flow"
)

func init() {
	register(
		scenario{name: "redis/curves", needs: []*tool{deviceflow, redisServer.tool}, run: playOnReplicas},
		scenario{name: "redis/memory", needs: []*tool{deviceflow, redisServer.tool, redisCLI, wrk, nginx}, run: measureRedisMemory},
	)
}

func playOnReplicas(ctx context.Context, l *lab, _ scenario) error {
	l, err := l.withRedis(ctx)
	if err != nil {
		return err
	}
	defer l.redis.close()
	l.replicas = 1
	worst, err := l.playSix(ctx, "The six curves through two replicas", "two replicas that share the proxy's core and one Redis")
	if err != nil {
		return err
	}
	l.report.atMost("Two replicas, worst of six curves: cumulative error", "%.1f", 20, worst.drift)
	l.report.atMost("Two replicas, worst of six curves: lateness p99", "%.2f ms", 5, worst.p99)
	return nil
}

func measureRedisMemory(ctx context.Context, l *lab, _ scenario) error {
	l, err := l.withRedis(ctx)
	if err != nil {
		return err
	}
	defer l.redis.close()
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	p, err := l.startProxy(ctx, s.address, shelving(floodID))
	if err != nil {
		return err
	}
	defer p.close()

	empty, emptyErr := l.redisMemory(ctx)
	counts, fillErr := l.fill(ctx, p, sized[uint64](l.options, 1_000_000, 10_000))
	full, fullErr := l.redisMemory(ctx)
	var status flow.Status
	statusErr := p.api.Call(ctx, "GET", "/v1/flows/"+floodID, nil, &status)
	closeErr := p.closeRound(ctx, shelving(floodID))
	if err := errors.Join(emptyErr, fillErr, fullErr, statusErr, closeErr); err != nil {
		return err
	}
	_, drainErr := p.awaitCounts(ctx, floodID, drained)
	sleepErr := sleep(ctx, sized(l.options, 5*time.Second, time.Second)) // Redis shrinks its clients' buffers when they rest
	after, afterErr := l.redisMemory(ctx)
	if err := errors.Join(drainErr, sleepErr, afterErr); err != nil {
		return err
	}

	n := float64(counts.Shelved)
	request, each := float64(status.ShelvedBytes)/n, (full-empty)/n
	l.report.heading("Memory in Redis")
	l.report.paragraph("Redis's `used_memory`. A request is its head and its %d-byte body.", smallBody)
	l.report.table([][]string{
		{"Messages", "Bytes a request", "Bytes in Redis for each", "Before", "Shelved", "After delivery"},
		{
			whole(counts.Shelved), fmt.Sprintf("%.0f", request), fmt.Sprintf("%.0f", each),
			megabytes(empty), megabytes(full), megabytes(after),
		},
	})
	l.report.atMost("Redis memory for each message, to the request's size", "%.2f×", 1.5, each/request)
	l.report.atMost("Redis memory left after delivery, of what was shelved", "%.1f%%", 2, 100*(after-empty)/(full-empty))
	return nil
}
