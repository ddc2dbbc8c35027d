package http1

import (
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// offerUpgrade passes on the device's request for another protocol, less the extensions that would hide its messages.
func (c *connection) offerUpgrade(to *upstream.Request) {
	r := &c.request
	switch {
	case c.bridgesMQTT():
		r.Lines = websocket.WithoutExtensions(r.Lines)
	case r.HasMessages():
		r.Lines = websocket.LimitOffer(r.Lines)
	}
	to.Lines, to.Upgrade = r.Lines, r.Upgrade
}

func (c *connection) bridgesMQTT() bool { return c.server.BridgeMQTT != nil && c.request.OffersMQTT() }

// switchProtocols passes on a 101 answer. If the device's request for an upgrade was passed on, it then carries the new
// protocol both ways until it ends.
func (c *connection) switchProtocols(x *upstream.Exchange) {
	r := &c.request
	c.closeAfter = true
	compressed := false
	if r.HasMessages() {
		c.out, compressed = websocket.LimitAnswer(c.out)
	}
	if err := c.write(c.out.AddUpgrade(x.Answer.Upgrade).End()); err != nil {
		return
	}

	switch {
	case r.Shaped() || len(r.Upgrade) == 0 || !x.Uploaded():
	case c.bridgesMQTT() && websocket.NamesMQTT(x.Answer.Lines):
		c.server.BridgeMQTT(websocket.NewDevicePipe(c.wire), websocket.NewServerPipe(x.Conn()), r.Origin())
	case r.HasMessages():
		o := websocket.Options{Pump: c.relay.Pump, Origin: r.Origin(), Link: r.Link(), MaxMessage: c.relay.MaxBody, Compressed: compressed}
		o.Warn = r.WarnOfStream
		websocket.Relay(c.wire, x.Conn(), o)
	default:
		wire.Tunnel(c.wire, x.Conn(), r.PassedBytes(), r.Link())
	}
}
