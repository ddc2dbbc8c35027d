package mqttrig

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	paho5 "github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"

	"github.com/simdc/deviceflow/internal/pki"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

// Options describe a client. The zero Options are a client of MQTT 3.1.1 with no id and no keep-alive.
type Options struct {
	// Version is 5 for MQTT 5.
	Version   int
	ID        string
	KeepAlive time.Duration
	// CA is the file of the authority to trust, for mqtts and wss.
	CA string
}

// A Message is a publish that a client has received.
type Message struct {
	Topic, Payload string
	QoS            byte
	At             time.Time
}

// A Client is one connection of one of Paho's two clients. It does not reconnect.
type Client struct {
	t testing.TB
	// Exactly one of v3 and v5 is set.
	v3 paho3.Client
	v5 *paho5.Client

	mu       sync.Mutex
	received []Message
}

// Connect connects to a URL that begins with mqtt, mqtts, ws or wss.
func Connect(t testing.TB, address string, o Options) *Client {
	t.Helper()
	c := &Client{t: t}
	socket, err := Dial(address, o.CA)
	if err != nil {
		t.Fatal(err)
	}
	if o.Version == 5 {
		err = c.connect5(socket, o)
	} else {
		err = c.connect3(socket, address, o)
	}
	if err != nil {
		_ = socket.Close()
		t.Fatalf("connect to %s: %v", address, err)
	}
	t.Cleanup(c.Disconnect)
	return c
}

// Dial opens the stream of bytes that a URL names. It trusts the authority in the file ca, if that is not empty.
func Dial(address, ca string) (net.Conn, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	authorities, _, err := pki.Load("ca", ca, "", "")
	if err != nil {
		return nil, err
	}
	secure := &tls.Config{RootCAs: authorities}
	switch u.Scheme {
	case "ws", "wss":
		return paho3.NewWebsocket(address, secure, expect.Patience, nil, nil)
	case "mqtts":
		return tls.Dial("tcp", u.Host, secure)
	default:
		return net.Dial("tcp", u.Host)
	}
}

func (c *Client) connect3(socket net.Conn, address string, o Options) error {
	settings := paho3.NewClientOptions().AddBroker(address).SetProtocolVersion(4).SetAutoReconnect(false)
	settings.SetClientID(o.ID).SetKeepAlive(o.KeepAlive)
	settings.SetCustomOpenConnectionFn(func(*url.URL, paho3.ClientOptions) (net.Conn, error) { return socket, nil })
	settings.SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) { c.receive(m.Topic(), m.Payload(), m.Qos()) })
	c.v3 = paho3.NewClient(settings)
	return await(c.v3.Connect())
}

func (c *Client) connect5(socket net.Conn, o Options) error {
	receive := func(r paho5.PublishReceived) (bool, error) {
		c.receive(r.Packet.Topic, r.Packet.Payload, r.Packet.QoS)
		return true, nil
	}
	// Paho would ping at once. An answer that meets a closed socket makes the client's system discard its unsent publishes.
	pinger := paho5.NewDefaultPinger()
	pinger.PacketSent()
	pinger.PacketReceived()
	c.v5 = paho5.NewClient(paho5.ClientConfig{
		Conn:              packets.NewThreadSafeConn(socket),
		OnPublishReceived: []func(paho5.PublishReceived) (bool, error){receive},
		PacketTimeout:     expect.Patience,
		PingHandler:       pinger,
	})
	_, err := c.v5.Connect(context.Background(), &paho5.Connect{ClientID: o.ID, CleanStart: true, KeepAlive: uint16(o.KeepAlive.Seconds())})
	return err
}

func await(token paho3.Token) error {
	if !token.WaitTimeout(expect.Patience) {
		return errors.New("the broker has not answered")
	}
	return token.Error()
}

func (c *Client) receive(topic string, payload []byte, qos byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, Message{Topic: topic, Payload: string(payload), QoS: qos, At: time.Now()})
}

// Subscribe subscribes to a filter at QoS 2.
func (c *Client) Subscribe(filter string) {
	c.t.Helper()
	var err error
	if c.v5 != nil {
		_, err = c.v5.Subscribe(context.Background(), &paho5.Subscribe{Subscriptions: []paho5.SubscribeOptions{{Topic: filter, QoS: 2}}})
	} else {
		err = await(c.v3.Subscribe(filter, 2, nil))
	}
	if err != nil {
		c.t.Fatalf("subscribe to %s: %v", filter, err)
	}
}

// Publish sends a message, and waits for all the acknowledgements of its QoS. It may be called from any goroutine.
func (c *Client) Publish(topic, payload string, qos byte) error {
	if c.v5 == nil {
		return await(c.v3.Publish(topic, qos, false, payload))
	}
	_, err := c.v5.Publish(context.Background(), &paho5.Publish{Topic: topic, Payload: []byte(payload), QoS: qos})
	return err
}

// Connected reports whether the connection is still open.
func (c *Client) Connected() bool {
	if c.v5 == nil {
		return c.v3.IsConnectionOpen()
	}
	select {
	case <-c.v5.Done():
		return false
	default:
		return true
	}
}

// Disconnect ends the connection cleanly, if it is still open.
func (c *Client) Disconnect() {
	switch {
	case !c.Connected():
	case c.v5 != nil:
		_ = c.v5.Disconnect(&paho5.Disconnect{}) // the other end may close first
	default:
		c.v3.Disconnect(uint(expect.Patience.Milliseconds()))
	}
}

// Received returns the messages that have come so far, in order.
func (c *Client) Received() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.received)
}

// Await waits until at least n messages have come, and returns all that have.
func (c *Client) Await(n int) []Message {
	c.t.Helper()
	expect.Until(c.t, "the subscriber has all its messages", func() bool { return len(c.Received()) >= n })
	return c.Received()
}

// Payloads returns the payloads of messages.
func Payloads(messages []Message) []string {
	payloads := make([]string, len(messages))
	for i, m := range messages {
		payloads[i] = m.Payload
	}
	return payloads
}
