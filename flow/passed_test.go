package flow_test

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/sorter"
)

func awaitPassed(t *testing.T, p *rig.Proxy, want string) {
	t.Helper()
	rig.Eventually(t, func() error {
		var list struct{ Passed []sorter.Passed }
		p.Get("/v1/passed", &list)
		if got := fmt.Sprint(list.Passed); got != want {
			return fmt.Errorf("passed %s, want %s", got, want)
		}
		return nil
	})
}

func TestWhatPassesIsListedAndWarnedOf(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "flows: [{id: f, match: {path: /update}, "+atOnce+"}]")
	device := p.Device()
	for _, request := range []string{
		rig.Request("GET /model?token=secret", ""), rig.Request("GET /model", ""),
		rig.Request("POST /ping", "hi"), rig.Request("POST /v2/update?token=secret", noise(large)),
	} {
		device.Say(request).Answer(http.StatusOK)
	}
	awaitPassed(t, p, "[{POST /v2/update false 1 716800} {GET /model false 2 0} {POST /ping false 1 2}]")
	p.AwaitLog(`flow=f busiest="POST /v2/update"`)

	device.Say(rig.Request("POST /update", "m")).Answer(http.StatusOK)
	p.Stop()
	rig.Contains(t, p.Log.String(), "the flow is taking requests now")
	equal(t, "a query is in the log", strings.Contains(p.Log.String(), "secret"), false)
}

func TestUpgradesAndStreamsCountWhileTheyLast(t *testing.T) {
	t.Parallel()
	p := inMemory(t, file(rig.Script(t, func(c *rig.Conn) {
		_, _ = c.ReadHead()
		_ = c.Send(rig.Head("HTTP/1.1 101 Switching Protocols", "Connection: Upgrade", "Upgrade: websocket"))
		_, _ = c.ReadHead()
	}), "flows: [{id: f, "+atOnce+"}]"))
	device := p.Say(rig.Head("GET /socket.io/ HTTP/1.1", "Host: a", "Connection: Upgrade", "Upgrade: websocket"))
	device.Answer(http.StatusSwitchingProtocols)
	device.Say("frames")
	awaitPassed(t, p, "[{GET /socket.io/ true 1 6}]")
	p.AwaitLog("GET /socket.io/ (upgraded")

	p, _, client := startGRPC(t, "flows: [{id: f, preset: flower, "+atOnce+"}]")
	stream := client.Open("/flwr.proto.GrpcAdapter/SendReceive").Say("12345").Hear("12345")
	defer stream.Cancel()
	awaitPassed(t, p, "[{POST /flwr.proto.GrpcAdapter/SendReceive false 1 10}]")
	p.AwaitLog("POST /flwr.proto.GrpcAdapter/SendReceive")
}

func TestRoutineCallsAndDownloadsCauseNoWarning(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "flows: [{id: f, preset: flower, "+atOnce+"}]")
	p.Say(rig.Request("POST /v1/fleet/pull-messages", "poll")).Answer(http.StatusOK)
	p.Say(rig.Request("GET /health", "")).Answer(http.StatusOK)
	p.Stop()
	equal(t, "a warning", strings.Contains(p.Log.String(), "taken nothing"), false)

	p, _ = start(t, "flows: [{id: f, preset: flower, "+atOnce+"}]")
	p.Say(rig.Request("POST /v1/fleet/send-something-new", noise(large))).Answer(http.StatusOK)
	awaitPassed(t, p, fmt.Sprintf("[{POST /v1/fleet/send-something-new false 1 %d}]", large)) // the bytes are counted after the answer
	p.Stop()
	rig.Contains(t, p.Log.String(), "taken nothing")
}

func TestWhatPassesAddsUpOverReplicas(t *testing.T) {
	t.Parallel()
	text := file(rig.NewUpstream(t).URL, "shelf: "+redisrig.Start(t).URL())
	replicas := []*rig.Proxy{rig.Open(t, text), rig.Open(t, text)}
	for _, p := range replicas {
		p.Say(rig.Request("POST /a", "abc")).Answer(http.StatusOK)
	}
	awaitPassed(t, replicas[0], "[{POST /a false 2 6}]")
}

func TestAnotherProtocolIsNamedInTheLog(t *testing.T) {
	t.Parallel()
	for greeting, want := range map[string]string{
		"\x10\x12\x00\x04MQTT\x04\x02\x00\x3c\x00\x06sensor": "a device speaks MQTT",
		"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03":       "a device speaks TLS",
		"\x80\x04\x95": "a device speaks a binary protocol",
	} {
		p := inMemory(t, file(rig.Refusing(t), ""))
		p.Say(greeting).Answer(http.StatusBadRequest)
		p.AwaitLog(want)
	}

	web, calls := rig.NewUpstream(t).URL, grpcrig.NewServer(t, nil).URL
	answersBadly := rig.Script(t, func(c *rig.Conn) {
		_, _ = c.ReadHead()
		_ = c.Send(rig.Answer(http.StatusBadRequest, ""))
		_, _ = c.ReadHead()
		_, _ = c.ReadHead()
	})
	for _, test := range []struct {
		over           protocol
		upstream, want string
	}{
		{overGRPC, web, "a device speaks gRPC"},
		{overHTTP, calls, "a device speaks HTTP"},
		{overHTTP, strings.Replace(calls, "grpc", "http", 1), "the upstream answers in HTTP/2"},
		{overGRPC, strings.Replace(answersBadly, "http", "grpc", 1), "the upstream answers in HTTP/1"},
	} {
		p := inMemory(t, file(test.upstream, ""))
		test.over.dial(t, p.Listen, nil)("m")
		p.AwaitLog(test.want)
	}
}

func deflated(text string) string {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestDeflateIsUndoneAndOtherEncodingsAreWarnedOf(t *testing.T) {
	t.Parallel()
	const dropsHello = `flows: [{id: f, match: {proto: {"1": hello}}, strategy: {dropout: 1}}]`
	_, _, client := startGRPC(t, dropsHello)
	client.Deflate().Call(upload, hello, codes.Aborted)

	p, _ := start(t, dropsHello)
	p.Say(rig.Request("POST /", deflated(hello), "Content-Encoding: Deflate")).Answer(http.StatusServiceUnavailable)
	equal(t, "a warning so far", strings.Contains(p.Log.String(), "cannot be searched"), false)
	p.Say(rig.Request("POST /write", hello, "Content-Encoding: snappy")).Answer(http.StatusOK)
	p.AwaitLog(`path=/write error="it is packed with snappy`)
}
