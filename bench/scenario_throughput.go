//go:build linux

package main

import "github.com/simdc/deviceflow/flow"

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
		direct,
	}
	targets := map[string]float64{"pass": 1.2, "accept": 1.6, "ack": 0.6, "hold": 0.75, "redis-accept": 1.2}
	register(
		race{name: "throughput/256B", workload: posts{size: smallBody}, contenders: contenders, targets: targets}.scenario(),
		race{name: "throughput/33KB", workload: posts{size: largeBody}, contenders: contenders}.scenario(),
	)
}
