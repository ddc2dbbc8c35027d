package websocket

import (
	"bytes"
	"slices"

	"github.com/gobwas/httphead"
	"github.com/gobwas/ws/wsflate"

	"github.com/simdc/deviceflow/internal/wire"
)

const extensionsHeader = "Sec-WebSocket-Extensions"

// IsUpgrade reports whether the value of an Upgrade header names WebSocket.
func IsUpgrade(protocol []byte) bool { return bytes.EqualFold(protocol, []byte("websocket")) }

// WithoutExtensions removes a request's offers of extensions, as a [Pipe] needs. It changes the memory of request.
func WithoutExtensions(request wire.Lines) wire.Lines { return request.Without(extensionsHeader) }

// LimitOffer leaves in a request only its offers of permessage-deflate, since messages cannot be read under another
// extension. It changes the memory of request.
func LimitOffer(request wire.Lines) wire.Lines {
	return withExtensions(request, deflateOptions(request))
}

// LimitAnswer makes a server's 101 tell the device to compress each message by itself, and reports whether they compress at all.
// Otherwise a message could refer to an earlier one, which the server lacks after a drop. RFC 7692, 7.1.1.2, obliges every
// client to comply. LimitAnswer changes the memory of answer.
func LimitAnswer(answer wire.Lines) (_ wire.Lines, compressed bool) {
	const alone = "client_no_context_takeover"
	options := deflateOptions(answer)
	if len(options) == 0 {
		return answer, false
	}
	if _, has := options[0].Parameters.Get(alone); !has {
		options[0].Parameters.Set([]byte(alone), nil)
	}
	return withExtensions(answer, options), true
}

// deflateOptions returns copies of the extensions in a head that are permessage-deflate.
func deflateOptions(head wire.Lines) (options []httphead.Option) {
	for name, value := range head.Fields() {
		if bytes.EqualFold(name, []byte(extensionsHeader)) {
			options, _ = httphead.ParseOptions(bytes.Clone(value), options) // a malformed offer is no offer
		}
	}
	return slices.DeleteFunc(options, func(o httphead.Option) bool { return string(o.Name) != wsflate.ExtensionName })
}

func withExtensions(head wire.Lines, options []httphead.Option) wire.Lines {
	head = WithoutExtensions(head)
	if len(options) == 0 {
		return head
	}
	var value bytes.Buffer
	_, _ = httphead.WriteOptions(&value, options) // a Buffer takes everything
	return head.Add(extensionsHeader, value.String())
}

// NamesMQTT reports whether a request offers MQTT as its subprotocol, or an answer agrees to it.
func NamesMQTT(head wire.Lines) bool {
	for name, value := range head.Fields() {
		if !bytes.EqualFold(name, []byte("Sec-WebSocket-Protocol")) {
			continue
		}
		for protocol := range bytes.SplitSeq(value, []byte(",")) {
			if p := string(bytes.TrimSpace(protocol)); p == "mqtt" || p == "mqttv3.1" {
				return true
			}
		}
	}
	return false
}
