//go:build linux

package main

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/flow"
)

// These races leave the usual conditions in one way each. With TLS, wrk would spend a whole second on 256 handshakes.
// The key exchange is the first that the system's OpenSSL offers, and it decides tls-reconnect: OpenSSL 3.0 is very slow at P-384.
func init() {
	for _, r := range []struct {
		name  string
		posts posts
	}{
		{"tiny", posts{size: 1}},
		{"330KB", posts{size: 10 * largeBody, conditions: conditions{readFirst: true}}},
		{"reconnect", posts{smallBody, "a new connection for each request", conditions{reconnect: true}}},
		{"tls", posts{smallBody, "TLS", conditions{tls: true, connections: 32}}},
		{"tls-reconnect", posts{
			smallBody, "a new TLS connection for each request",
			conditions{tls: true, reconnect: true, connections: 32},
		}},
		{"slow", posts{
			smallBody, "an upstream that takes 200 ms",
			conditions{slow: 200 * time.Millisecond, connections: 10 * connections},
		}},
		{"cores", posts{smallBody, "two cores, shared with the load", conditions{bothCores: true}}},
	} {
		contenders := []contender{
			nginxUnder(r.posts).contender("nginx").asBaseline(),
			ours("pass", "pass-through", forwards),
			ours("accept", "`ack`, accepting only", keeps, shelving(floodID)),
			ours("ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)),
			ours("hold", "`hold` with `batches: [1]`", forwards, forwarding(floodID, flow.Hold)),
			ours("redis-ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)).onRedis(),
		}
		changed := race{name: "conditions/" + r.name, workload: r.posts, contenders: contenders}
		if r.posts.size > largeBody {
			changed.contenders = append(changed.contenders,
				ours("bodies-accept", "`ack`, accepting only", keeps, shelving(floodID)).onRedisWithBodies(),
				ours("bodies-ack", "`ack` with `batches: [1]`", relays, forwarding(floodID, flow.Ack)).onRedisWithBodies(),
				jetStream, diskCeiling)
			changed.targets = map[string]float64{"accept": 0.45}
			changed.duels = slices.Concat(againstJetStream, []duel{
				{"bodies-accept", "accept", bodiesTarget},
				{"bodies-ack", "ack", bodiesTarget},
			})
		}
		register(changed.scenario())
	}
}

// nginxUnder is nginxProxy with what the workload needs for it to be at its best.
func nginxUnder(p posts) peer {
	switch {
	case p.size > largeBody:
		return nginxStreaming
	case p.tls:
		return withTLS(nginxProxy)
	case p.bothCores:
		return nginxProxy.with("master_process off;", "worker_processes 2;", "$LISTEN", "$LISTEN reuseport")
	case p.connections > 0:
		return nginxProxy.with("keepalive 1024;", "keepalive 4096;")
	}
	return nginxProxy
}

// withTLS returns nginx with the lab's certificate.
func withTLS(nginx peer) peer {
	return nginx.with("backlog", "ssl backlog", "access_log off;",
		"access_log off; ssl_protocols TLSv1.3; ssl_certificate "+certFile+"; ssl_certificate_key "+keyFile+";")
}
