package flow_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

// post returns the head of a request that has these fields, and no framing but theirs.
func post(fields ...string) string {
	return rig.Head(append([]string{"POST / HTTP/1.1", "Host: a"}, fields...)...)
}

func sized(n int) string { return post(fmt.Sprint("Content-Length: ", n)) }

var inChunks = post("Transfer-Encoding: chunked")

// storedBodies counts the large bodies that a flow has in the embedded store, whole or not.
func storedBodies(t *testing.T, p *rig.Proxy, id string) int {
	t.Helper()
	bodies := expect.Must(p.Store.Shelf(t.Context(), id)).Bodies()
	return len(expect.Must(bodies.(interface{ Names() ([]string, error) }).Names()))
}

// leftNothing checks that no request so far was forwarded, counted or kept.
func leftNothing(t *testing.T, p *rig.Proxy, up *rig.Upstream, via path) {
	t.Helper()
	up.Want()
	equal(t, "stored bodies", storedBodies(t, p, "f"), 0)
	if via != passing {
		status := p.Status("f")
		equal(t, "counts", status.Counts, rig.Counts{})
		equal(t, "shelved bytes", status.ShelvedBytes, 0)
		p.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 0)
	}
}

func TestBadRequestsAreRefusedAndLeaveNothing(t *testing.T) {
	t.Parallel()
	tests := []struct {
		name, sent string
		status     int
		says       string
	}{
		{"declared body too large", sized(1<<20 + 1), 413, "limits.body"},
		{"too large to be invited", post("Expect: 100-continue", "Content-Length: 2000000"), 413, "limits.body"},
		{"chunks too large", inChunks + rig.Chunk(noise(large)) + rig.Chunk(noise(large)) + "0\r\n\r\n", 413, "limits.body"},
		{"headers too large", post("X-Long: " + strings.Repeat("v", 8<<10)), 431, "limits.headers"},
		{"target too long", rig.Request("POST /"+strings.Repeat("v", 8<<10), ""), 431, "limits.headers"},

		{"head cut short", "POST / HTTP/1.1\r\nHost: a\r\n", 400, "cut short"},
		{"body cut short", sized(10) + "half", 400, "cut short"},
		{"large body cut short", sized(large) + noise(large-1), 400, "cut short"},
		{"chunks cut short", inChunks + rig.Chunk("half"), 400, "cut short"},
		{"large chunks cut short", inChunks + rig.Chunk(noise(large)), 400, "cut short"},
		{"trailer cut short", inChunks + rig.Chunk("all") + "0\r\nX-Sum: 1\r\n", 400, "cut short"},

		{"not HTTP", "hello\r\n\r\n", 400, "malformed"},
		{"another version", rig.Head("POST / HTTP/3.0", "Host: a"), 400, "malformed"},
		{"no version", rig.Head("POST /", "Host: a"), 400, "malformed"},
		{"space in the target", rig.Head("POST /a b HTTP/1.1", "Host: a"), 400, "malformed"},
		{"control byte in the target", rig.Head("POST /a\rb HTTP/1.1", "Host: a"), 400, "malformed"},
		{"no Host", rig.Head("POST / HTTP/1.1", "Content-Length: 0"), 400, "malformed"},
		{"two Hosts", post("Host: b"), 400, "malformed"},
		{"bare LF", "POST / HTTP/1.1\nHost: a\n\n", 400, "CRLF"},
		{"bare CR in a value", post("X-A: 1\rX-B: 2"), 400, "malformed"},
		{"NUL in a value", post("X-A: 1\x002"), 400, "malformed"},
		{"no colon", post("X-A"), 400, "malformed"},
		{"folded header", post("X-A: 1", " X-B: 2"), 400, "folded"},
		{"bad chunk size", inChunks + "zz\r\nx\r\n0\r\n\r\n", 400, "chunk"},
		{"chunk longer than it says", inChunks + "1\r\nxyz\r\n0\r\n\r\n", 400, "chunk"},

		{"length and chunks", post("Content-Length: 5", "Transfer-Encoding: chunked") + "0\r\n\r\n", 400, "malformed"},
		{"two lengths", post("Content-Length: 1", "content-length: 2") + "xy", 400, "malformed"},
		{"list of lengths", post("Content-Length: 1, 2") + "xy", 400, "malformed"},
		{"negative length", sized(-1), 400, "malformed"},
		{"signed length", post("Content-Length: +1") + "x", 400, "malformed"},
		{"length past 64 bits", post("Content-Length: 18446744073709551617") + "x", 400, "malformed"},
		{"space before the colon", post("Content-Length : 1") + "x", 400, "malformed"},
		{"tab before the colon", post("Content-Length\t: 1") + "x", 400, "malformed"},
		{"unknown coding", post("Transfer-Encoding: gzip, chunked") + "0\r\n\r\n", 400, "malformed"},
		{"coding with no framing", post("Transfer-Encoding: identity") + "x", 400, "malformed"},
		{"chunked twice", post("Transfer-Encoding: chunked", "Transfer-Encoding: chunked") + "0\r\n\r\n", 400, "malformed"},
		{"chunks in HTTP/1.0", rig.Head("POST / HTTP/1.0", "Transfer-Encoding: chunked") + "0\r\n\r\n", 400, "malformed"},
	}
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, "limits: {body: 1MiB, headers: 8KiB}\n"+via.flows)
		for _, test := range tests {
			device := p.Say(test.sent)
			if test.says == "cut short" {
				device.CloseWrite()
			}
			got, err := device.ReadMessage()
			if err != nil || got.Status != test.status || !strings.Contains(got.Body, test.says) {
				t.Errorf("%s: got %q (error: %v), want %d and %q", test.name, got.Head+got.Body, err, test.status, test.says)
				continue
			}
			device.HearClose()
		}
		leftNothing(t, p, up, via)
		p.Say(rig.Request("POST /", noise(1<<20))).Answer(via.status) // exactly the limit
	})
}

func TestStalledRequestsTimeOut(t *testing.T) {
	t.Parallel()
	each(t, allPaths, func(t *testing.T, via path) {
		p, up := start(t, "limits: {read_timeout: 1s}\n"+via.flows)
		var devices []*rig.Device
		for _, sent := range []string{"POST / HT", sized(10) + "half", sized(large) + noise(large/2), inChunks + rig.Chunk("half")} {
			devices = append(devices, p.Say(sent))
		}
		silent := p.Device()
		for _, device := range devices {
			rig.Contains(t, device.Answer(http.StatusRequestTimeout).Body, "limits.read_timeout")
			device.HearClose()
		}
		silent.HearClose()
		leftNothing(t, p, up, via)
	})
}

func TestTricklingHeadTimesOut(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "limits: {read_timeout: 1s}")
	device := p.Say("POST / HTTP/1.1\r\nX-Slow: ")
	var trickling sync.WaitGroup
	trickling.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); device.Send("v") == nil; {
			<-tick
		}
	})
	defer trickling.Wait()
	defer device.Close()
	device.Answer(http.StatusRequestTimeout)
}

func TestIdleConnectionIsClosed(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "limits: {idle_timeout: 50ms, read_timeout: 1h}")
	device := p.Say(rig.Request("GET /", ""))
	device.Answer(http.StatusOK)
	device.HearClose()
}

func refusedAsFull(t *testing.T, device *rig.Device, limit string) {
	t.Helper()
	answer := device.Answer(http.StatusTooManyRequests)
	rig.Contains(t, answer.Head+answer.Body, "Retry-After: ", "flow f ", limit)
}

func TestFullShelfRefusesUntilItDrains(t *testing.T) {
	t.Parallel()
	p, up := start(t, `
flows:
  - {id: f, match: {path: /}, reply: ack, limits: {shelved_bytes: 10KB}, strategy: {batches: [9], max_wait: 1h}}
  - {id: other, reply: ack, strategy: {batches: [1]}}`)
	body := noise(4000)
	p.Shelve("/", body, body)
	refusedAsFull(t, p.Say(rig.Request("POST /", body)), "limits.shelved_bytes")
	refusedAsFull(t, p.Say(sized(large)), "limits.shelved_bytes") // before the body is sent
	refusedAsFull(t, p.Say(inChunks+rig.Chunk(noise(large))+"0\r\n\r\n"), "limits.shelved_bytes")
	equal(t, "stored bodies", storedBodies(t, p, "f"), 0)
	p.Shelve("/other", "not held up")

	p.Tell("f", flow.Flush)
	p.AwaitStatus("f", "the space is back", func(s flow.Status) bool { return s.ShelvedBytes == 0 })
	p.Shelve("/", body)
	p.Await("f", rig.Counts{Received: 3, Delivered: 2, Shelved: 1})
	up.Await(3)
	up.Want(body, body, "not held up")
}

// An upload of unknown size must not fill the disk up to limits.body for a flow that has no room for it.
func TestChunkedUploadIsRefusedOnceItCannotFit(t *testing.T) {
	t.Parallel()
	each(t, []path{holding, acking}, func(t *testing.T, via path) {
		p, up := start(t, "limits: {shelved_bytes: 300KB}\n"+via.flows)
		refusedAsFull(t, p.Say(inChunks+rig.Chunk(noise(large))), "limits.shelved_bytes")
		leftNothing(t, p, up, via)
	})
}

func TestHeldLimits(t *testing.T) {
	t.Parallel()
	p, up := start(t,
		"flows: [{id: f, limits: {held: 2, shelved_bytes: 1KB}, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}]")
	first := p.Hold("f", rig.Request("POST /", noise(600)))
	refusedAsFull(t, p.Say(sized(600)), "limits.shelved_bytes")
	second := p.Hold("f", rig.Request("POST /", "second"))
	refusedAsFull(t, p.Say(rig.Request("POST /", "third")), "limits.held")

	p.Tell("f", flow.CloseRound)
	first.Answer(http.StatusOK)
	second.Answer(http.StatusOK)
	up.Want(noise(600), "second")
	// A request gives its room back just after its answer has been written.
	p.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 0)
	p.AwaitStatus("f", "no bytes are held", func(s flow.Status) bool { return s.ShelvedBytes == 0 })
	p.Hold("f", rig.Request("POST /", noise(1000))) // all the room is back
}

func TestConnectionsLimitWhatIsInFlight(t *testing.T) {
	t.Parallel()
	p, up := start(t, "limits: {connections: 3}\nflows: [{id: f, reply: ack, order: none, "+atOnce+"}]")
	release := up.Stall()
	p.Shelve("/", rig.Numbered("m", 10)...)
	up.Await(3)
	p.Await("f", rig.Counts{Received: 10, InFlight: 3, Shelved: 7})
	release()
	p.Await("f", rig.Counts{Received: 10, Delivered: 10})
}
