package wire

import "bytes"

// A ProtocolError means that the peer's first bytes belong to another protocol than HTTP/1.
type ProtocolError struct {
	// Protocol is a phrase that completes "it speaks".
	Protocol string
}

func (e *ProtocolError) Error() string { return "it speaks " + e.Protocol + ", not HTTP/1" }

// Unwrap makes the error an [ErrMalformed].
func (*ProtocolError) Unwrap() error { return ErrMalformed }

// The protocols that a ProtocolError can name.
const (
	TLS     = "TLS"
	HTTP2   = "HTTP/2"
	MQTT    = "MQTT"
	Unknown = "a binary protocol"
)

// foreignProtocol returns an error if no HTTP/1 message begins as start does. Such a peer would never
// send the empty line that ends a head, and both sides would wait.
func foreignProtocol(start []byte) error {
	const (
		settingsFrame = 4
		mqttConnect   = 0x10
		tlsAlert      = 0x15
		tlsHandshake  = 0x16
	)
	first := start[0]
	isText := first == '\t' || first == '\r' || first == '\n' || first >= ' ' && first <= '~'
	switch {
	case isText:
		return nil
	case first == tlsAlert || first == tlsHandshake:
		return &ProtocolError{TLS}
	case first == mqttConnect && bytes.Contains(start[:min(len(start), 16)], []byte("MQ")):
		return &ProtocolError{MQTT}
	case first == 0 && len(start) > 3 && start[3] == settingsFrame:
		return &ProtocolError{HTTP2}
	}
	return &ProtocolError{Unknown}
}
