//go:build linux

package soak

import (
	"fmt"
	"slices"
)

type reply int

const (
	ack reply = iota
	hold
	pass
)

type protocol int

const (
	httpRequest protocol = iota
	grpcCall
	grpcStream
	webSocket
	mqtt
)

// A kind is one flow, or the pass-through, with the traffic that it gets.
type kind struct {
	id        string
	protocol  protocol
	qos       byte
	reply     reply
	perSecond int
	keyed     bool   // its devices name their messages, and retry
	lossy     bool   // it drops by device, so that the ledger can tell a drop from a loss
	settings  string // the rest of the flow
}

var requestKinds = []*kind{
	{id: "batches", perSecond: 12, settings: `max_rate: 200, strategy: {batches: [1, 7, 30], max_wait: 1s}`},
	{id: "rate", perSecond: 6, keyed: true, settings: `strategy: {rate: "60 + 20*sin(t/5)"}`},
	{id: "curve", perSecond: 7, lossy: true, settings: `round: {messages: 12, timeout: 2s},
     strategy: {curves: [{f: "sin(t) + 1", domain: [0, 2*pi], over: 1500ms}], dropout: {chance: 0.2, per: device}}`},
	{id: "delay", perSecond: 6, lossy: true, settings: `strategy: {delay: {uniform: {min: 0s, max: 1s}},
     dropout: {chance: 0.2, per: device}}`},
	{id: "grpc-ack", protocol: grpcCall, perSecond: 2, settings: `strategy: {batches: [3], max_wait: 1s}`},
	{id: "held", reply: hold, perSecond: 4, keyed: true, settings: `max_hold: 2s, strategy: {batches: [3], max_wait: 1s, dropout: 0.1}`},
	{id: "held-curve", reply: hold, perSecond: 3, settings: `round: {messages: 4, timeout: 1s},
     strategy: {curves: [{f: "t", domain: [0, 1], over: 1s}]}`},
	{id: "grpc-held", protocol: grpcCall, reply: hold, perSecond: 2, settings: `strategy: {delay: 100ms, dropout: 0.1}`},
	{id: "pass", reply: pass, perSecond: 6},
}

var streamKinds = []*kind{
	{id: "websocket", protocol: webSocket, reply: hold, perSecond: 8, lossy: true,
		settings: `strategy: {delay: {uniform: {min: 0s, max: 300ms}}, dropout: {chance: 0.1, per: device}}`},
	{id: "grpc-stream", protocol: grpcStream, reply: hold, perSecond: 8, lossy: true,
		settings: `strategy: {batches: [4], max_wait: 500ms, dropout: {chance: 0.2, per: device}}`},
	{id: "mqtt-0", protocol: mqtt, qos: 0, reply: hold, perSecond: 8, settings: `strategy: {batches: [5], max_wait: 500ms}`},
	{id: "mqtt-1", protocol: mqtt, qos: 1, reply: hold, perSecond: 8, settings: `round: {messages: 4, timeout: 300ms},
     strategy: {curves: [{f: "t", domain: [0, 1], over: 200ms}]}`},
	{id: "mqtt-2", protocol: mqtt, qos: 2, reply: hold, perSecond: 8, lossy: true,
		settings: `strategy: {delay: {uniform: {min: 0s, max: 300ms}}, dropout: {chance: 0.2, per: device}}`},
}

var kinds = slices.Concat(requestKinds, streamKinds)

// path is also the kind's gRPC method, and its MQTT topic.
func (k *kind) path() string { return "/soak.Cloud/" + k.id }

func (k *kind) inStream() bool { return k.protocol != httpRequest && k.protocol != grpcCall }

// upstreams say where the flows lead.
type upstreams struct {
	requests, streams string // host:port
	broker            string // the keys of a flow that name it
}

func flowFile(to upstreams) string {
	file := fmt.Sprintf("upstream: http://%s\nlimits: {upstream_timeout: 2s}\nflows:\n", to.requests)
	for _, k := range kinds {
		field, settings := "path", k.settings
		switch k.protocol {
		case grpcCall:
			settings += ", upstream: 'grpc://" + to.requests + "'"
		case grpcStream:
			settings += ", each: message, upstream: 'grpc://" + to.streams + "'"
		case webSocket:
			settings += ", upstream: 'ws://" + to.streams + "'"
		case mqtt:
			field = "topic"
			settings += ", " + to.broker
		}
		var reply string
		switch k.reply {
		case ack:
			reply = "ack"
		case hold:
			reply = "hold"
		case pass:
			continue // Traffic that passes through has no flow.
		}
		file += fmt.Sprintf("  - {id: %s, match: {%s: %s}, reply: %s, %s}\n", k.id, field, k.path(), reply, settings)
	}
	return file
}
