//go:build linux

package main

import (
	"slices"

	"github.com/simdc/deviceflow/flow"
)

// againstJetStream is the target for accepting bodies of a model's size.
var againstJetStream = []duel{{name: "accept", against: jetStream.name, least: 4}}

func init() {
	unordered := forwarding(floodID, flow.Ack)
	unordered.Order = flow.Unordered
	contenders := []contender{
		nginxProxy.contender("nginx").asBaseline(),
		haproxyProxy.contender("HAProxy").asBaseline(),
		toxiproxyProxy.contender("Toxiproxy (copies TCP, reads no HTTP)"),
		ours("pass", "pass-through", forwards),
		ours("accept", "`ack`, accepting only", keeps, shelving(floodID)),
		ours("ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)),
		ours("ack-unordered", "the same with `order: none`", relays, unordered),
		ours("hold", "`hold` with `batches: [1]`", forwards, forwarding(floodID, flow.Hold)),
		ours("redis-accept", "`ack`, accepting only", keeps, shelving(floodID)).onRedis(),
		ours("redis-ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)).onRedis(),
		ours("redis-hold", "`hold` with `batches: [1]`", forwards, forwarding(floodID, flow.Hold)).onRedis(),
		jetStream,
		direct,
	}
	small := race{
		name: "throughput/256B", workload: posts{size: smallBody}, contenders: contenders,
		targets: map[string]float64{"pass": 1.2, "accept": 1.5, "ack": 0.6, "hold": 0.75, "redis-accept": 1.2},
	}
	large := race{
		name: "throughput/33KB", workload: posts{size: largeBody}, contenders: append(slices.Clone(contenders), diskCeiling),
		targets: map[string]float64{"accept": 0.75, "ack": 0.5}, duels: againstJetStream,
	}
	register(small.scenario(), large.scenario())
}
