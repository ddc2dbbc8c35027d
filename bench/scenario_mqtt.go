//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

func init() {
	contenders := []contender{
		haproxyProxy.with("mode http", "mode tcp", "http-reuse always", "").contender("HAProxy, copying bytes").asBaseline(),
		oursMQTT("pass", "pass-through beside a flow", forwarding("other", flow.Hold)),
		oursMQTT("hold", "held with `batches: [1]`", forwarding(floodID, flow.Hold)),
		mosquittoBroker.contender("mosquitto itself, with no subscriber"),
	}
	contenders[len(contenders)-1].work = keeps
	registerPublishes("mqtt/256B", publishes{clients: 100, perWrite: 64}, contenders)
	registerPublishes("mqtt/256B-singly", publishes{clients: 100, perWrite: 1}, contenders)
}

func registerPublishes(name string, w publishes, contenders []contender) {
	r := race{name: name, workload: w, contenders: contenders, targets: map[string]float64{"pass": 0.9}}
	run := func(ctx context.Context, l *lab, s scenario) error {
		entries, err := compete(ctx, l, w, s.contenders)
		if err != nil {
			return err
		}
		r.publish(l, entries)
		held, ran := standingOf(entries, "hold")
		if broker, brokerRan := standingOf(entries, mosquitto.name); ran && brokerRan {
			least := min(100_000, 2*median(broker.rates))
			l.report.atLeast(name+": "+held.label+", publishes a second", "%.0f", least, median(held.rates))
		}
		return nil
	}
	register(scenario{name: name, contenders: contenders, run: run})
}

// oursMQTT is DeviceFlow with one flow. If that is floodID, it must deliver every publish, and otherwise take none.
func oursMQTT(name, label string, f flow.Flow) contender {
	start := func(ctx context.Context, l *lab, sink string) (instance, error) {
		p, err := l.startWith(ctx, beforeBroker(sink, f))
		if err != nil {
			return instance{}, err
		}
		e := instance{address: p.address, server: p.child}
		if f.ID == floodID {
			e.settle = func(ctx context.Context) (dispatcher.Counts, error) { return p.settle(ctx, relays) }
		}
		return e, nil
	}
	return contender{name: name, label: "DeviceFlow, " + label, needs: []*tool{deviceflow}, start: start}
}

// publishes is the workload of clients that publish at QoS 0 as fast as they can, to an mqttSink.
type publishes struct {
	clients int
	// perWrite is how many publishes a client gives to one system call.
	perWrite int
}

func (publishes) tools() []*tool { return nil }

func (w publishes) introduce(l *lab) {
	l.report.heading("MQTT publishes of %d bytes, %d in each write", smallBody, w.perWrite)
	l.report.paragraph("%d clients publish at QoS 0, to a sink that only counts bytes. The clock runs until it has them all.", w.clients)
}

func (w publishes) try(ctx context.Context, l *lab, c contender) (score, error) {
	sink, err := startMQTTSink(64 << 10)
	if err != nil {
		return score{}, err
	}
	defer sink.close()
	e, err := c.start(ctx, l, sink.address())
	if err != nil {
		return score{}, err
	}
	defer e.close()
	clients, err := signIn(e.address, "client", w.clients)
	if err != nil {
		return score{}, err
	}
	defer clients.close()

	before, beforeErr := e.cpu()
	began := time.Now()
	count, size, err := w.flood(clients, began.Add(time.Duration(l.seconds)*time.Second), c.work == keeps)
	if err == nil && c.work != keeps {
		err = e.server.await(ctx, func() error {
			if got := sink.bytes.Load(); got != size {
				return fmt.Errorf("the sink has %d of %d bytes", got, size)
			}
			return nil
		})
	}
	elapsed := time.Since(began)
	after, afterErr := e.cpu()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return score{}, err
	}
	if e.settle != nil {
		if counts, err := e.settle(ctx); err != nil || counts.Delivered != uint64(count) {
			return score{}, errors.Join(fmt.Errorf("%d were sent, and the flow stands at %+v", count, counts), err)
		}
	}
	return newScore(float64(count), elapsed, after-before), nil
}

// flood publishes until a time, and returns how many publishes and bytes that were. With ping, each client ends with a ping,
// whose answer shows that a broker has read all before it.
func (w publishes) flood(clients mqttClients, until time.Time, ping bool) (count, size int64, err error) {
	var writes atomic.Int64
	var sending errgroup.Group
	for i, conn := range clients {
		data := bytes.Repeat(publishPacket(i, floodID, smallBody), w.perWrite)
		sending.Go(func() error {
			// A large buffer would let the clients get many seconds ahead of a slow contender.
			if err := conn.(*net.TCPConn).SetWriteBuffer(128 << 10); err != nil {
				return err
			}
			for time.Now().Before(until) {
				if _, err := conn.Write(data); err != nil {
					return err
				}
				writes.Add(1)
			}
			if !ping {
				return nil
			}
			_, err := exchange(conn, packets.NewControlPacket(packets.Pingreq))
			return err
		})
	}
	err = sending.Wait()
	count = writes.Load() * int64(w.perWrite)
	return count, count * int64(len(publishPacket(0, floodID, smallBody))), err
}
