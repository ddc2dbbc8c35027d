package mqtt

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/gobwas/ws"
	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// subprotocols are the names by which a WebSocket's handshake asks for MQTT.
var subprotocols = []string{"mqtt", "mqttv3.1"}

// upgradeOf returns the head with which a connection begins, if it asks for MQTT in a WebSocket. It consumes nothing.
func upgradeOf(conn *relay.Conn) []byte {
	if string(conn.Peek(len("GET "))) != "GET " {
		return nil
	}
	head := conn.PeekHead()
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	if err != nil {
		return nil
	}
	offered := request.Header.Values("Sec-WebSocket-Protocol")
	if !slices.ContainsFunc(subprotocols, func(name string) bool { return httpguts.HeaderValuesContainsToken(offered, name) }) {
		return nil
	}
	return head
}

// serveWebSocket relays between a device that speaks WebSocket and a broker that does not.
func (s *Server) serveWebSocket(conn *relay.Conn) {
	head := upgradeOf(conn)
	upgrader := ws.Upgrader{Protocol: func(name []byte) bool { return slices.Contains(subprotocols, string(name)) }}
	handshake := struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(head), conn}
	if _, err := upgrader.Upgrade(handshake); err != nil {
		s.warnOfDevice("", err)
		return
	}
	conn.Discard(len(head))
	device := websocket.NewDevicePipe(conn.Conn)
	defer device.Close()
	s.newConnection(device, pump.Origin{Carrier: match.MQTT}).run(s.dial)
}
