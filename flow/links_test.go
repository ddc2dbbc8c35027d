package flow_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// Package link checks its times exactly, on a fake clock. These tests check that each path puts its bytes on a link, once.

// takes checks that something never takes less than want, and that it can take less than one and a half times as long.
// A busy machine only makes things slower, so it goes on trying for as long as a test waits for anything.
func takes(t *testing.T, what string, want time.Duration, do func()) {
	t.Helper()
	limit := want * 3 / 2
	if rig.HasRaceDetector() { // The processor may then be slower than the link.
		limit = rig.Patience
	}
	var took time.Duration
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); {
		began := time.Now()
		do()
		if took = time.Since(began); took < limit {
			break
		}
	}
	if took < want*99/100 || took >= limit {
		t.Errorf("%s took %v, want %v", what, took, want)
	}
}

const (
	linkTime = 300 * time.Millisecond
	// slowUp and slowDown move a large body in linkTime.
	slowUp   = "network: {up: 2389kB/s}\n"
	slowDown = "network: {down: 2389kB/s}\n"
	distant  = "network: {latency: 300ms}\n"

	uploading   = `deviceflow_link_waiting{direction="up"}`
	downloading = `deviceflow_link_waiting{direction="down"}`
)

func TestAnUploadTakesItsSizeOverTheRate(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, slowUp+via.flows)
		body := noise(large)
		for name, request := range map[string]string{
			"a sized upload":   rig.Request("POST /model", body),
			"a chunked upload": rig.Head("POST /model HTTP/1.1", "Host: a", "Transfer-Encoding: chunked") + rig.Chunk(body) + rig.Chunk(""),
		} {
			takes(t, name, linkTime, func() { p.Say(request).Answer(via.status) })
		}
		for _, got := range up.Await(2) {
			sameBytes(t, "the upload", got.Body, body)
		}
	})
}

func TestADownloadTakesItsSizeOverTheRate(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, slowDown+via.flows)
		body := noise(large)
		up.Handle(rig.Says(rig.Answer(http.StatusOK, body)))
		device := p.Device()
		takes(t, "the download", linkTime, func() {
			sameBytes(t, "the answer", device.Say(rig.Request("GET /model", "")).Answer(http.StatusOK).Body, body)
		})
	})
}

func TestARequestTakesOneRoundTrip(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, _ := start(t, distant+via.flows)
		device := p.Device()
		for _, size := range []int{0, 100, large} {
			request := rig.Request("POST /update", noise(size))
			takes(t, fmt.Sprint(size, " bytes"), linkTime, func() { device.Say(request).Answer(via.status) })
		}
	})
}

func TestASmallRequestPaysForItsHead(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "network: {up: 1000B/s}")
	request := rig.Request("GET /"+strings.Repeat("a", 280), "")
	takes(t, "the request", linkTime, func() { p.Say(request).Answer(http.StatusOK) })
}

func TestATunnelCrossesTheLink(t *testing.T) {
	t.Parallel()
	for network, message := range map[string]string{slowUp: noise(large), slowDown: noise(large), distant: "ping"} {
		p, up := start(t, network)
		up.Handle(func(c *rig.Conn, _ *rig.Message) {
			_ = c.Send(rig.Head("HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade"))
			whole := make([]byte, len(message))
			for {
				if _, err := io.ReadFull(c, whole); err != nil || c.Send(string(whole)) != nil {
					return
				}
			}
		})
		device := p.Say(rig.Head("GET /ws HTTP/1.1", "Host: a", "Connection: Upgrade", "Upgrade: websocket"))
		device.Answer(http.StatusSwitchingProtocols)
		for range 2 {
			takes(t, "an echo under "+network, linkTime, func() { device.Say(message).Hear(message) })
		}
		device.Close()
		p.AwaitMetric("deviceflow_links", 0)
	}
}

func TestRequestsShareTheLinkOfTheirSenderOnly(t *testing.T) {
	t.Parallel()
	const shaped = "flows: [{id: f, match: {path: /shaped}, strategy: {batches: [1]}}]\n"
	byHeader := func(path, id string) string { return rig.Request("POST "+path, noise(large), "X-Phone: "+id) }
	byField := func(path, id string) string {
		return rig.Request("POST "+path, fmt.Sprintf(`{"weights": "%s", "id": %q}`, strings.Repeat("w", large), id))
	}
	for _, c := range []struct {
		name, device string
		requests     [2]string
		want         time.Duration
	}{
		{"one device", "device: X-Phone", [2]string{byHeader("/shaped", "a"), byHeader("/passing", "a")}, 2 * linkTime},
		{"two devices", "device: X-Phone", [2]string{byHeader("/shaped", "a"), byHeader("/passing", "b")}, linkTime},
		{"one device in the body", "device: {json: id}", [2]string{byField("/shaped", "a"), byField("/passing", "a")}, 2 * linkTime},
		{"two connections", "", [2]string{byHeader("/shaped", "a"), byHeader("/passing", "a")}, linkTime},
	} {
		p, _ := start(t, slowUp+shaped+c.device)
		takes(t, c.name, c.want, func() {
			var both sync.WaitGroup
			for _, request := range c.requests {
				device := p.Device()
				both.Go(func() {
					if answer, err := device.RoundTrip(request); err != nil || answer.Status != http.StatusOK {
						t.Errorf("%s: the answer is %v (error: %v)", c.name, answer, err)
					}
				})
			}
			both.Wait()
		})
	}
}

func TestAHeartbeatOvertakesItsDevicesUpload(t *testing.T) {
	t.Parallel()
	p, up := start(t, "network: {up: 1kB/s}\nlimits: {stop_timeout: 10ms}\n"+holding.flows)
	p.Say(rig.Request("POST /model", noise(60_000), "X-Device-Id: a"))
	p.AwaitMetric(uploading, 1)

	p.Say(rig.Request("POST /heartbeat", "alive", "X-Device-Id: a")).Answer(http.StatusOK)
	up.Want("alive")
	equal(t, "uploads under way", p.Metrics()[uploading], 1)
}

func TestASlowLinkTripsNoTimeout(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		const limits = "limits: {read_timeout: 500ms, idle_timeout: 500ms, upstream_timeout: 500ms}\n"
		p, up := start(t, limits+"network: {up: 700kB/s, down: 700kB/s, latency: 1200ms}\n"+via.flows)
		body := noise(large)
		p.Say(rig.Request("POST /model", body)).Answer(via.status)
		sameBytes(t, "the upload", up.Await(1)[0].Body, body)
	})
}

func TestASlowLinkTakesNoneOfTheDispatchersTime(t *testing.T) {
	t.Parallel()
	p, up := start(t, `
network: {up: 1kB/s, down: 1kB/s}
limits: {stop_timeout: 10ms}
flows: [{id: f, limits: {connections: 1}, strategy: {batches: [1]}}]`)
	p.Say(rig.Request("POST /model", noise(60_000)))
	p.AwaitMetric(uploading, 1)

	up.Handle(rig.Says(rig.Answer(http.StatusOK, noise(large))))
	p.Say(rig.Request("POST /fetch", ""))
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	p.AwaitMetric(downloading, 1)

	up.Handle(rig.Echo)
	p.Say(rig.Request("POST /small", "")).Answer(http.StatusOK)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestADeviceThatLeavesFreesItsLink(t *testing.T) {
	t.Parallel()
	p, up := start(t, "network: {up: 10B/s}")
	device := p.Say(rig.Request("POST /update", noise(2000)))
	p.AwaitMetric("deviceflow_links", 1)
	device.Reset()
	p.AwaitMetric("deviceflow_links", 0)
	p.AwaitMetric(uploading, 0)
	up.Want()
}

func TestADeviceThatLeavesBeforeItsAnswerFreesItsLink(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "network: {down: 10B/s}")
	device := p.Say(rig.Request("POST /update", noise(2000)))
	p.AwaitMetric(downloading, 1)
	device.Close()
	p.AwaitMetric("deviceflow_links", 0)
}

func TestEachPartOfAStreamedUploadCrossesTheLink(t *testing.T) {
	t.Parallel()
	parts, trailers := make(chan string), make(chan string, 1)
	for name, speak := range map[string]func(*http.Protocols, bool){
		"HTTP/1.1": (*http.Protocols).SetHTTP1,
		"HTTP/2":   (*http.Protocols).SetUnencryptedHTTP2,
	} {
		up := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				parts <- lines.Text()
			}
			trailers <- r.Trailer.Get("Digest")
		}))
		up.Config.Protocols = new(http.Protocols)
		speak(up.Config.Protocols, true)
		up.Start()
		t.Cleanup(up.Close)
		p := rig.Open(t, file(up.URL, "network: {latency: 600ms}"))
		p.Say(rig.Request("GET /", "")).Answer(http.StatusOK) // the proxy finds out the upstream's protocol
		<-trailers

		device := p.Say(rig.Head("POST /events HTTP/1.1", "Host: a", "Transfer-Encoding: chunked"))
		for range 2 {
			takes(t, "a line to "+name, linkTime, func() {
				device.Say(rig.Chunk("event\n"))
				equal(t, "the line", <-parts, "event")
			})
		}
		device.Say("0\r\nDigest: 7\r\n\r\n").Answer(http.StatusOK)
		if trailer := <-trailers; name == "HTTP/1.1" { // Go's HTTP/2 server hides a trailer that the head did not announce
			equal(t, "the trailer", trailer, "7")
		}
	}
}

func TestLinksShowInTheMetrics(t *testing.T) {
	t.Parallel()
	p, up := start(t, slowUp)
	up.Handle(rig.Says(rig.Answer(http.StatusOK, noise(10_000))))
	p.Say(rig.Request("POST /model", noise(large))).Answer(http.StatusOK)
	p.AwaitMetric("deviceflow_links", 0)

	metrics := p.Metrics()
	for name, body := range map[string]float64{
		`deviceflow_link_bytes_total{direction="up"}`:   large,
		`deviceflow_link_bytes_total{direction="down"}`: 10_000,
	} {
		if head := metrics[name] - body; head <= 0 || head > 100 {
			t.Errorf("%s is %v, want %v and a head", name, metrics[name], body)
		}
	}
	if waited := metrics[`deviceflow_link_wait_seconds_total{direction="up"}`]; waited < 0.99*linkTime.Seconds() {
		t.Errorf("the upload waited %v s, want %v", waited, linkTime)
	}
}

func TestFlowersWeightsPayTheDelaysBandwidthOverHTTP(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, preset: flower, strategy: {delay: {bandwidth: 2389kB/s}}}]")
	object := field(1, grpcrig.Varint(1, 7)) + field(4, noise(large))
	takes(t, "push-object", linkTime, func() { p.Say(rig.Request("POST /v1/fleet/push-object", object)).Answer(http.StatusOK) })
	sameBytes(t, "the object", up.Await(1)[0].Body, object)
}
