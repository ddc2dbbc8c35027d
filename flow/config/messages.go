package config

import (
	"cmp"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
)

// Each says what a flow takes as one message.
type Each string

const (
	// EachRequest takes whole requests. It is the default, unless the flow has a topic, or its upstream speaks MQTT or WebSocket.
	EachRequest Each = "request"
	// EachMessage takes the messages inside MQTT connections, WebSockets or gRPC calls.
	EachMessage Each = "message"
)

// defaultHeldMessages is the default of limits.held for messages, which need no open file each.
const defaultHeldMessages = 1_000_000

// eachOf returns what a flow takes, with the default filled in.
func eachOf(f Flow, address upstream.Address) (Each, error) {
	if err := checkHasMessages(address); err != nil {
		return "", err
	}
	given := Each(strings.ToLower(string(f.Each)))
	hasTopic := f.Match.Topic != ""
	switch {
	case given != "" && given != EachRequest && given != EachMessage:
		return "", strict.Errorf("each", "must be request or message, not %q", f.Each)
	case given == EachRequest && (hasTopic || address.MQTT()):
		return "", strict.Errorf("each", "must be message or left out, because MQTT has no requests")
	case hasTopic || address.MQTT() || address.WebSocket():
		return cmp.Or(given, EachMessage), nil
	default:
		return cmp.Or(given, EachRequest), nil
	}
}

// checkHasMessages refuses an upstream whose bytes are only copied.
func checkHasMessages(address upstream.Address) error {
	if !address.Opaque() {
		return nil
	}
	return strict.Errorf("upstream", "begins with %s://, whose bytes are copied and have no messages for a flow to take; "+
		"slow them with `network` (--up, --down, --latency), or name the protocol, as in mqtt://", address.Scheme)
}

// CheckOneBroker checks that a flow's upstream is not a second MQTT broker beside other.
func CheckOneBroker(address, other upstream.Address) error {
	if !address.MQTT() || !other.MQTT() || address == other {
		return nil
	}
	return strict.Errorf("upstream", "must be %v with the same settings, because a device signs in at its broker before it "+
		"names a topic; run another proxy for another broker", other)
}

// checkBeside checks that a flow can get any messages while the shared upstream is what it is.
func (f *Compiled) checkBeside(shared upstream.Address) error {
	return strict.FirstError(checkHasMessages(shared), CheckOneBroker(f.Address, shared))
}

// carrierOf returns what the messages for an upstream travel in.
func carrierOf(address upstream.Address) match.Carrier {
	switch {
	case address.GRPC():
		return match.Call
	case address.MQTT():
		return match.MQTT
	default:
		return match.WebSocket
	}
}

// compileMessages completes the sorting of a flow that takes each message. Its Matcher and locators have been compiled.
func (f *Compiled) compileMessages() error {
	if err := f.checkMessageKeys(); err != nil {
		return err
	}
	f.Messages = f.newRule(f.Matcher)
	if f.carriesMQTT() && f.Given.Device == (sorter.Field{}) && !f.DeviceLocator.InBody() {
		f.Messages.Device = nil // The client id wins over the default header.
	}
	if f.Key != (sorter.Field{}) {
		f.Messages.Key = f.KeyLocator
	}
	if r := f.DropReply; r != nil {
		word := strings.ToLower(string(r.Status))
		if word != "silent" && word != "reset" || r.hasBody() || len(r.Headers) > 0 {
			return strict.Errorf("drop_reply", "must be silent or reset, because a message inside a connection has no answer of its own")
		}
		f.Messages.Reset, f.Messages.Substitute = word == "reset", nil
	}
	return nil
}

// carriesMQTT reports whether all the flow's messages are publishes.
func (f *Compiled) carriesMQTT() bool { return f.Address.MQTT() || f.Match.Topic != "" }

// compileStreams adds the messages that a flow's preset has it take besides its requests.
func (f *Compiled) compileStreams() error {
	matcher, err := f.Extras.Streams.Compile()
	if err != nil {
		return strict.At("preset", err)
	}
	f.Messages = f.newRule(matcher)
	f.Messages.Reset = f.DropReply != nil && strings.EqualFold(string(f.DropReply.Status), "reset")
	return nil
}

// newRule makes a matcher fit messages, and returns the flow's rule for them.
func (f *Compiled) newRule(matcher *match.Matcher) *pump.Rule {
	matcher.ForMessages(carrierOf(f.Address))
	rule := &pump.Rule{Matcher: matcher, Device: f.DeviceLocator, Parts: f.Extras.Parts}
	if f.Extras.Substitute != "" {
		rule.Substitute = []byte(f.Extras.Substitute)
	}
	return rule
}

// checkMessageKeys refuses the keys that would have no effect on the messages inside connections.
func (f *Compiled) checkMessageKeys() error {
	const noHead = "has no meaning with an upstream that begins with %s://, because MQTT has no paths or headers; use %s"
	m, scheme, mqtt := f.Match, f.Address.Scheme, f.Address.MQTT()
	switch {
	case f.Reply == Ack:
		return strict.Errorf("reply", "cannot be ack, because the messages inside a connection are held and never stored")
	case f.Order != "":
		return strict.Errorf("order", "is for requests; the messages of one connection or stream always keep their order")
	case f.MaxHold != 0:
		return strict.Errorf("max_hold", "is for requests; a message inside a connection cannot be told to retry")
	case f.ResendPause != 0:
		return strict.Errorf("resend_pause", "is for requests; a message inside a connection cannot be told to retry")
	case f.Key.Header != "":
		return strict.Errorf("key", "cannot be a header, which all the messages of a stream share; use json, proto or body")
	case len(m.Methods) > 0:
		return strict.Errorf("match.methods", "is for requests; `path` and `headers` pick the connections whose messages are taken")
	case m.Topic != "" && f.Address.GRPC():
		return strict.Errorf("match.topic", "is for MQTT, so the upstream must begin with mqtt://, mqtts://, ws:// or wss://")
	case mqtt && (m.Path != "" || len(m.Paths) > 0):
		return strict.Errorf("match.path", noHead, scheme, "`topic`")
	case mqtt && len(m.Headers) > 0:
		return strict.Errorf("match.headers", noHead, scheme, "`topic`, `json` or `proto`")
	case mqtt && f.Given.Device.Header != "":
		return strict.Errorf("device", noHead, scheme, "json or proto, or leave it out for the client id")
	}
	return nil
}

// quotasFor returns the limits of a flow that sets none of its own.
func (c *Compiler) quotasFor(f *Compiled) Quotas {
	quotas := c.Limits.Quotas
	if f.Each == EachMessage {
		quotas.Held = cmp.Or(c.fixed.limits.Held, defaultHeldMessages)
	}
	return quotas
}
