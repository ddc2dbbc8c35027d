package flow_test

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

var (
	idField = regexp.MustCompile(`X-Deviceflow-Id: \S+\r\n`)
	// The proxy may frame a chunked body anew.
	framingField = regexp.MustCompile(`(?i)(Content-Length|Transfer-Encoding): \S+\r\n`)
)

const multipart = "--b\r\nContent-Disposition: form-data; name=\"z\"\r\n\r\n1\r\n" +
	"--b\r\ncontent-disposition: form-data; name=\"a\"; filename=\"w.bin\"\r\n\r\n\x00\xff\r\n--b--\r\nepilogue"

func TestRequestsArriveAsSent(t *testing.T) {
	t.Parallel()
	const chunked = "POST / HTTP/1.1\r\nHost: cloud.test\r\nTransfer-Encoding: chunked\r\n\r\n"
	tests := []struct {
		name, sent string
		want       string // if not what was sent
	}{
		{name: "raw path and query", sent: rig.Request("POST //a/../b%2Fc?x=%20&x=+&y&=;", "x")},
		{name: "badly encoded path", sent: rig.Request("POST /100%/%zz/é?", "x")},
		{name: "absolute target", sent: rig.Request("POST http://cloud.test/a?b", "x")},
		{name: "unusual method", sent: rig.Request("REPORT /a", "x")},
		{name: "no body", sent: rig.Head("GET /a HTTP/1.1", "Host: cloud.test")},
		{name: "empty body", sent: rig.Request("PUT /a", "")},
		{name: "GET with a body", sent: rig.Request("GET /search", `{"q": 1}`)},
		{name: "case, order and repeats", sent: rig.Head(
			"PATCH / HTTP/1.1", "x-b: 2", "content-length: 1", "X-A: 1", "X-B: 3", "hOST: Cloud.Test:80",
			"X-Empty:", "x_under:  spaced  ", "X-Bytes: caf\xe9", "user-agent: a", "User-Agent: b") + "x"},
		{name: "cookies", sent: rig.Request("POST /", "x", `Cookie: b=2;a="1 1"; flag`, "Authorization: Bearer abc", "Cookie: c=3")},
		{name: "forwarding headers", sent: rig.Request("POST /", "x", "X-Forwarded-For: 192.0.2.1", "Via: 1.1 edge")},
		{name: "long header", sent: rig.Request("POST /", "x", "X-Long: "+strings.Repeat("v", 20<<10))},
		{name: "multipart", sent: rig.Request("POST /", multipart, "Content-Type: multipart/form-data; boundary=b")},
		{name: "form", sent: rig.Request("POST /", "b=%20&a=+", "Content-Type: application/x-www-form-urlencoded")},
		{name: "binary that claims to be gzip", sent: rig.Request("POST /", noise(33<<10), "Content-Encoding: gzip")},
		{name: "body of 256 KiB", sent: rig.Request("POST /", noise(256<<10))},
		{name: "body just over 256 KiB", sent: rig.Request("POST /", noise(256<<10+1))},
		{name: "large body", sent: rig.Request("POST /", noise(large))},
		{name: "spare CRLF ahead", sent: "\r\n" + rig.Request("POST /", "x"), want: rig.Request("POST /", "x")},
		{
			name: "hop-by-hop headers",
			sent: rig.Request("POST /", "x", "X-Hop: 1", "connection: keep-alive, x-hop", "Keep-Alive: timeout=5", "X-End: 1",
				"TE: trailers", "Proxy-Authorization: Basic eA==", "Proxy-Connection: keep-alive", "Upgrade: other"),
			want: rig.Request("POST /", "x", "X-End: 1"),
		},
		{name: "Connection names the framing", sent: rig.Request("POST /", "x", "Connection: Content-Length, Host"),
			want: rig.Request("POST /", "x")},
		{name: "chunks", sent: chunked + rig.Chunk("ab") + "1;ext=1\r\nc\r\n0\r\n\r\n", want: chunked + "abc"},
		{name: "no chunks", sent: chunked + "0\r\n\r\n", want: chunked},
		{name: "chunks and a trailer", sent: chunked + rig.Chunk("ab") + "0\r\nX-Sum: 1\r\n\r\n", want: chunked + "ab"},
		{name: "large chunks", sent: chunked + rig.Chunk(noise(large)) + rig.Chunk("end") + "0\r\n\r\n",
			want: chunked + noise(large) + "end"},
	}
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		device := p.Device() // one for all, so that what a request leaves behind shows in the next
		for i, test := range tests {
			device.Say(test.sent).Answer(via.status)
			got := up.Await(i + 1)[i]
			head := got.Head
			if via != passing {
				equal(t, test.name+": ids", len(idField.FindAllString(head, -1)), 1)
				head = idField.ReplaceAllString(head, "")
			}
			wantHead, wantBody, _ := strings.Cut(cmp.Or(test.want, test.sent), "\r\n\r\n")
			wantHead += "\r\n\r\n"
			if wantHead == chunked {
				equal(t, test.name+": framing fields", len(framingField.FindAllString(head, -1)), 1)
				head, wantHead = framingField.ReplaceAllString(head, ""), framingField.ReplaceAllString(wantHead, "")
			}
			sameBytes(t, test.name+": head", head, wantHead)
			sameBytes(t, test.name+": body", got.Body, wantBody)
		}
		equal(t, "requests", len(up.Received()), len(tests))
	})
}

func TestRequestsMayArriveByteByByte(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		device := p.Device()
		for _, b := range rig.Head("POST / HTTP/1.1", "Host: a",
			"Transfer-Encoding: chunked") + rig.Chunk("slow") + "0\r\nX-Sum: 1\r\n\r\n" {
			device.Say(string(b))
		}
		device.Answer(via.status)
		equal(t, "body", up.Await(1)[0].Body, "slow")
	})
}

func TestExpectContinue(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		for i, body := range []string{"small", noise(large)} {
			device := p.Say(rig.Head("PUT / HTTP/1.1", "Host: a", "Expect: 100-continue", fmt.Sprint("Content-Length: ", len(body))))
			device.Answer(http.StatusContinue)
			device.Say(body).Answer(via.status)
			got := up.Await(i + 1)[i]
			sameBytes(t, "body", got.Body, body)
			equal(t, "Expect", got.Header.Get("Expect"), "")
		}
	})
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	t.Parallel()
	p, up := start(t, `
flows:
  - {id: held, match: {path: /hold}, strategy: {batches: [1]}}
  - {id: acked, match: {path: /ack}, reply: ack, strategy: {batches: [1]}}`)
	device := p.Say(rig.Request("POST /hold", "1") + rig.Request("POST /ack", "2") + rig.Request("POST /pass",
		"3") + rig.Request("POST /hold", "4"))
	equal(t, "first", device.Answer(http.StatusOK).Body, "1")
	device.Answer(http.StatusAccepted)
	equal(t, "third", device.Answer(http.StatusOK).Body, "3")
	equal(t, "fourth", device.Answer(http.StatusOK).Body, "4")
	up.Await(4)
	up.Want("1", "2", "3", "4")
}

func TestConnectionEndsWhenTheDeviceAsks(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, _ := start(t, via.flows)
		for _, request := range []string{
			rig.Request("POST /", "x", "Connection: close"),
			rig.Request("POST /", "x", "connection: Close"),
			rig.Request("POST /", "x", "Connection: TE, close", "TE: trailers"),
			rig.Head("POST / HTTP/1.0", "Content-Length: 1") + "x",
		} {
			device := p.Say(request)
			if answer := device.Answer(via.status); answer.Header.Get("Connection") != "close" {
				t.Errorf("%q got %q, want Connection: close", request, answer.Head)
				continue
			}
			device.HearClose()
		}
	})
}

func TestHTTP10Devices(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p, up := start(t, via.flows)
		device := p.Say(rig.Head("GET /a HTTP/1.0", "Connection: Keep-Alive"))
		equal(t, "Connection", device.Answer(http.StatusOK).Header.Get("Connection"), "keep-alive")
		rig.Contains(t, up.Await(1)[0].Head, "GET /a HTTP/1.1\r\n", "Host: ")

		// It knows no chunks, so it learns of the end by the close.
		up.Handle(rig.Says(rig.Head("HTTP/1.1 200 OK", "Transfer-Encoding: chunked") + rig.Chunk("ab") + rig.Chunk("c") + "0\r\n\r\n"))
		answer := device.Say(rig.Head("GET /b HTTP/1.0", "Connection: Keep-Alive")).Answer(http.StatusOK)
		equal(t, "answer", answer.Head+answer.Body, rig.Head("HTTP/1.1 200 OK", "Connection: close")+"abc")
	})
}

func TestUpstreamHostReplacesTheDevices(t *testing.T) {
	t.Parallel()
	p, up := start(t, `
upstream_host: shared.test
flows:
  - {id: own, match: {path: /own}, upstream_host: "own.test:81", strategy: {batches: [1]}}
  - {id: acked, match: {path: /ack}, reply: ack, strategy: {batches: [1]}}`)
	for i, test := range []struct {
		path, host string
		status     int
	}{{"/pass", "shared.test", 200}, {"/own", "own.test:81", 200}, {"/ack", "shared.test", 202}} {
		p.Say(rig.Request("POST "+test.path, "x")).Answer(test.status)
		equal(t, test.path, strings.Join(up.Await(i + 1)[i].Header["Host"], " and "), test.host)
	}
}

func TestTargetAndHostDoNotChooseTheUpstream(t *testing.T) {
	t.Parallel()
	p, up := start(t, "")
	other := rig.NewUpstream(t)
	host := strings.TrimPrefix(other.URL, "http://")
	p.Say(rig.Head("GET "+other.URL+"/ HTTP/1.1", "Host: "+host)).Answer(http.StatusOK)
	p.Say(rig.Head("CONNECT "+host+" HTTP/1.1", "Host: "+host)).Answer(http.StatusMethodNotAllowed)
	equal(t, "requests at the named upstream", len(up.Received()), 1)
	equal(t, "connections to the other", len(other.Connections()), 0)
}

func TestIDs(t *testing.T) {
	t.Parallel()
	p, up := start(t, acking.flows)
	send := func(fields ...string) string {
		n := len(up.Received())
		answer := p.Say(rig.Request("POST /", "x", fields...)).Answer(http.StatusAccepted)
		equal(t, "the answer's body", answer.Body, fmt.Sprintf("{\"id\":%q}\n", answer.ID()))
		equal(t, "ids at the upstream", strings.Join(up.Await(n + 1)[n].Header["X-Deviceflow-Id"], " and "), answer.ID())
		return answer.ID()
	}
	keyed := send("Idempotency-Key: a")
	equal(t, "the id of the same key", send("idempotency-key: a"), keyed)

	seen := map[string]bool{keyed: true, "": true}
	for _, id := range []string{send(), send(), send("Idempotency-Key: b"), send("x-deviceflow-id: " + keyed)} {
		if seen[id] {
			t.Errorf("the id %q was given to another message", id)
		}
		seen[id] = true
	}
}
