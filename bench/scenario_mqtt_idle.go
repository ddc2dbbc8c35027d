//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/flow"
)

func init() { register(scenario{name: "mqtt/idle", needs: []*tool{deviceflow}, run: weighIdleClients}) }

func weighIdleClients(ctx context.Context, l *lab, _ scenario) error {
	n := sized(l.options, 8000, 100)
	sink, err := startMQTTSink(1 << 10)
	if err != nil {
		return err
	}
	defer sink.close()
	p, err := l.startWith(ctx, beforeBroker(sink.address(), forwarding(floodID, flow.Hold)))
	if err != nil {
		return err
	}
	defer p.close()

	before, beforeErr := p.memory()
	clients, err := p.holdPublishes(ctx, floodID, n, 1)
	defer clients.close()
	if err != nil {
		return err
	}
	_, settleErr := p.settle(ctx, relays)
	sleepErr := sleep(ctx, time.Second)
	after, afterErr := p.memory()
	if err := errors.Join(beforeErr, settleErr, sleepErr, afterErr); err != nil {
		return err
	}

	each := (after - before) / float64(n) / 1000
	l.report.heading("Idle MQTT connections")
	l.report.paragraph("Each client has signed in, and has had one publish held and delivered. The memory is what is resident.")
	l.report.table([][]string{
		{"Connections", "Memory before", "Memory with them", "Each"},
		{whole(n), megabytes(before), megabytes(after), fmt.Sprintf("%.1f KB", each)},
	})
	l.report.atMost(whole(n)+" idle MQTT connections: memory for each", "%.1f KB", 24, each)
	return nil
}
