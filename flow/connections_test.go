package flow_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
)

func TestADeviceThatClosesItsSendingSideGetsItsAnswer(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		bodies := append(rig.Numbered("m", 20), noise(large))
		for _, body := range bodies {
			device := p.Say(rig.Request("POST /", body) + rig.Request("POST /", body))
			device.CloseWrite()
			for range 2 {
				rig.Contains(t, device.Answer(via.status).Head[:13], fmt.Sprint("HTTP/1.1 ", via.status, " "))
			}
		}
		up.Await(2 * len(bodies))
	})
}

func TestAHeldDeviceThatHalfClosesIsToldFromOneThatLeaves(t *testing.T) {
	t.Parallel()
	p, up := start(t, heldUntilClosed)
	waits, leavesLater := p.Hold("f", rig.Request("POST /", "waits")), p.Hold("f", rig.Request("POST /", "leaves later"))
	p.Hold("f", rig.Request("POST /", "leaves")).Close()
	for _, device := range []*rig.Device{waits, leavesLater} {
		device.CloseWrite()
	}
	waits.Hear("HTTP/1.")
	leavesLater.Hear("HTTP/1.")
	leavesLater.Reset()

	p.Tell("f", flow.CloseRound)
	waits.Hear(strings.TrimPrefix(rig.Answer(http.StatusOK, "waits"), "HTTP/1."))
	p.Await("f", rig.Counts{Received: 3, Delivered: 1, Abandoned: 2})
	up.Want("waits")
}

func TestAHalfCloseWorksOverTLS(t *testing.T) {
	t.Parallel()
	files := certs.New(t)
	p := inMemory(t, file(rig.NewUpstream(t).URL, "tls: {"+certAndKey(files)+"}\nflows: [{id: f, strategy: {delay: 20ms}}]"))
	conn, err := tls.Dial("tcp", p.Listen, trusting(t, files))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, rig.Request("POST /", "m"))
	_, _ = conn.CloseWrite(), conn.NetConn().(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	sameBytes(t, "the answer", string(answer), rig.Answer(http.StatusOK, "m"))
}

// The upstream here reads the second request of each connection, and hangs up.
func TestOnlyWhatIsSafeIsSentAgain(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		var posts atomic.Int64
		p := rig.Open(t, file(rig.Script(t, func(c *rig.Conn) {
			for first := true; ; first = false {
				m, err := c.ReadMessage()
				if err == nil && strings.HasPrefix(m.Head, "POST") {
					posts.Add(1)
				}
				if err != nil || !first {
					return
				}
				_ = c.Send(rig.Answer(http.StatusOK, m.Body, "Keep-Alive: timeout=600"))
			}
		}), via.flows))
		device := p.Device()
		for _, line := range []string{"GET /", "GET /", "PUT /", "DELETE /"} {
			equal(t, line, device.Say(rig.Request(line, "again")).Answer(http.StatusOK).Body, "again")
		}
		if via == holding {
			sameBytes(t, "a large body", device.Say(rig.Request("PUT /", noise(large))).Answer(http.StatusOK).Body, noise(large))
		}
		// A connection may have been idle for too long to be reused, and then the POST is its first request.
		sent := int64(0)
		rig.Until(t, "a POST meets a reused connection", func() bool {
			sent++
			answer, err := device.RoundTrip(rig.Request("POST /", "once"))
			return err == nil && answer.Status == http.StatusBadGateway
		})
		equal(t, "POSTs at the upstream", posts.Load(), sent)
	})
}

func TestAServerThatClosesBusyConnectionsCausesNoError(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{})
	p := inMemory(t, file(rig.Script(t, func(c *rig.Conn) {
		for {
			m, err := c.ReadMessage()
			if err != nil {
				return
			}
			rig.Echo(c, m)
			if m.Body == "last" {
				c.Close()
				closed <- struct{}{}
			}
		}
	}), ""))
	device := p.Device()
	for range 5 {
		for _, body := range append(rig.Numbered("m", 40), "last") { // so many that the pool stops looking first
			device.Say(rig.Request("POST /", body)).Answer(http.StatusOK)
		}
		<-closed
	}
}

func TestForwardedNamesTheDevice(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, "forwarded: true\n"+via.flows)
		p.Say(rig.Request("POST /", "m", "x-forwarded-for: 192.0.2.1", "X-Forwarded-Proto: https",
			"X-Forwarded-For: 192.0.2.2")).Answer(via.status)
		up.Await(1)
		dialHTTP2(t, p.Listen, nil)("m")
		for i, want := range []string{"[192.0.2.1, 192.0.2.2, 127.0.0.1] [http]", "[127.0.0.1] [http]"} {
			header := up.Await(2)[i].Header
			equal(t, "forwarded", fmt.Sprint(header.Values("X-Forwarded-For"), header.Values("X-Forwarded-Proto")), want)
		}
	})
}

func TestUpstreamHostAlsoHoldsForAnAbsoluteTarget(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, "upstream_host: service.test\n"+via.flows)
		for i, targets := range [][2]string{{"http://other.test/a%20b?c=http://d", "/a%20b?c=http://d"}, {"http://other.test?q", "/?q"}} {
			p.Say(rig.Request("POST "+targets[0], "m")).Answer(via.status)
			m := up.Await(i + 1)[i]
			equal(t, "target and host", strings.Fields(m.Head)[1]+" "+m.Header.Get("Host"), targets[1]+" service.test")
		}
	})
}

func TestUpstreamHostGivesTheTLSName(t *testing.T) {
	t.Parallel()
	files := certs.New(t)
	url := serveHTTPS(t, trusting(t, files, files), func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.TLS.ServerName)
	})
	p := inMemory(t, file(url, fmt.Sprintf("upstream_host: localhost:8443\nupstream_tls: {%s, ca: %q}", certAndKey(files), files.CA)))
	equal(t, "the name", p.Say(rig.Request("GET /", "")).Answer(http.StatusOK).Body, "localhost")
}
