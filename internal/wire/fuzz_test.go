package wire_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

const headLimit = 8 << 10

// A peer has sent text, which arrives in pieces, and keeps what it is sent.
type peer struct {
	net.Conn
	text     *strings.Reader
	piece    int
	received bytes.Buffer
}

func (p *peer) Read(b []byte) (int, error)     { return p.text.Read(b[:min(len(b), p.piece)]) }
func (p *peer) Write(b []byte) (int, error)    { return p.received.Write(b) }
func (*peer) SetReadDeadline(time.Time) error  { return nil }
func (*peer) SetWriteDeadline(time.Time) error { return nil }
func (*peer) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80} }

// A reading is what a parser makes of the first message of a text.
type reading struct {
	Start   string // the method and target, or the status
	Body    string
	Trailer http.Header // nil if empty
	Close   bool
	Rest    int // bytes left for the next message
}

func (r *reading) finish(body io.Reader, trailer *http.Header, rest func() int) *reading {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil
	}
	r.Body, r.Rest = string(data), rest()
	for name, values := range *trailer {
		if r.Trailer == nil && values != nil { // net/http also lists fields that were only announced
			r.Trailer = http.Header{}
		}
		if values != nil {
			r.Trailer[name] = values
		}
	}
	return r
}

// A side reads requests, or the answers to a method. Its readings are nil for what is refused.
type side struct{ answersTo string }

func (s side) begin(text string, piece int) (*peer, *wire.Conn, *wire.Head) {
	p := &peer{text: strings.NewReader(text), piece: piece}
	c, h := wire.NewConn(p), &wire.Head{}
	c.ReadTimeout = time.Hour
	var err error
	if s.answersTo == "" {
		err = c.ReadRequest(h, headLimit)
	} else {
		err = c.ReadAnswer(h, headLimit, []byte(s.answersTo))
	}
	if err != nil {
		return nil, nil, nil
	}
	return p, c, h
}

func (s side) ours(text string, piece int) *reading {
	p, c, h := s.begin(text, piece)
	if h == nil {
		return nil
	}
	r := &reading{Start: fmt.Sprint(h.Status), Close: h.Close}
	if s.answersTo == "" {
		method, target := h.Lines.Request()
		r.Start = fmt.Sprintf("%s %s", method, target)
	}
	return r.finish(&c.Body, &c.Body.Trailer, func() int { return p.text.Len() + c.Buffered() })
}

func (s side) theirs(text string) *reading {
	source := strings.NewReader(strings.TrimLeft(text, "\r\n"))
	in := bufio.NewReader(source)
	rest := func() int { return source.Len() + in.Buffered() }
	if s.answersTo == "" {
		r, err := http.ReadRequest(in)
		if err != nil {
			return nil
		}
		return (&reading{Start: r.Method + " " + r.RequestURI, Close: r.Close}).finish(r.Body, &r.Trailer, rest)
	}
	for {
		a, err := http.ReadResponse(in, &http.Request{Method: s.answersTo}) //nolint:bodyclose // it is in memory
		if err != nil {
			return nil
		}
		if a.StatusCode >= http.StatusOK || a.StatusCode == http.StatusSwitchingProtocols {
			return (&reading{Start: fmt.Sprint(a.StatusCode), Close: a.Close}).finish(a.Body, &a.Trailer, rest)
		}
	}
}

// passOn returns the first message of text as the next hop gets it, and its head.
func (s side) passOn(t *testing.T, text string) (message string, head wire.Lines) {
	p, c, h := s.begin(text, len(text))
	head = h.Lines
	if h.Length == wire.Chunked {
		head = head.Add("Transfer-Encoding", "chunked")
	}
	if err := wire.Stream(c, slices.Clone(head).End(), &c.Body, h.Length == wire.Chunked); err != nil {
		t.Fatalf("a body that can be read cannot be passed on: %v", err)
	}
	return p.received.String(), head
}

// check requires that a text is read in one way, however it is cut into pieces; that net/http reads it
// likewise or not at all; and that what is passed on is the same message, and no more.
func (s side) check(t *testing.T, text string, piece uint8) {
	ours := s.ours(text, len(text))
	if cut := s.ours(text, 1+int(piece)); !reflect.DeepEqual(ours, cut) {
		t.Fatalf("whole, it reads %#v, and in pieces %#v", ours, cut)
	}
	if ours == nil {
		return
	}
	// An HTTP/1.0 answer that says it is chunked is taken at its word. net/http would hand on the chunks' framing.
	_, _, h := s.begin(text, len(text))
	oldChunks := s.answersTo != "" && h.HTTP10 && h.Length == wire.Chunked
	if theirs := s.theirs(text); theirs != nil && !oldChunks {
		theirs.Close = theirs.Close || ours.Close // to close is always safe
		if !reflect.DeepEqual(ours, theirs) {
			t.Fatalf("we read %#v, and net/http %#v", ours, theirs)
		}
	}

	passed, head := s.passOn(t, text)
	if bytes.Count(head, []byte("\r")) != bytes.Count(head, []byte("\n")) || bytes.IndexByte(head, 0) >= 0 {
		t.Fatalf("%q is passed on with a NUL or a lone CR, at which the next hop may end a line", head)
	}
	for name := range head.Fields() {
		if textproto.TrimString(string(name)) != string(name) {
			t.Fatalf("%q is passed on with space around a name, which the next hop may trim", head)
		}
	}
	for reader, next := range map[string]*reading{"we": s.ours(passed, len(passed)), "net/http": s.theirs(passed)} {
		if next == nil && reader == "we" || next != nil && (next.Start != ours.Start || next.Body != ours.Body || next.Rest != 0) {
			t.Fatalf("%#v is passed on as %q, which %s read as %#v", ours, passed, reader, next)
		}
	}
}

const chunks = "3;x=y\r\nabc\r\n1\r\nd\r\n0\r\nX-Sum: 4\r\n\r\n"

func FuzzRequest(f *testing.F) {
	for _, text := range []string{
		"GET /a?b=c HTTP/1.1\r\nHost: h\r\nx-a:  one \r\n\r\nGET",
		"\r\nPOST http://h/ HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\nhi\r\n",
		"PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n" + chunks + "GET",
		"POST / HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\nx",
		"GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade, X-Hop\r\nUpgrade: websocket\r\nX-Hop: 1\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: h\r\nConnection: close\r\nCookie: " + strings.Repeat("a", 4<<10) + "\r\n\r\n",
	} {
		if (side{}).ours(text, 1) == nil {
			f.Errorf("%q is refused", text)
		}
		f.Add(text, uint8(0))
	}
	f.Add("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n"+chunks, uint8(9))
	f.Add("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\ncontent-length: 1\r\n\r\nx", uint8(9))
	f.Add("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"+chunks, uint8(9))
	f.Add("GET / HTTP/1.1\r\nHost: h\r\nConnection: TE, Close\r\nTE: trailers\r\n\r\n", uint8(9))
	f.Fuzz(side{}.check)
}

func FuzzAnswer(f *testing.F) {
	for _, text := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nx-a: one\r\n two\r\n\r\nhiHTTP",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 503 Busy\r\nRetry-After: 1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks,
		"HTTP/1.0 200\nConnection: keep-alive\n\nuntil the end",
		"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks,
		"HTTP/1.1 204 No Content\r\nConnection: close, X-Hop\r\nX-Hop: 1\r\nContent-Length: 9\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nframes",
		"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks,
	} {
		if (side{http.MethodGet}).ours(text, 1) == nil {
			f.Errorf("%q is refused", text)
		}
		f.Add(text, uint8(0), false)
	}
	f.Add("HTTP/1.1 200 OK\r\nContent-Length\t: 1\r\n\r\nxy", uint8(9), false)
	f.Add("HTTP/1.1 200 OK\r\nX-A: \x00\r\r\n\r\n", uint8(9), false)
	f.Fuzz(func(t *testing.T, text string, piece uint8, toHead bool) {
		if toHead {
			side{http.MethodHead}.check(t, text, piece)
		} else {
			side{http.MethodGet}.check(t, text, piece)
		}
	})
}
