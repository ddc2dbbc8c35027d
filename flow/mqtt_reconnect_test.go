package flow_test

import (
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strconv"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// Paho keeps its session, and sends again what is unacknowledged. Its connections are cut at any point of an exchange.
func TestQoS2IsNeverRepeatedWhileConnectionsKeepBreaking(t *testing.T) {
	t.Parallel()
	program.Slow(t)
	const messages = 150
	s := startMQTT(t, updates("strategy: {delay: {uniform: {min: 0s, max: 4ms}}, dropout: 0.2}"))
	random := rand.New(rand.NewPCG(1, 2))
	options := paho.NewClientOptions().AddBroker(s.url).SetClientID("a").SetCleanSession(false).SetProtocolVersion(4)
	options.SetMaxReconnectInterval(time.Millisecond).SetConnectRetry(true).SetConnectRetryInterval(time.Millisecond)
	options.SetCustomOpenConnectionFn(func(address *url.URL, _ paho.ClientOptions) (net.Conn, error) {
		conn, err := net.Dial("tcp", address.Host)
		return &breakingConn{Conn: conn, writesLeft: 4 + random.IntN(20)}, err
	})
	client := paho.NewClient(options)
	client.Connect().Wait()
	defer client.Disconnect(0)

	for i := range messages {
		client.Publish(updateTopic, 2, false, strconv.Itoa(i))
		s.AwaitStatus("f", "the message has its fate", func(s flow.Status) bool { return s.Delivered+s.Dropped > uint64(i) })
	}
	status := s.AwaitSettled("f")
	got := mqttrig.Payloads(s.subscriber.Await(int(status.Delivered)))
	slices.Sort(got)
	if distinct := len(slices.Compact(slices.Clone(got))); distinct != len(got) || len(got) != int(status.Delivered) {
		t.Errorf("the subscriber got %d messages, of which %d differ; the counts are %+v", len(got), distinct, status.Counts)
	}
	equal(t, "the messages with a fate", status.Delivered+status.Dropped, messages)
}

// A breakingConn stops sending after some writes.
type breakingConn struct {
	net.Conn
	writesLeft int
}

func (c *breakingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.writesLeft--
	if c.writesLeft == 0 {
		_ = c.Conn.(*net.TCPConn).CloseWrite()
	}
	return n, err
}
