package flow_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
)

const bothReplies = `
flows:
  - {id: ack, match: {path: /ack}, reply: ack, strategy: {dropout: 0}}
  - {id: hold, match: {path: /hold}, strategy: {dropout: 0}}`

func TestAnIrregularAnswerStillDelivers(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]string{
		"one length twice":    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok",
		"bare line feeds":     "HTTP/1.0 200\nContent-Length: 2\n\nok",
		"a forbidden trailer": "HTTP/1.1 200 OK\r\nTrailer: Content-Type\r\nContent-Length: 2\r\n\r\nok",
		"a folded line":       "HTTP/1.1 200 OK\r\nX: a\r\n b\r\nContent-Length: 2\r\n\r\nok",
	} {
		t.Run(name, func(t *testing.T) {
			up := rig.NewUpstream(t)
			up.Handle(rig.Says(answer))
			p := rig.Open(t, "upstream: "+up.URL+bothReplies)
			p.Shelve("/ack", "x")
			p.Await("ack", rig.Counts{Received: 1, Delivered: 1})
			got := p.Say(rig.Request("POST /hold", "x")).Answer(http.StatusOK)
			if got.Body != "ok" || strings.Count(got.Head, "Content-Length") != 1 ||
				strings.Count(got.Head, "\n") != strings.Count(got.Head, "\r\n") {
				t.Errorf("the device got %q", got.Head+got.Body)
			}
		})
	}
}

func TestNoRequestHidesBehindATrailer(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := rig.Open(t, "upstream: "+up.URL+bothReplies)
	for _, trailer := range []string{"A: b\n\n", "\n"} {
		head := rig.Head("POST /ack HTTP/1.1", "Host: a", "Transfer-Encoding: chunked")
		d := p.Say(head + "0\r\n" + trailer + rig.Request("GET /second", ""))
		d.Answer(http.StatusBadRequest)
		d.HearClose()
	}
	up.Want()
}

func TestASpareLineBreakIsNoRequest(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, "upstream: "+rig.NewUpstream(t).URL+bothReplies)
	d := p.Say(rig.Request("POST /ack", "x") + "\r\n")
	d.Answer(http.StatusAccepted)
	d.CloseWrite()
	d.HearClose()
}

func TestASlowAnswerKeepsItsConnection(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"ack", "hold"} {
		up := rig.NewUpstream(t)
		var open atomic.Int64
		up.Handle(func(c *rig.Conn, _ *rig.Message) {
			if n := open.Add(1); n > 2 {
				t.Errorf("%s: %d requests at once", id, n)
			}
			_ = c.Send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n")
			time.Sleep(20 * time.Millisecond)
			open.Add(-1)
			_ = c.Send("x")
		})
		p := rig.Open(t, "limits: {connections: 2}\nupstream: "+up.URL+bothReplies)
		for range 10 {
			p.Say(rig.Request("POST /"+id, "x"))
		}
		p.Await(id, rig.Counts{Received: 10, Delivered: 10})
	}
}

func TestTheFileComesBeforeAFlowThatTheAPIChanged(t *testing.T) {
	t.Parallel()
	file := fmt.Sprintf("upstream: %s\nshelf: %s\nflows: [{id: ID, reply: ack, strategy: {batches: [1]}}]", rig.NewUpstream(t).URL,
		t.TempDir())
	p := rig.Open(t, strings.Replace(file, "ID,", "a,", 1))
	p.Call("PUT /v1/flows/a", "{reply: ack, strategy: {batches: [2]}}", http.StatusOK)
	p.Stop()

	p = rig.Open(t, strings.Replace(file, "ID,", "b,", 1))
	p.Shelve("/", "x")
	p.Await("b", rig.Counts{Received: 1, Delivered: 1})
}
