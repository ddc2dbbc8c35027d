// Package mqttrig starts a real mosquitto for a test, on loopback, and connects Eclipse Paho's clients to it or to a proxy.
// Everything ends with its test.
package mqttrig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// A Broker is one mosquitto.
type Broker struct {
	*program.Process
	// Address, SecureAddress and WebSocketAddress are the host and port of its plain, TLS and WebSocket listeners.
	Address, SecureAddress, WebSocketAddress string
	// Certs has the certificate of the TLS listener, and its authority.
	Certs certs.Files

	t testing.TB
}

// settings lets anyone in, and never discards a message for a subscriber that is slow. Started by root, mosquitto would
// otherwise become a user who cannot read the test's files.
const settings = `user root
allow_anonymous true
max_queued_messages 0
set_tcp_nodelay true
%s
listener %s 127.0.0.1
listener %s 127.0.0.1
certfile %s
keyfile %s
listener %s 127.0.0.1
protocol websockets
socket_domain ipv4
`

// Start starts a broker, with some more lines of mosquitto.conf, and waits until it listens.
func Start(t testing.TB, lines ...string) *Broker {
	t.Helper()
	path := program.Need(t, "mosquitto")
	plain, secure, webSocket := program.FreePort(t), program.FreePort(t), program.FreePort(t)
	const host = "127.0.0.1:"
	b := &Broker{Address: host + plain, SecureAddress: host + secure, WebSocketAddress: host + webSocket, Certs: certs.New(t), t: t}

	file := filepath.Join(t.TempDir(), "mosquitto.conf")
	text := fmt.Appendf(nil, settings, strings.Join(lines, "\n"), plain, secure, b.Certs.Cert, b.Certs.Key, webSocket)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	b.Process = program.Start(t, exec.Command(path, "-c", file))
	expect.Eventually(t, func() error {
		conn, err := net.Dial("tcp", b.WebSocketAddress) // this listener is opened last
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return b
}

// URL is the address of the plain listener, as an upstream.
func (b *Broker) URL() string { return "mqtt://" + b.Address }

// Subscribe returns a client of MQTT 5 that is connected straight to the broker, and has subscribed to a filter at QoS 2.
func (b *Broker) Subscribe(filter string) *Client {
	b.t.Helper()
	c := Connect(b.t, b.URL(), Options{Version: 5})
	c.Subscribe(filter)
	return c
}
