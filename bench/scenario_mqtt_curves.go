//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"path"
	"runtime"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

func init() {
	register(scenario{name: "mqtt/curves", needs: []*tool{deviceflow, mosquitto}, run: playCurvesOverMQTT})
}

func playCurvesOverMQTT(ctx context.Context, l *lab, _ scenario) error {
	const each = 10
	clients, over := sized(l.options, 1000, 50), window(l.options)
	broker, err := mosquittoBroker.start(ctx, l, l.loadCore, "")
	if err != nil {
		return err
	}
	defer broker.close()
	flows := make([]flow.Flow, len(paperCurves))
	for i := range flows {
		flows[i] = takingPublishes(shelving(fmt.Sprint("curve-", i)))
	}
	p, err := l.startWith(ctx, beforeBroker(broker.address, flows...))
	if err != nil {
		return err
	}
	defer p.close()

	// Each curve has its own clients, since a client's publishes keep their order from one flow to another.
	for _, f := range flows {
		fleet, err := p.holdPublishes(ctx, f.ID, clients, each)
		defer fleet.close()
		if err != nil {
			return err
		}
	}
	arrivals, err := p.playToSubscriber(ctx, broker.address, flows, clients*each, over)
	if err != nil {
		return err
	}

	var results []fidelity
	var worst float64
	for i, c := range paperCurves {
		results = append(results, compare(c, over, arrivals[flows[i].ID]))
		worst = max(worst, results[i].drift)
	}
	l.report.heading("The six curves over MQTT")
	l.report.paragraph("For each curve, %s clients publish %d messages each, which leave in %.0f s. "+
		"All six run at once, and a subscriber at mosquitto notes the times.", whole(clients), each, over.Seconds())
	l.report.fidelities(paperCurves, results)
	l.report.atMost("Worst of six curves over MQTT: cumulative error", "%.1f", 10, worst)
	return nil
}

// holdPublishes connects n clients that each publish some messages to a flow, and waits until the flow has them all.
func (p *proxy) holdPublishes(ctx context.Context, id string, n, each int) (mqttClients, error) {
	clients, err := signIn(p.address, id+"-", n)
	if err != nil {
		return nil, err
	}
	for i, conn := range clients {
		if _, err := conn.Write(bytes.Repeat(publishPacket(i, id, smallBody), each)); err != nil {
			return clients, err
		}
	}
	_, err = p.awaitCounts(ctx, id, func(c dispatcher.Counts) bool { return c.Received == uint64(n*each) })
	return clients, err
}

// playToSubscriber releases the n messages of each flow along its curve. It returns when they arrived, by the flows' ids.
func (p *proxy) playToSubscriber(
	ctx context.Context, broker string, flows []flow.Flow, n int, over time.Duration,
) (map[string][]time.Duration, error) {
	subscriber, err := subscribe(broker, "fleet/#")
	if err != nil {
		return nil, err
	}
	defer subscriber.Close()
	defer context.AfterFunc(ctx, func() { _ = subscriber.Close() })()

	runtime.GC()
	zero := time.Now().Add(leadTime)
	for i, f := range flows {
		f.Strategy = paperCurves[i].spec(strategy.On(zero), over)
		if err := p.closeRound(ctx, f); err != nil {
			return nil, err
		}
	}
	if err := subscriber.SetReadDeadline(zero.Add(2 * over)); err != nil {
		return nil, err
	}
	arrivals := map[string][]time.Duration{}
	in := bufio.NewReader(subscriber)
	for got := range n * len(flows) {
		packet, err := packets.ReadPacket(in)
		if err != nil {
			return nil, fmt.Errorf("after %d messages: %w", got, err)
		}
		id := path.Base(packet.(*packets.PublishPacket).TopicName)
		arrivals[id] = append(arrivals[id], time.Since(zero))
	}
	return arrivals, nil
}

// subscribe returns a connection that gets the publishes which fit a filter, at QoS 0.
func subscribe(broker, filter string) (net.Conn, error) {
	clients, err := signIn(broker, "subscriber", 1)
	if err != nil {
		return nil, err
	}
	p := packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
	p.MessageID, p.Topics, p.Qoss = 1, []string{filter}, []byte{0}
	if _, err := exchange(clients[0], p); err != nil {
		clients.close()
		return nil, err
	}
	return clients[0], nil
}
