//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/simdc/deviceflow/flow"
)

const busyFlows = 1000

// A spreading compares a contender that has one flow with the same contender over busyFlows.
type spreading struct {
	contender
	target float64 // the least ratio of the two rates
}

var spreadings = []spreading{
	{ours("accept", "`ack`, accepting only", keeps, shelving(floodID)), 0.75},
	{ours("ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)), 0.75},
	{ours("hold", "`hold` with `batches: [1]`", forwards, forwarding(floodID, flow.Hold)), 0.75},
	{ours("redis-accept", "`ack`, accepting only", keeps, shelving(floodID)).onRedis(), 0.5},
	{ours("redis-ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)).onRedis(), 0.5},
	{ours("redis-hold", "`hold` with `batches: [1]`", forwards, forwarding(floodID, flow.Hold)).onRedis(), 0.5},
}

var spreadPosts = posts{size: smallBody, with: "1,000 busy flows against one"}

func init() {
	s := scenario{name: "flows", needs: spreadPosts.tools(), run: spreadOverFlows}
	for _, each := range spreadings {
		s.contenders = append(s.contenders, each.contender)
	}
	register(s)
}

func spreadOverFlows(ctx context.Context, l *lab, s scenario) error {
	var contenders []contender
	for _, c := range s.contenders {
		contenders = append(contenders, c, c.overFlows(busyFlows))
	}
	entries, err := compete(ctx, l, spreadPosts, contenders)
	if err != nil {
		return err
	}

	rows := [][]string{{"Contender", "One flow", "1,000 flows", "Slowest to fastest", "Ratio", "CPU µs a request: one flow", "1,000 flows"}}
	for pair := range slices.Chunk(entries, 2) {
		one, many := pair[0], pair[1]
		ratio := median(many.rates) / median(one.rates)
		rows = append(rows, []string{
			one.label, whole(median(one.rates)), whole(median(many.rates)), many.spread(), fmt.Sprintf("%.2f×", ratio),
			fmt.Sprintf("%.1f", median(one.cpus)), fmt.Sprintf("%.1f", median(many.cpus)),
		})
		i := slices.IndexFunc(spreadings, func(s spreading) bool { return s.name == one.name })
		l.report.atLeast(one.label+": 1,000 busy flows, against one", "%.3f×", spreadings[i].target, ratio)
	}
	spreadPosts.introduce(l)
	l.report.table(rows)
	l.report.paragraph("Rates are requests a second. Each request goes to one of the flows at random.")
	return nil
}

// overFlows returns the contender with n copies of its flow, which share the load.
func (c contender) overFlows(n int) contender {
	c.name += fmt.Sprint("×", n)
	c.flows = n
	return c
}
