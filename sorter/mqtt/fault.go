package mqtt

import (
	"encoding/binary"
	"errors"

	"github.com/simdc/deviceflow/sorter/pump"
)

// These are reason codes of MQTT 5.
const (
	firstFailure = 0x80

	codeMalformed          = 0x81
	codeProtocolError      = 0x82
	codeOurLimit           = 0x83 // "implementation specific error"
	codeUnsupportedVersion = 0x84
	codeUnavailable        = 0x88
	codeShuttingDown       = 0x8b
	codeTakenOver          = 0x8e
	codeInvalidTopic       = 0x90
	codeInvalidAlias       = 0x94
	codeTooLarge           = 0x95
	codeQuotaExceeded      = 0x97
)

// A fault is the proxy's reason for closing a connection. Devices see its text, so the text never names the operator's
// addresses or files.
type fault struct {
	code byte
	text string
}

func (f fault) Error() string { return f.text }

func malformed(text string) fault     { return fault{codeMalformed, text} }
func protocolError(text string) fault { return fault{codeProtocolError, text} }

var (
	errUnreachable = fault{codeUnavailable, "the broker could not be reached, or did not answer in MQTT"}
	errStopping    = fault{codeShuttingDown, "the proxy is stopping"}
	errRejected    = fault{codeShuttingDown, pump.ErrRejected.Error()}
	errTakenOver   = fault{codeTakenOver, "another connection has this client id"}
	errNoRoom      = fault{codeQuotaExceeded, pump.ErrNoRoom.Error()}
	errStalled     = fault{codeOurLimit, "a packet has stalled (limits.read_timeout)"}
)

// These errors end a connection, and are not told to the device.
var (
	errDisconnected = errors.New("the device has disconnected cleanly")
	errReset        = errors.New("a message was dropped, and the flow's drop_reply is reset")
	errBrokerGone   = errors.New("the connection to the broker has ended")
)

// refusal returns the CONNACK that tells a device of the fault, or nil if its version has no code for it.
func (f fault) refusal(to *connect) []byte {
	const unacceptableVersion, unavailable = 1, 3 // the return codes before MQTT 5
	code := f.code
	if code == codeShuttingDown { // only a DISCONNECT may have that code
		code = codeUnavailable
	}
	switch {
	case to.version == version5:
		return f.packet(typeConnack, []byte{0, code}, to)
	case code == codeUnsupportedVersion:
		return []byte{typeConnack.firstByte(), 2, 0, unacceptableVersion}
	case code == codeUnavailable:
		return []byte{typeConnack.firstByte(), 2, 0, unavailable}
	default:
		return nil
	}
}

// disconnect returns the DISCONNECT that tells a device of the fault. It returns nil before MQTT 5, where servers send none.
func (f fault) disconnect(to *connect) []byte {
	if to.version != version5 {
		return nil
	}
	return f.packet(typeDisconnect, []byte{f.code}, to)
}

// packet returns a packet of MQTT 5 that has these fields, and the fault's text if the device takes so large a packet.
func (f fault) packet(t packetType, fields []byte, to *connect) []byte {
	const framing = 8 // covers the fixed header, the fields and the length of the properties
	properties := appendText([]byte{reasonString}, []byte("deviceflow: "+f.text))
	if to.maxPacket > 0 && uint32(len(properties)+framing) > to.maxPacket {
		properties = nil
	}
	body := append(binary.AppendUvarint(fields, uint64(len(properties))), properties...)
	return append(appendHeader(nil, t.firstByte(), len(body)), body...)
}
