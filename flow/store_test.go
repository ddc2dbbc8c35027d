package flow_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf/redis"
)

const (
	manualRounds = "round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}"
	ackingFlow   = "flows: [{id: f, reply: ack, " + manualRounds + "}]"
	holdingFlow  = "flows: [{id: f, " + manualRounds + "}]"
)

func givenRedis(t *testing.T, server *redisrig.Server) flow.Options {
	log := slog.New(slog.DiscardHandler)
	store := expect.Must(redis.Open(t.Context(), expect.Must(redis.ParseURL(server.URL())), log))
	return flow.Options{Store: store, Log: log}
}

func TestAGivenRedisStoreIsAudited(t *testing.T) {
	t.Parallel()
	config := expect.Must(flow.Parse("flows.yaml", []byte("upstream: "+rig.NewUpstream(t).URL+"\n"+ackingFlow)))
	_, err := flow.Open(t.Context(), config, givenRedis(t, redisrig.Start(t, "appendonly no")))
	if _, refused := errors.AsType[*flow.ConfigError](err); !refused {
		t.Fatalf("Open gave %v", err)
	}
	rig.Contains(t, err.Error(), "`appendonly yes`")
}

func TestAGivenRedisStoreAnswersHeldRequestsWhenItsLeaseLapses(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	p := rig.OpenWith(t, "upstream: "+rig.NewUpstream(t).URL+"\n"+holdingFlow, givenRedis(t, server))
	device := p.Hold("f", rig.Request("POST /", "x"))
	server.Do("del", "deviceflow:living")
	device.Answer(http.StatusServiceUnavailable)
}

func TestOnlyFlowsThatAcknowledgeStopWhenRedisTurnsUnsafe(t *testing.T) {
	t.Parallel()
	server, up := redisrig.Start(t), rig.NewUpstream(t)
	acking := rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s?prefix=a\n%s", up.URL, server.URL(), ackingFlow))
	holding := rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s?prefix=b\n%s", up.URL, server.URL(), holdingFlow))

	server.Do("config", "set", "appendfsync", "no")
	acking.AwaitLog("appendfsync always")
	rig.Contains(t, acking.Call("GET /readyz", "", http.StatusServiceUnavailable), "appendfsync always")
	acking.Say(rig.Request("POST /", "x")).Answer(http.StatusServiceUnavailable)
	holding.Hold("f", rig.Request("POST /", "x"))
	holding.Call("GET /readyz", "", http.StatusOK)

	server.Do("config", "set", "appendfsync", "always")
	acking.AwaitMetric("deviceflow_ready", 1)
	acking.Shelve("/", "x")
}

func TestAProxyStartsOnAFullRedisAndDrainsIt(t *testing.T) {
	t.Parallel()
	server, up := redisrig.Start(t), rig.NewUpstream(t)
	text := fmt.Sprintf("upstream: %s\nshelf: %s\n%s", up.URL, server.URL(), ackingFlow)
	first := rig.Open(t, text)
	const messages = 60
	for range messages {
		first.Shelve("/", strings.Repeat("x", 100<<10))
	}
	first.Stop()
	server.Do("config", "set", "maxmemory", "5mb")

	// One of the two must pass each call on to the other, which dispatches the flow.
	replicas := []*rig.Proxy{rig.Open(t, text), rig.Open(t, text)}
	for _, p := range replicas {
		p.Await("f", rig.Counts{Received: messages, Shelved: messages})
		rig.Contains(t, p.Call("GET /readyz", "", http.StatusServiceUnavailable), "full")
	}
	replicas[0].Tell("f", flow.CloseRound)
	replicas[1].Await("f", rig.Counts{Received: messages, Delivered: messages})
	replicas[1].AwaitMetric("deviceflow_ready", 1)
}
