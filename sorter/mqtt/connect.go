package mqtt

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/sorter/match"
)

// maxConnect bounds a CONNECT, which anyone may send. Its five strings have at most 64 KiB each.
const maxConnect = 1 << 20

// A connect is what the proxy keeps of a CONNECT packet.
type connect struct {
	client
	version   byte
	keepAlive time.Duration
	// cleanStart discards the client's session, and persistent keeps the new one beyond the connection.
	cleanStart, persistent bool
	// maxPacket is the size in bytes of the largest packet that the device takes, or zero for any.
	maxPacket uint32
	// credentials is a digest of the password and the properties, which have any other proof of identity.
	credentials [sha256.Size]byte
}

// A client is who signs in. One with no id is new at each connection.
type client struct{ id, user string }

// readConnect reads a device's first packet. With an error it still returns the version, if it got that far.
func readConnect(packet []byte) (c connect, err error) {
	const (
		reserved, cleanStart, hasWill, hasPassword, hasUser = 0x01, 0x02, 0x04, 0x40, 0x80
		// bridgeFlag is added to the version by a broker that connects as a client.
		bridgeFlag = 0x80
	)
	body := bodyOf(packet)
	protocol := string(body.text())
	if packet[0] != typeConnect.firstByte() || protocol != "MQTT" && protocol != "MQIsdp" {
		return c, protocolError("the first packet is not an MQTT CONNECT")
	}
	if c.version = body.byte() &^ bridgeFlag; c.version < 3 || c.version > version5 {
		return c, fault{codeUnsupportedVersion, fmt.Sprintf("MQTT's protocol level %d is unknown", c.version)}
	}
	flags := body.byte()
	c.cleanStart = flags&cleanStart != 0
	c.keepAlive = time.Duration(body.uint16()) * time.Second
	properties := body.properties(c.version)
	c.id = string(body.text())
	if flags&hasWill != 0 {
		body.properties(c.version)
		body.text()
		body.text()
	}
	if flags&hasUser != 0 {
		c.user = string(body.text())
	}
	var password []byte
	if flags&hasPassword != 0 {
		password = body.text()
	}
	c.credentials = sha256.Sum256(append(appendText(nil, password), properties...))

	switch {
	case body.broken || len(body.rest) > 0 || flags&reserved != 0:
		return c, malformed("the CONNECT's fields do not fit its flags or its length")
	case len(c.id) > match.MaxName:
		const codeInvalidClientID = 0x85
		return c, fault{codeInvalidClientID, fmt.Sprintf("the client id is over %d bytes", match.MaxName)}
	}
	return c, c.readProperties(properties)
}

func (c *connect) readProperties(list []byte) error {
	expiry, err := findProperty(list, sessionExpiry)
	if err != nil {
		return err
	}
	c.persistent = c.id != "" && (expiry.value > 0 || c.version != version5 && !c.cleanStart)
	size, err := findProperty(list, maximumPacketSize)
	c.maxPacket = size.value
	return err
}

// A connack is what the proxy keeps of a CONNACK packet.
type connack struct {
	accepted bool
	// keepAlive is the one in force, which a broker may choose. It is zero for none.
	keepAlive time.Duration
	maxAlias  uint16
}

// readConnack reads the broker's answer to a CONNECT.
func readConnack(packet []byte, to *connect) (a connack, err error) {
	body := bodyOf(packet)
	body.byte()
	a = connack{accepted: body.byte() == 0, keepAlive: to.keepAlive}
	if !a.accepted { // the broker may have refused the version, and so not speak it
		return a, nil
	}
	properties := body.properties(to.version)
	if body.broken {
		return a, malformed("the CONNACK is cut short")
	}
	keepAlive, err := findProperty(properties, serverKeepAlive)
	if err != nil {
		return a, err
	}
	if keepAlive.present() {
		a.keepAlive = time.Duration(keepAlive.value) * time.Second
	}
	maxAlias, err := findProperty(properties, topicAliasMaximum)
	a.maxAlias = uint16(maxAlias.value)
	return a, err
}
