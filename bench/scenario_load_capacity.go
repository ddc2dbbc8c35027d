//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

func init() {
	register(scenario{name: "load/capacity", needs: []*tool{deviceflow, nginx}, run: findCapacities})
}

// limitedNginx answers $RATE requests a second, and keeps the others waiting.
var limitedNginx = nginxWith(`
	limit_req_zone $server_port zone=all:1m rate=$RATEr/s;
	server {
		listen $LISTEN backlog=4096;
		limit_req zone=all burst=1000000;
		limit_req_log_level info;
		location / { empty_gif; }
	}
`).with("worker_connections 8192", "worker_connections 32768")

func findCapacities(ctx context.Context, l *lab, _ scenario) error {
	rows := [][]string{{"Capacity", "`--find`", "Its trials", "Its seconds", "`--rate max`"}}
	var findError, maxError, longest float64
	for _, capacity := range sized(l.options, []float64{10, 100, 1000, 10_000}, []float64{100}) {
		found, flatOut, err := l.measureCapacity(ctx, capacity)
		if err != nil {
			return fmt.Errorf("a capacity of %g: %w", capacity, err)
		}
		rows = append(rows, []string{
			whole(capacity), fmt.Sprintf("%g", found.FoundRate), whole(len(found.Trials)), whole(found.took),
			fmt.Sprintf("%.1f", flatOut.Rate),
		})
		findError = max(findError, 100*math.Abs(found.FoundRate/capacity-1))
		maxError = max(maxError, 100*math.Abs(flatOut.Rate/capacity-1))
		longest = max(longest, found.took)
	}
	l.report.heading("Finding a service's capacity")
	l.report.paragraph("nginx's `limit_req` answers so many requests a second, and queues the rest. " +
		"The search's condition is `p99_ms < 10s`, so it must notice the queue by itself. Each figure is from one run.")
	l.report.table(rows)
	l.report.atMost("`load --find`: largest error against a known capacity", "%.1f%%", 10, findError)
	l.report.atMost("`load --find`: longest search", "%.0f s", 75, longest)
	l.report.atMost("`load --rate max`: largest error against a known capacity", "%.1f%%", 10, maxError)
	return nil
}

// capacityFigures are the part of a load test's summary that tells a capacity.
type capacityFigures struct {
	Rate      float64
	FoundRate float64 `json:"found_rate"`
	Trials    []struct{}
	took      float64 // seconds
}

func (l *lab) measureCapacity(ctx context.Context, capacity float64) (found, flatOut capacityFigures, err error) {
	service, err := limitedNginx.with("$RATE", strconv.Itoa(int(capacity))).start(ctx, l, l.loadCore, "")
	if err != nil {
		return found, flatOut, err
	}
	defer service.close()
	run := func(figures *capacityFigures, flags ...string) error {
		args := append([]string{"load", "http://" + service.address + "/", "--json"}, flags...)
		out, used, err := runToEnd(l.pinned(ctx, l.proxyCore, deviceflow, args...))
		if err != nil {
			return err
		}
		figures.took = used.seconds
		return json.Unmarshal(out, figures)
	}
	if err := run(&flatOut, "--rate", "max", "--over", fmt.Sprint(l.seconds, "s")); err != nil {
		return found, flatOut, err
	}
	// A length of zero lets the search choose each trial's.
	err = run(&found, "--find", "p99_ms < 10s", "--over", sized(l.options, "0s", "300ms"))
	return found, flatOut, err
}
