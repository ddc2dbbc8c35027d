package flow_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

const linkedCall = "/fl.Aggregator/Submit"

var (
	heldCalls = path{name: "hold", flows: "flows: [{id: f, match: {path: " + linkedCall + "}, strategy: {batches: [1]}}]\n"}
	// searchedCalls has the proxy read the first message before it knows the sender.
	searchedCalls = path{name: "search", flows: `device: {proto: "1"}`}
	ackedCalls    = path{name: "ack", flows: "flows: [{id: f, match: {path: " + linkedCall + "}, reply: ack, strategy: {batches: [1]}}]\n"}

	relayedCalls = []path{passing, searchedCalls, heldCalls}
	allCalls     = []path{passing, searchedCalls, heldCalls, ackedCalls}
)

// collect reads a whole call, and then sends one answer.
func collect(answer string) grpcrig.Handler {
	return func(c *grpcrig.Call) error {
		if err := c.Each(func(string) error { return nil }); err != nil {
			return err
		}
		return c.SendMsg(answer)
	}
}

// largeStream returns the messages of a stream that has a large body's size.
func largeStream() []string {
	chunks := make([]string, 7)
	for i := range chunks {
		chunks[i] = hello + field(2, noise(large/len(chunks)))
	}
	return chunks
}

func TestACallsUploadTakesItsSizeOverTheRate(t *testing.T) {
	t.Parallel()
	each(t, allCalls, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, slowUp+via.flows)
		up.Handle(collect(""))
		whole, chunks := hello+field(2, noise(large)), largeStream()
		takes(t, "a unary call", linkTime, func() { client.Call(linkedCall, whole, codes.OK) })
		takes(t, "a stream", linkTime, func() { client.Start(linkedCall, chunks...).End(codes.OK) })

		first := up.Await(2)[0]
		rig.Until(t, "the server has the message", func() bool { return len(first.Heard()) > 0 })
		sameBytes(t, "the message", first.Heard()[0], whole)
	})
}

func TestACallsDownloadTakesItsSizeOverTheRate(t *testing.T) {
	t.Parallel()
	each(t, relayedCalls, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, slowDown+via.flows)
		model := noise(large)
		up.Handle(collect(model))
		takes(t, "the call", linkTime, func() { sameBytes(t, "the answer", client.Call(linkedCall, hello, codes.OK).Body(), model) })
	})
}

func TestACallTakesOneRoundTrip(t *testing.T) {
	t.Parallel()
	each(t, allCalls, func(t *testing.T, via path) {
		_, _, client := startGRPC(t, distant+via.flows)
		for _, size := range []int{0, 3 * large} {
			message := hello + field(2, noise(size))
			takes(t, fmt.Sprint(size, " bytes"), linkTime, func() { client.Call(linkedCall, message, codes.OK) })
		}
	})
}

func TestEachMessageOfAStreamTakesARoundTrip(t *testing.T) {
	t.Parallel()
	each(t, relayedCalls, func(t *testing.T, via path) {
		p, _, client := startGRPC(t, distant+via.flows)
		stream := client.Open(linkedCall).Say(hello).Hear(hello)
		for range 2 {
			takes(t, "an echo", linkTime, func() { stream.Say("ping").Hear("ping") })
		}
		stream.Finish(codes.OK)
		p.AwaitMetric("deviceflow_links", 0)
	})
}

func TestACallInWhichTheServerSpeaksFirstCrossesTheLink(t *testing.T) {
	t.Parallel()
	each(t, relayedCalls, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, slowUp+via.flows)
		up.Handle(func(c *grpcrig.Call) error { return c.SendMsg("welcome") })
		client.Open(linkedCall).Hear("welcome").End(codes.OK)
	})
}

func TestAHeartbeatOvertakesAnUploadOnItsOwnConnection(t *testing.T) {
	t.Parallel()
	each(t, allCalls, func(t *testing.T, via path) {
		p, _, client := startGRPC(t, "network: {up: 10kB/s}\n"+via.flows)
		upload := client.Start(linkedCall, hello+field(2, noise(10*large)))
		p.AwaitMetric(uploading, 1)

		client.Call("/fl.Aggregator/Heartbeat", hello, codes.OK)
		equal(t, "uploads under way", p.Metrics()[uploading], 1)
		upload.Cancel()
		p.AwaitMetric("deviceflow_links", 0)
	})
}

func TestASlowCallTakesNoneOfTheDispatchersTime(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, "network: {up: 10kB/s, down: 10kB/s}\nlimits: {connections: 1}\n"+heldCalls.flows)
	upload := client.Start(linkedCall, noise(large))
	defer upload.Cancel()
	p.AwaitMetric(uploading, 1)

	up.Handle(collect(noise(large)))
	download := client.Start(linkedCall, hello)
	defer download.Cancel()
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	p.AwaitMetric(downloading, 1)

	up.Handle(grpcrig.Echo)
	client.Call(linkedCall, hello, codes.OK)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestASlowLinkTripsNoTimeoutOfACall(t *testing.T) {
	t.Parallel()
	each(t, allCalls, func(t *testing.T, via path) {
		const limits = "limits: {read_timeout: 500ms, idle_timeout: 500ms, upstream_timeout: 500ms}\n"
		_, _, client := startGRPC(t, limits+"network: {up: 700kB/s, down: 700kB/s, latency: 1200ms}\n"+via.flows)
		client.Call(linkedCall, hello+field(2, noise(large)), codes.OK)
	})
}

func TestADelaysBandwidthChargesAllOfACall(t *testing.T) {
	t.Parallel()
	const bandwidth = "strategy: {delay: {bandwidth: 2389kB/s}}"
	weights := noise(large)
	for flows, send := range map[string]func(grpcrig.Client){
		"flows: [{id: f, match: {path: " + linkedCall + "}, " + bandwidth + "}]": func(c grpcrig.Client) {
			c.Start(linkedCall, largeStream()...).End(codes.OK)
		},
		presetFlow("openfl", bandwidth): func(c grpcrig.Client) {
			c.Start(openFLResults, openFLChunks("one", uint64(time.Now().UnixNano()), "train", weights)...).End(codes.OK)
		},
		presetFlow("flower", bandwidth): func(c grpcrig.Client) {
			const pushObject = "/flwr.proto.Fleet/PushObject"
			node := c.With("flwr-public-key-bin", "key")
			first, second := node.Start(pushObject, weights[:large/2]), node.Start(pushObject, weights[large/2:])
			first.End(codes.OK)
			second.End(codes.OK)
		},
	} {
		_, up, client := startGRPC(t, flows)
		up.Handle(collect(""))
		takes(t, flows, linkTime, func() { send(client) })
	}
}

func TestOpenFLsCallsShareTheirCollaboratorsLink(t *testing.T) {
	t.Parallel()
	profiles := "profiles: " + table(t, "device,latency\none,300ms\n") + "\n"
	_, up, client := startGRPC(t, profiles+presetFlow("openfl", "strategy: {batches: [1]}"))
	up.Handle(collect(""))
	takes(t, "GetTasks", linkTime, func() { client.Call("/openfl.aggregator.Aggregator/GetTasks", field(1, field(1, "one")), codes.OK) })
	for _, task := range []string{"validate", "train"} {
		takes(t, task, linkTime, func() { client.Start(openFLResults, openFLChunks("one", 1, task, "weights")...).End(codes.OK) })
	}
}

func TestPlainHTTP2CrossesTheLink(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		body := noise(large)
		for _, network := range []string{slowUp, slowDown, distant} {
			p, _ := start(t, network+via.flows)
			takes(t, "an echo under "+network, linkTime, func() {
				answer, err := postOverHTTP2(t, p, strings.NewReader(body))
				if err != nil {
					t.Fatal(err)
				}
				defer answer.Body.Close()
				got, _ := io.ReadAll(answer.Body)
				equal(t, "the status", answer.StatusCode, http.StatusOK)
				sameBytes(t, "the answer", string(got), body)
			})
		}
	})
}
