package flow_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// trainResults returns a file's flows: one, f, which takes the messages of uploads whose field 1 is train.
func trainResults(settings string) string {
	return "flows: [{id: f, each: message, match: {path: " + upload + `, proto: {"1": train}}, ` + settings + "}]\n"
}

func trained(content string) string { return grpcrig.Field(2, content) + grpcrig.Field(1, "train") }

const bufferedBytes = "deviceflow_stream_buffered_bytes"

// greetThenEcho is a server that speaks first.
func greetThenEcho(c *grpcrig.Call) error {
	if err := c.SendMsg("welcome"); err != nil {
		return err
	}
	return grpcrig.Echo(c)
}

func TestMessagesOfACallWaitTheirTurnInOrder(t *testing.T) {
	t.Parallel()
	for name, compress := range map[string]func(grpcrig.Client) grpcrig.Client{
		"plain": func(c grpcrig.Client) grpcrig.Client { return c }, "gzip": grpcrig.Client.Gzip, "deflate": grpcrig.Client.Deflate,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, up, client := startGRPC(t, trainResults(untilClosed))
			up.Handle(greetThenEcho)
			call := compress(client).Open(upload).Hear("welcome").Say(hello).Hear(hello)
			waiting := []string{trained("a"), hello, "", trained(noise(large)), trained("b")}
			call.Say(waiting...)
			_ = call.CloseSend() // it never fails
			p.Await("f", rig.Counts{Received: 3, Shelved: 3})
			client.Start(ping, "ping").Hear("welcome").Hear("ping").End(codes.OK)
			equal(t, "heard before the round closes", len(up.Calls()[0].Heard()), 1)

			p.Tell("f", flow.CloseRound)
			sameBytes(t, "echoes", call.End(codes.OK).Body(), strings.Join(waiting, "+"))
			p.Await("f", rig.Counts{Received: 3, Delivered: 3})
		})
	}
}

func TestDroppedMessagesLeaveTheirCallWhole(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, trainResults("strategy: {delay: {uniform: {min: 0s, max: 50ms}}, dropout: 0.3}"))
	const n = 500
	call := client.Open(upload)
	for _, name := range rig.Numbered("m", n) {
		call.Say(trained(name))
	}
	got := call.Finish(codes.OK).Messages
	for i := 1; i < len(got); i++ {
		if got[i-1] >= got[i] {
			t.Fatalf("%q came after %q", got[i], got[i-1])
		}
	}
	p.Await("f", rig.Counts{Received: n, Delivered: uint64(len(got)), Dropped: uint64(n - len(got))})
	if len(got) < n*6/10 || len(got) > n*8/10 {
		t.Errorf("%d of %d arrived, want about 70%%", len(got), n)
	}
}

func TestADroppedMessageMayResetItsCall(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, trainResults("drop_reply: reset, "+dropAll))
	ended := make(chan error, 1)
	up.Handle(func(c *grpcrig.Call) error {
		err := grpcrig.Echo(c)
		ended <- err
		return err
	})
	client.Open(upload).Say(hello).Hear(hello).Say(trained("a"), "behind").Finish(codes.Internal)
	if <-ended == nil {
		t.Error("the server saw an orderly end")
	}
	up.Want(hello)
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestHeldMessagesAreAbandonedWhenTheirCallEnds(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, trainResults(untilClosed))
	serverQuits := make(chan struct{})
	up.Handle(func(c *grpcrig.Call) error {
		select {
		case <-serverQuits:
		case <-c.Context().Done():
		}
		return nil
	})
	cancelled, ended := client.Open(upload).Say(trained("a")), client.Open(upload).Say(trained("b"), trained("c"))
	p.Await("f", rig.Counts{Received: 3, Shelved: 3})
	cancelled.Cancel()
	close(serverQuits)
	ended.End(codes.OK)
	p.AwaitMetric(bufferedBytes, 0)
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 3, Abandoned: 3})
}

func TestAStopEndsCallsWithHeldMessages(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, trainResults(untilClosed))
	call := client.Open(upload).Say(trained("a"))
	p.Await("f", rig.Counts{Received: 1, Shelved: 1})
	p.Stop()
	rig.Contains(t, call.End(codes.Unavailable).Status.Message(), "stopping")
}

func TestAFullCallIsNotReadUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, "limits: {stream_buffer: 1MB}\n"+trainResults(atOnce))
	up.Handle(collect("done"))
	p.Tell("f", flow.Pause)
	call, sent := client.Open(upload), make(chan struct{})
	go func() {
		defer close(sent)
		for range 8 {
			_ = call.SendMsg(trained(noise(large))) // the counts show a failure
		}
	}()
	p.AwaitLog("stream_buffer")
	p.Await("f", rig.Counts{Received: 2, Shelved: 2})
	p.Tell("f", flow.Resume)
	<-sent
	call.Finish(codes.OK)
	p.Await("f", rig.Counts{Received: 8, Delivered: 8})
}

func TestABadMessageEndsOnlyItsCall(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, "limits: {body: 100kB}\n"+trainResults(atOnce))
	other := client.Open(upload)
	for _, c := range []grpcrig.Client{client, client.Gzip()} {
		ended := c.Open(upload).Say(trained(strings.Repeat("x", 200_000))).End(codes.ResourceExhausted)
		rig.Contains(t, ended.Status.Message(), "limits.body")
	}
	p.AwaitLog("a message is too large")

	for body, says := range map[string]string{
		"\x00\x00\x00\x00\x09short": "inside a message", "\x00\x00": "inside a message",
		"\x07\x00\x00\x00\x00": "flag", "\x01\x00\x00\x00\x0bnot gzipped": "decompressed",
	} {
		fields := callRaw(t, p, body, "Grpc-Encoding", "gzip")
		equal(t, "code", fields.Get("Grpc-Status"), fmt.Sprint(int(codes.InvalidArgument)))
		rig.Contains(t, fields.Get("Grpc-Message"), says)
	}
	other.Say(trained("a")).Hear(trained("a")).Finish(codes.OK)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	p.AwaitMetric(bufferedBytes, 0)
}

func TestEachCallIsADeviceUnlessItNamesOne(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, trainResults("strategy: {dropout: {chance: 0.5, per: device}}"))
	arrivals := func(c grpcrig.Client) map[int]int {
		counts := map[int]int{}
		for range 30 {
			counts[len(c.Start(upload, trained("a"), trained("b"), trained("c")).End(codes.OK).Messages)]++
		}
		return counts
	}
	if counts := arrivals(client); len(counts) != 2 || counts[0]+counts[3] != 30 {
		t.Errorf("calls by the messages that arrived: %v; want some with none, and the others with all", counts)
	}
	equal(t, "fates of one named device", len(arrivals(client.With("x-device-id", "a"))), 1)
	equal(t, "received", p.AwaitSettled("f").Received, 180)
}

func TestCallsAtTwoReplicasAreTwoDevices(t *testing.T) {
	t.Parallel()
	up := grpcrig.NewServer(t, nil)
	text := file(up.URL, "shelf: "+redisrig.Start(t).URL()+"\n"+trainResults("strategy: {dropout: {chance: 0.5, per: device}}"))
	var fates [2][]int
	for i, p := range []*rig.Proxy{rig.Open(t, text), rig.Open(t, text)} {
		client := grpcrig.Dial(t, p.Listen, nil)
		for range 30 {
			fates[i] = append(fates[i], len(client.Start(upload, trained("a")).End(codes.OK).Messages))
		}
	}
	if slices.Equal(fates[0], fates[1]) {
		t.Errorf("the calls at both replicas have the fates %v", fates[0])
	}
}

func TestMessagesOfACallCrossTheLink(t *testing.T) {
	t.Parallel()
	_, up, client := startGRPC(t, slowUp+trainResults(atOnce))
	up.Handle(collect("done"))
	takes(t, "a large message", linkTime, func() { client.Call(upload, trained(noise(large)), codes.OK) })

	_, _, client = startGRPC(t, distant+trainResults(atOnce))
	takes(t, "many messages", linkTime, func() { client.Start(upload, trained("a"), trained("b"), hello, trained("c")).End(codes.OK) })
}

func TestAFlowForRequestsMayLookAtACallBeforeOneForMessages(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, `flows: [{id: calls, match: {proto: {"1": hello}}, `+atOnce+"}, "+trainResults(dropAll)[len("flows: ["):])
	equal(t, "taken whole", client.Start(upload, hello, trained("a")).End(codes.OK).Body(), hello+"+"+trained("a"))
	equal(t, "taken in parts", client.Start(upload, trained(noise(large)), hello, trained("b")).End(codes.OK).Body(), hello)
	p.Await("calls", rig.Counts{Received: 1, Delivered: 1})
	p.Await("f", rig.Counts{Received: 2, Dropped: 2})
}

func TestAFlowForRequestsLetsTheServerSpeakFirst(t *testing.T) {
	t.Parallel()
	each(t, []path{
		{name: "match", flows: `flows: [{id: f, match: {proto: {"1": hello}}, ` + dropAll + "}]"},
		{name: "device", flows: uploads(`device: {proto: "1"}, ` + dropAll)},
		{name: "digest", flows: uploads("key: body, " + dropAll)},
		{name: "link", flows: "network: {latency: 1ms}\n" + uploads(`key: {proto: "1"}, `+dropAll)},
	}, func(t *testing.T, via path) {
		p, up, client := startGRPC(t, via.flows)
		up.Handle(greetThenEcho)
		client.Open(upload).Hear("welcome").Say(hello).Hear(hello).Finish(codes.OK)
		up.Want(hello)
		p.AwaitLog("each: message")
		p.Await("f", rig.Counts{})
	})
}

func TestASlowFirstMessageIsStillMatched(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, `flows: [{id: f, match: {proto: {"1": hello}}, `+untilClosed+"}]")
	call := client.Open(upload)
	early := up.Await(1)[0]
	call.Say(hello)
	p.Await("f", rig.Counts{Received: 1, Shelved: 1})
	select {
	case <-early.Context().Done():
	case <-time.After(rig.Patience):
		t.Error("the call that gave the server the word is still open")
	}
	p.Tell("f", flow.CloseRound)
	call.Hear(hello).Finish(codes.OK)
	up.Want("", hello)
}

const joinCall = "/flwr.proto.FlowerService/Join"

// fitResult is a ClientMessage of Flower's that has a FitRes with the status OK.
var fitResult = grpcrig.Field(4, grpcrig.Field(1), grpcrig.Field(2, "weights"), grpcrig.Varint(3, 10))

func TestAClientOfStartServerOutlivesItsDrops(t *testing.T) {
	t.Parallel()
	const rounds = 20
	evaluated := grpcrig.Field(5, "loss")
	failed := grpcrig.Field(4, grpcrig.Field(1, grpcrig.Varint(1, 3), grpcrig.Field(2, "dropped by deviceflow")))
	p, up, client := startGRPC(t, "flows: [{id: f, preset: flower, strategy: {delay: 1ms, dropout: 0.5}}]")
	up.Handle(func(c *grpcrig.Call) error {
		for range 2 * rounds {
			_ = c.SendMsg("instruction") // Recv fails too
			if _, err := c.Recv(); err != nil {
				return err
			}
		}
		return nil
	})
	call := client.Open(joinCall)
	for range rounds {
		call.Hear("instruction").Say(fitResult).Hear("instruction").Say(evaluated)
	}
	call.End(codes.OK)

	heard := map[string]uint64{}
	for _, message := range up.Calls()[0].Heard() {
		heard[message]++
	}
	equal(t, "kinds of message", len(heard), 3)
	equal(t, "evaluations", heard[evaluated], rounds)
	p.Await("f", rig.Counts{Received: rounds, Delivered: heard[fitResult], Dropped: heard[failed]})
}

func TestAFlowChoosesAmongFlowersTransports(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"":                                    "Aborted substituted",
		"each: request,":                      "Aborted passed",
		`match: {proto: {"1.1": "7"}},`:       "Aborted passed",
		"each: message,":                      "OK substituted",
		"each: message, drop_reply: silent,":  "OK swallowed",
		"drop_reply: reset,":                  "Internal reset",
		"match: {headers: {x-site: berlin}},": "OK passed",
	} {
		p, _, client := startGRPC(t, "flows: [{id: f, preset: flower, "+settings+dropAll+"}]")
		check := func(when string) {
			joined, fate := client.Start(joinCall, fitResult).Wait(), "substituted"
			switch {
			case joined.Status.Code() != codes.OK:
				fate = "reset"
			case joined.Body() == fitResult:
				fate = "passed"
			case len(joined.Messages) == 0:
				fate = "swallowed"
			}
			pushed := client.Try(fleetAPI+"PushMessages", pushMessages(7, when, "train"))
			equal(t, settings+" "+when, fmt.Sprint(pushed.Status.Code(), " ", fate), want)
		}
		check("at first")
		p.Call("PUT /v1/flows/f", string(expect.Must(json.Marshal(p.Status("f").Config))), http.StatusOK)
		check("when put again")
	}
}

// The time-out of a call that has waited is written anew, and may take more digits than it had.
func TestACallKeepsItsMetadataWhenItsDeadlineIsShortened(t *testing.T) {
	t.Parallel()
	p := inMemory(t, file(grpcrig.Refusing(t), uploads("strategy: {delay: 5ms}")))
	fields := callRaw(t, p, "", "Grpc-Timeout", "1M")
	equal(t, "code", fields.Get("Grpc-Status"), fmt.Sprint(int(codes.Unavailable)))
}

// callRaw sends a body as an upload, with one more header field, and returns the fields of the answer and its trailer.
func callRaw(t *testing.T, p *rig.Proxy, body, name, value string) http.Header {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+p.Listen+upload, strings.NewReader(body))
	request.Header = http.Header{"Content-Type": {"application/grpc"}, name: {value}}
	answer, err := httpClient(t, 2, nil).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	_, _ = io.Copy(io.Discard, answer.Body) // the status shows a failure
	maps.Copy(answer.Header, answer.Trailer)
	return answer.Header
}
