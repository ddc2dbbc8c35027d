package flow_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/wire"
)

// answersItsBody takes the status of each answer from the request's body.
func answersItsBody(c *rig.Conn, m *rig.Message) {
	code, _ := strconv.Atoi(m.Body)
	_ = c.Send(rig.Answer(code, "because of "+m.Body))
}

func TestA500IsTriedFiveTimes(t *testing.T) {
	t.Parallel()
	p, up := start(t, acking.flows)
	up.Handle(answersItsBody)
	p.Shelve("/", "500", "200")
	s := p.Await("f", rig.Counts{Received: 2, Delivered: 1, Failed: 1})
	equal(t, "statuses", fmt.Sprint(s.Statuses), "map[200:1 500:5]")
	equal(t, "the last retried answer", s.LastRetried.Status+" "+s.LastRetried.Body, "500 because of 500")
	equal(t, "the last to arrive", up.Received()[5].Body, "200")
	p.AwaitMetric(`deviceflow_upstream_answers_total{flow="f",status="500"}`, 5)
}

func TestRetryNamesTheStatuses(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, reply: ack, order: none, max_attempts: 2, retry: {statuses: [404]}, "+atOnce+"}]")
	up.Handle(answersItsBody)
	p.Shelve("/", "404", "500", "503")
	s := p.Await("f", rig.Counts{Received: 3, Failed: 3})
	equal(t, "statuses", fmt.Sprint(s.Statuses), "map[404:2 500:1 503:1]")

	p, server, client := startGRPC(t, uploads("reply: ack, max_attempts: 2, retry: {statuses: [internal]}, "+atOnce))
	server.Handle(func(*grpcrig.Call) error { return status.Error(codes.Internal, "not now") })
	client.Call(upload, hello, codes.OK)
	s = p.Await("f", rig.Counts{Received: 1, Failed: 1})
	equal(t, "codes", fmt.Sprint(s.Statuses, s.LastError.Body), "map[INTERNAL:2]not now")
}

func TestErrorsUnderHoldAreCountedAndLogged(t *testing.T) {
	t.Parallel()
	p, up := start(t, holding.flows)
	up.Handle(answersItsBody)
	device := p.Device()
	for range 20 {
		device.Say(rig.Request("POST /", "500")).Answer(http.StatusInternalServerError)
	}
	s := p.Await("f", rig.Counts{Received: 20, Delivered: 20})
	equal(t, "statuses", fmt.Sprint(s.Statuses, s.Failing, " ", s.LastError.Status), "map[500:20] true 500")
	p.AwaitLog("held requests get its errors")

	p, server, client := startGRPC(t, uploads(atOnce))
	client.Call(upload, hello, codes.OK)
	server.Handle(func(*grpcrig.Call) error { return status.Error(codes.Internal, "") })
	client.Call(upload, hello, codes.Internal)
	equal(t, "codes", fmt.Sprint(p.Await("f", rig.Counts{Received: 2, Delivered: 2}).Statuses), "map[INTERNAL:1 OK:1]")
}

func TestRedirectsAreFollowedOnlyWithinTheUpstream(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, reply: ack, order: none, "+atOnce+"}]")
	elsewhere := rig.NewUpstream(t)
	locations := map[string]string{
		"/relative/a": "../final?x=1", "/by-host": "http://CLOUD.test:80/final", "/by-address": up.URL + "/relative/a",
		"/away": elsewhere.URL + "/final", "/ping": "/pong", "/pong": "/ping", "/secure": "https://cloud.test/secure",
	}
	up.Handle(func(c *rig.Conn, m *rig.Message) {
		if location := locations[strings.Fields(m.Head)[1]]; location != "" {
			_ = c.Send(rig.Answer(307+len(location)%2, "", "Location: "+location))
		} else {
			rig.Echo(c, m)
		}
	})
	p.Shelve("/relative/a", noise(large))
	for _, path := range []string{"/by-host", "/by-address", "/away", "/ping", "/secure"} {
		p.Shelve(path, path)
	}
	p.Await("f", rig.Counts{Received: 6, Delivered: 3, Failed: 3})
	final := map[string]string{}
	for _, m := range up.Received() {
		if target := strings.Fields(m.Head)[1]; strings.HasPrefix(target, "/final") {
			final[m.Body] = target
		}
	}
	equal(t, "targets", fmt.Sprint(len(final), final[noise(large)], final["/by-host"], final["/by-address"]), "3/final?x=1/final/final?x=1")
	elsewhere.Want()
}

// An upstream may answer 200 first, and read the body afterwards.
func TestAnEarlySuccessGetsTheWholeBody(t *testing.T) {
	t.Parallel()
	const size, part = 24 << 20, 1 << 20 // more than sockets buffer
	answers := map[string][2]string{
		"streamed": {rig.Head("HTTP/1.1 200 OK", "Transfer-Encoding: chunked"), rig.Chunk("ok") + rig.Chunk("")},
		"whole":    {rig.Answer(http.StatusOK, "ok"), ""},
	}
	for name, answer := range answers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each(t, allPaths, func(t *testing.T, via path) {
				got := make(chan int64, 1)
				p := rig.Open(t, file(rig.Script(t, func(c *rig.Conn) {
					_, err := c.ReadHead()
					_ = c.Send(answer[0])
					var read int64
					for n := int64(0); err == nil && read < size; read += n {
						time.Sleep(80 * time.Millisecond) // a slow reader is the point
						n, err = io.CopyN(io.Discard, c, part)
					}
					_ = c.Send(answer[1])
					got <- read
				}), via.flows))
				p.Say(rig.Request("PUT /", strings.Repeat("x", size))).Answer(via.status)
				equal(t, "bytes read", <-got, size)
				if via != passing {
					p.Await("f", rig.Counts{Received: 1, Delivered: 1})
				}
			})
		})
	}
}

func TestABodyThatWasCutOffIsNotDelivered(t *testing.T) {
	t.Parallel()
	sizes := []int{24 << 20}
	if wire.SeesAcknowledgements {
		sizes = append(sizes, 1<<20) // which fits in the proxy's own buffers
	}
	for _, size := range sizes {
		p := rig.Open(t, file(rig.Script(t, func(c *rig.Conn) {
			if _, err := c.ReadHead(); err == nil {
				_ = c.Send(rig.Answer(http.StatusOK, ""))
				time.Sleep(50 * time.Millisecond) // a server that takes a while to hang up
			}
		}), "flows: [{id: f, reply: ack, max_attempts: 2, "+atOnce+"}]"))
		p.Shelve("/", strings.Repeat("x", size))
		s := p.Await("f", rig.Counts{Received: 1, Failed: 1})
		equal(t, "kept, and tried", s.FailedKept+s.Retries, 2)
	}
}

func TestHeldRequestsFollowAChangeOfUpstream(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		p, old, send := over.start(t, uploads(untilClosed))
		answer := send.meanwhile(hello)
		awaitReceived(p, 1)
		next := over.serve(t)
		p.Call("PUT /v1/flows/f", fmt.Sprintf("{match: {path: %s}, upstream: %q, %s}", upload, next.url, untilClosed), http.StatusOK)
		p.Tell("f", flow.CloseRound)
		equal(t, "the answer", <-answer, outcome{succeeded, hello})
		equal(t, "at the old and the new upstream", fmt.Sprint(len(old.bodies()), len(next.bodies())), "0 1")
	})
}
