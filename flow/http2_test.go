package flow_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

func postOverHTTP2(t *testing.T, p *rig.Proxy, body io.Reader) (*http.Response, error) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return (&http.Client{Transport: transport}).Post("http://"+p.Listen+"/", "text/plain", body)
}

func TestAStreamThatIsNotReadGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusOK, strings.Repeat("x", 8<<20))))
	p := rig.Open(t, file(up.URL, "limits: {idle_timeout: 1s, connections: 1}\nflows: [{id: f, strategy: {batches: [1]}}]"))
	unread, err := postOverHTTP2(t, p, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Body.Close()
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestAStreamedRequestIsPassedOnAsItComes(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, "upstream: "+rig.Script(t, func(c *rig.Conn) {
		if _, err := c.ReadHead(); err == nil {
			_ = c.Send(rig.Answer(http.StatusTeapot, ""))
		}
	}))
	body, never := io.Pipe()
	defer never.Close()
	answer, err := postOverHTTP2(t, p, body)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	equal(t, "status", answer.StatusCode, http.StatusTeapot)
}

func TestHeldCallsLeaveStreamsForOthers(t *testing.T) {
	t.Parallel()
	p, _, c := startGRPC(t, uploads(untilClosed))
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	for range 2000 {
		calls.Go(func() { c.In(ctx).Try(upload, "x") })
	}
	defer calls.Wait()
	defer cancel()
	p.Await("f", rig.Counts{Received: 2000, Shelved: 2000})
	c.Call(upload, "one too many", codes.ResourceExhausted)
	c.Call(ping, "a heartbeat", codes.OK)
}

func TestAConditionNarrowsItsPreset(t *testing.T) {
	t.Parallel()
	text := startUpText(t,
		`flows: [{id: f, preset: flower, upstream: "grpc://cloud.test", match: {proto: {"1.1": "42"}}, strategy: {dropout: 0}}]`)
	rig.Contains(t, text, "1.1: 42", "2.1.8: train*")
}

func TestTheBytesOfHeldCallsWaitAtTheDeviceAndCount(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, "limits: {shelved_bytes: 150KB}\n"+uploads(untilClosed))
	model := noise(4 << 20)
	held := []*grpcrig.Stream{client.Start(upload, model), client.Start(upload, model)}
	p.AwaitMetric(`deviceflow_shelved_bytes{flow="f"}`, 2*h2.InitialWindow)

	// This call is held before any of its bytes comes.
	late := client.Open(upload)
	awaitReceived(p, 3)
	rig.Contains(t, late.Say(model).End(codes.ResourceExhausted).Status.Message(), "shelved_bytes")

	p.Tell("f", flow.CloseRound)
	for _, call := range held {
		sameBytes(t, "a held call", call.End(codes.OK).Body(), model)
	}
	p.Await("f", rig.Counts{Received: 3, Delivered: 2, Abandoned: 1})
	p.AwaitMetric(`deviceflow_shelved_bytes{flow="f"}`, 0)
	equal(t, "calls at the server", len(up.Calls()), 2)
}

func TestACallWhoseAnswerIsNotReadGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, "limits: {idle_timeout: 1s, connections: 1}\n"+uploads(atOnce))
	client.Start(upload, noise(20<<20))
	awaitReceived(p, 1)
	client.Call(upload, hello, codes.OK)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestTheHeadOfAPlainRequestSuitsHTTP1(t *testing.T) {
	t.Parallel()
	p, up := start(t, "limits: {headers: 8KiB}")
	send := dialHTTP2(t, p.Listen, nil)
	equal(t, "outcome", send("m", "cookie", "a=1; b=2", "expect", "100-continue", "x-round", "7"), outcome{succeeded, "m"})
	head := up.Await(1)[0].Head
	rig.Contains(t, head, "\r\nCookie: a=1; b=2\r\n", "\r\nX-Round: 7\r\n", "\r\nContent-Length: 1\r\n")
	equal(t, "Expect is passed on", strings.Contains(head, "Expect"), false)
}
