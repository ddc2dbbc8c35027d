package flow_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

var chunkedOK = rig.Head("HTTP/1.1 200 OK", "Transfer-Encoding: chunked")

// saysAndCloses returns a handler that ends its connection after text.
func saysAndCloses(text string) rig.Handler {
	return func(c *rig.Conn, _ *rig.Message) {
		_ = c.Send(text)
		c.Close()
	}
}

func TestAnswersArriveAsSent(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name, method, sent string
		closes             bool   // the upstream closes after it
		want, trailer      string // want: if not what was sent
	}{
		{name: "nothing is invented", sent: rig.Answer(200, "<html>")},
		{name: "case, order and repeats", sent: rig.Head("HTTP/1.1 200 Fine, thanks", "set-cookie: b=2; Path=/", "content-length: 1",
			"Date: Tue, 15 Nov 1994 08:12:31 GMT", "Set-Cookie: a=1; weird", "server: x", "X-Empty:") + "x"},
		{name: "redirect", sent: rig.Answer(302, "", "Location: /elsewhere")},
		{name: "error", sent: rig.Answer(503, "busy", "Retry-After: 7")},
		{name: "unknown status with no reason", sent: rig.Head("HTTP/1.1 599 ", "Content-Length: 0")},
		{name: "HEAD", method: "HEAD", sent: rig.Head("HTTP/1.1 200 OK", "Content-Length: 1234")},
		{name: "HEAD with no length", method: "HEAD", sent: rig.Head("HTTP/1.1 200 OK")},
		{name: "204", sent: rig.Head("HTTP/1.1 204 No Content")},
		{name: "304", sent: rig.Head("HTTP/1.1 304 Not Modified", `ETag: "a"`, "Content-Length: 1234")},
		{name: "binary that claims to be gzip", sent: rig.Answer(200, noise(33<<10), "Content-Encoding: gzip")},
		{name: "large body", sent: rig.Answer(200, noise(large))},
		{name: "long header", sent: rig.Answer(200, "x", "X-Long: "+strings.Repeat("v", 60<<10))},
		{name: "unasked 100", sent: rig.Head("HTTP/1.1 100 Continue") + rig.Answer(201, "x"), want: rig.Answer(201, "x")},
		{
			name: "hop-by-hop headers",
			sent: rig.Answer(200, "x", "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5", "X-End: 1", "Proxy-Authenticate: Basic"),
			want: rig.Answer(200, "x", "X-End: 1"),
		},
		{name: "Connection: close", sent: rig.Answer(200, "x", "Connection: close"), closes: true, want: rig.Answer(200, "x")},
		{name: "chunks", sent: chunkedOK + rig.Chunk("ab") + rig.Chunk(noise(large)) + "0\r\n\r\n", want: chunkedOK + "ab" + noise(large)},
		{name: "trailer", sent: chunkedOK + rig.Chunk("ab") + "0\r\nX-Sum: 7\r\n\r\n", want: chunkedOK + "ab", trailer: "7"},
		{
			name: "chunks beside a length",
			sent: rig.Head("HTTP/1.1 200 OK", "Content-Length: 1", "Transfer-Encoding: chunked") + rig.Chunk("abc") + "0\r\n\r\n",
			want: chunkedOK + "abc",
		},
		{name: "until the close", sent: rig.Head("HTTP/1.1 200 OK") + "all of it", closes: true, want: chunkedOK + "all of it"},
		{name: "HTTP/1.0", sent: rig.Head("HTTP/1.0 200 OK", "Content-Length: 1") + "x", closes: true, want: rig.Answer(200, "x")},
		{name: "and the connection is still good", sent: rig.Answer(200, "x")},
	}
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		device := p.Device()
		for _, test := range tests {
			up.Handle(rig.Says(test.sent))
			if test.closes {
				up.Handle(saysAndCloses(test.sent))
			}
			got, err := device.Say(rig.Head(cmp.Or(test.method, "GET")+" / HTTP/1.1", "Host: a")).ReadHead()
			if err == nil && test.method != http.MethodHead {
				err = device.ReadBody(got)
			}
			if err != nil {
				t.Fatalf("%s: %v, after %q", test.name, err, got.Head)
			}
			sameBytes(t, test.name, got.Head+got.Body, cmp.Or(test.want, test.sent))
			equal(t, test.name+": trailer", got.Trailer.Get("X-Sum"), test.trailer)
		}
	})
}

// The upstream sends each part only once the device has the one before.
func TestAnswersStreamAsTheyCome(t *testing.T) {
	t.Parallel()
	sized := rig.Head("HTTP/1.1 200 OK", "Content-Length: 6")
	tests := []struct{ sent, heard []string }{
		{sent: []string{sized, "one", "two"}},
		{sent: []string{sized + "one", "two"}},
		{sent: []string{chunkedOK, rig.Chunk("one"), rig.Chunk("two"), "0\r\n\r\n"}},
		{sent: []string{chunkedOK + rig.Chunk("one"), rig.Chunk("two"), "0\r\n\r\n"}},
		{sent: []string{rig.Head("HTTP/1.1 200 OK"), "one", "two"}, heard: []string{chunkedOK, rig.Chunk("one"), rig.Chunk("two")}},
	}
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		answering := make(chan *rig.Conn, 1)
		up.Handle(func(c *rig.Conn, _ *rig.Message) { answering <- c })
		for i, test := range tests {
			if test.heard == nil {
				test.heard = test.sent
			}
			device := p.Say(rig.Request("GET /events", ""))
			up.Await(i + 1)
			server := <-answering
			for j, part := range test.sent {
				if err := server.Send(part); err != nil {
					t.Fatal(err)
				}
				device.Hear(test.heard[j])
			}
		}
	})
}

func TestAnswerCutShortNeverLooksWhole(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		for _, test := range []struct{ version, sent string }{
			{"1.1", rig.Head("HTTP/1.1 200 OK", "Content-Length: 10") + "half"},
			{"1.1", chunkedOK + rig.Chunk("half")},
			{"1.1", chunkedOK + "a\r\nhalf"},
			{"1.0", chunkedOK + rig.Chunk("half")}, // for which a plain close would be a proper end
		} {
			up.Handle(saysAndCloses(test.sent))
			if got, err := p.Say(rig.Head("GET / HTTP/"+test.version, "Host: a")).ReadMessage(); err == nil {
				t.Errorf("%q reached an HTTP/%s device as the whole answer %q", test.sent, test.version, got.Head+got.Body)
			}
		}
	})
}

func TestBrokenAnswerIsABadGateway(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		broken := []string{"", "HTTP/1.1 200 OK\r\nContent-", "SSH-2.0-OpenSSH\r\n\r\n",
			rig.Head("HTTP/1.1 200 OK", "Content-Length: many")}
		for _, sent := range broken {
			up.Handle(saysAndCloses(sent))
			p.Say(rig.Request("POST /", "x")).Answer(http.StatusBadGateway)
		}
		equal(t, "requests, none of which may be repeated", len(up.Received()), len(broken))
	})
}

func TestEarlyAnswerToALargeUpload(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p := rig.Open(t, file(rig.Script(t, func(c *rig.Conn) {
			if _, err := c.ReadHead(); err == nil {
				_ = c.Send(rig.Answer(http.StatusForbidden, "not yours"))
				<-t.Context().Done() // and reads no more
			}
		}), via.flows))
		device := p.Device()
		var uploading sync.WaitGroup
		uploading.Go(func() { _ = device.Send(rig.Request("PUT /", strings.Repeat("x", 16<<20))) }) // more than sockets buffer
		defer uploading.Wait()
		defer device.Close()
		equal(t, "answer", device.Answer(http.StatusForbidden).Body, "not yours")
	})
}

func TestUpstreamConnectionIsReusedUntilItCloses(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		device := p.Device()
		for range 3 {
			device.Say(rig.Request("POST /", "before")).Answer(http.StatusOK)
		}
		equal(t, "connections", len(up.Connections()), 1)

		up.Connections()[0].CloseWrite()
		device.Say(rig.Request("POST /", "after")).Answer(http.StatusOK)
		up.Want("before", "before", "before", "after")
	})
}

func TestSurplusOfAnAnswerNeverReachesTheNextDevice(t *testing.T) {
	t.Parallel()
	p, up := start(t, "")
	up.Handle(rig.Says(rig.Answer(200, "first") + rig.Answer(200, "surplus")))
	equal(t, "first answer", p.Say(rig.Request("POST /", "")).Answer(http.StatusOK).Body, "first")
	up.Handle(rig.Echo)
	equal(t, "second answer", p.Say(rig.Request("POST /", "second")).Answer(http.StatusOK).Body, "second")
}

func TestWebSocketPassesThrough(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, strategy: {batches: [1]}}]")
	up.Handle(func(c *rig.Conn, _ *rig.Message) {
		_ = c.Send(rig.Head("HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade",
			"Sec-WebSocket-Accept: yes") + "hello")
		frame := make([]byte, 4)
		if _, err := io.ReadFull(c, frame); err == nil {
			_ = c.Send(fmt.Sprintf("heard %s", frame))
		}
		c.Close()
	})
	device := p.Say(rig.Head("GET /ws HTTP/1.1", "Host: a", "Connection: keep-alive, Upgrade", "Upgrade: websocket",
		"Sec-WebSocket-Key: k"))
	rig.Contains(t, device.Answer(http.StatusSwitchingProtocols).Head, "Upgrade: websocket\r\n", "Connection: Upgrade\r\n",
		"Sec-WebSocket-Accept: yes\r\n")
	rig.Contains(t, up.Await(1)[0].Head, "Upgrade: websocket\r\n", "Connection: Upgrade\r\n", "Sec-WebSocket-Key: k\r\n")
	device.Hear("hello")
	device.Say("\x81\x02hi").Hear("heard \x81\x02hi")
	device.HearClose()
}

func TestUpgradeToHTTP2IsNotPassedOn(t *testing.T) {
	t.Parallel()
	p, up := start(t, "")
	p.Say(rig.Head("GET / HTTP/1.1", "Host: a", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c",
		"HTTP2-Settings: AA")).Answer(http.StatusOK)
	equal(t, "head", up.Await(1)[0].Head, rig.Head("GET / HTTP/1.1", "Host: a"))
}
