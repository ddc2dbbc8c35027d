//go:build linux

package soak

import (
	"fmt"
	"sync/atomic"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
)

// A broker is a mosquitto that never fails, with a subscriber that writes what it gets in the ledger.
type broker struct {
	*mqttrig.Broker
	t          *testing.T
	subscriber paho.Client
	flushed    atomic.Bool
}

const flushTopic = "flush"

func startBroker(t *testing.T, ledger *ledger) *broker {
	// A killed proxy leaves exchanges unfinished, which would use up the default of 20 in a long run.
	b := &broker{Broker: mqttrig.Start(t, "max_inflight_messages 1000"), t: t}
	options := paho.NewClientOptions().AddBroker(b.URL()).SetAutoReconnect(false).SetKeepAlive(0)
	b.subscriber = paho.NewClient(options)
	b.await(b.subscriber.Connect())
	t.Cleanup(func() { b.subscriber.Disconnect(0) })
	b.await(b.subscriber.Subscribe("#", 2, func(_ paho.Client, m paho.Message) {
		if m.Topic() == flushTopic {
			b.flushed.Store(true)
		} else {
			ledger.published(m.Topic(), string(m.Payload()))
		}
	}))
	return b
}

func (b *broker) await(token paho.Token) {
	if !token.WaitTimeout(rig.Patience) || token.Error() != nil {
		b.t.Fatalf("the broker has not answered its subscriber (error: %v)", token.Error())
	}
}

// keys returns the keys of a flow that lead it to the broker.
func (b *broker) keys(secure bool) string {
	if secure {
		return fmt.Sprintf("upstream: 'mqtts://%s', upstream_tls: {ca: %q}", b.SecureAddress, b.Certs.CA)
	}
	return fmt.Sprintf("upstream: %q", b.URL())
}

// flush waits until the ledger has all that the broker has taken.
func (b *broker) flush() {
	b.await(b.subscriber.Publish(flushTopic, 2, false, ""))
	rig.Until(b.t, "the subscriber has all its messages", b.flushed.Load)
}
