package h2

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/simdc/deviceflow/internal/wire"
)

// These tests speak in frames, over a pipe and on a fake clock. What real clients and servers make of the package is tested
// through package flow. No test here is parallel, because each checks the process's count of buffered bytes.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble runs a test on a fake clock, and checks that it leaves no byte buffered.
func inBubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, test)
	if n := Buffered(); n != 0 {
		buffered.Store(0)
		t.Errorf("%d bytes are still counted as buffered", n)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func fields(pairs ...string) (f Fields) {
	for i := 0; i < len(pairs); i += 2 {
		f = append(f, Field{Name: pairs[i], Value: pairs[i+1]})
	}
	return f
}

func post(pairs ...string) Fields {
	return append(fields(":method", "POST", ":scheme", "http", ":authority", "a", ":path", "/"), fields(pairs...)...)
}

// A peer is the other end of the connection under test. Its writes fail once that has closed, which its record shows.
type peer struct {
	*http2.Framer
	socket  net.Conn
	encoder *hpack.Encoder
	encoded bytes.Buffer

	mu sync.Mutex
	record
}

// A record is what a peer has read.
type record struct {
	counts map[http2.FrameType]int
	// These are by stream. The connection's credit is at zero.
	body, credit map[uint32]int
	resets       map[uint32]http2.ErrCode
	// goAway has the last GOAWAY as text.
	goAway string
	closed bool
}

func newPeer(t *testing.T) (*peer, *wire.Conn) {
	ours, theirs := net.Pipe()
	p := &peer{Framer: http2.NewFramer(ours, ours), socket: ours}
	p.AllowIllegalWrites = true
	p.encoder = hpack.NewEncoder(&p.encoded)
	p.record = record{
		counts: map[http2.FrameType]int{}, body: map[uint32]int{}, credit: map[uint32]int{}, resets: map[uint32]http2.ErrCode{},
	}
	t.Cleanup(func() {
		_ = ours.Close()
		synctest.Wait()
	})
	return p, wire.NewConn(theirs)
}

// listen records frames until the connection closes.
func (p *peer) listen() {
	for open := true; open; {
		frame, err := p.ReadFrame()
		open = err == nil
		p.mu.Lock()
		p.closed = !open
		if open {
			p.note(frame)
		}
		p.mu.Unlock()
	}
}

func (r *record) note(frame http2.Frame) {
	r.counts[frame.Header().Type]++
	switch f := frame.(type) {
	case *http2.DataFrame:
		r.body[f.StreamID] += len(f.Data())
	case *http2.WindowUpdateFrame:
		r.credit[f.StreamID] += int(f.Increment)
	case *http2.RSTStreamFrame:
		if _, known := r.resets[f.StreamID]; !known {
			r.resets[f.StreamID] = f.ErrCode
		}
	case *http2.GoAwayFrame:
		r.goAway = fmt.Sprintf("%v after %d: %s", f.ErrCode, f.LastStreamID, f.DebugData())
	}
}

// heard returns the record once nothing moves any more.
func (p *peer) heard() record {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.record
	r.counts, r.resets = maps.Clone(r.counts), maps.Clone(r.resets)
	r.body, r.credit = maps.Clone(r.body), maps.Clone(r.credit)
	return r
}

func (p *peer) encode(f Fields) []byte {
	p.encoded.Reset()
	for _, field := range f {
		_ = p.encoder.WriteField(field)
	}
	return p.encoded.Bytes()
}

func (p *peer) fields(id uint32, f Fields, end bool) {
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: p.encode(f), EndHeaders: true, EndStream: end})
}

// data sends size bytes of a body, whatever the windows say.
func (p *peer) data(id uint32, size int) {
	for ; size > 0; size -= frameSize {
		_ = p.WriteData(id, false, make([]byte, min(size, frameSize)))
	}
}

// An owner owns a stream under test. It takes what comes, and if it echoes, sends that back.
type owner struct {
	mu     sync.Mutex
	stream *Stream
	echoes bool
	in     Message
	err    error
	// keeps says that the owner does not close a stream that has broken.
	keeps bool
}

func (o *owner) Wake() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stream == nil {
		return
	}
	o.err = o.stream.Receive(&o.in)
	ended := false
	if o.echoes {
		var n int
		o.in.Head = fields(":status", "200")
		n, ended = o.stream.Send(&o.in)
		o.stream.Consume(n)
	}
	if ended || o.err != nil && !o.keeps {
		o.close()
	}
}

func (o *owner) close() {
	o.stream.Close()
	o.in.Body.Release()
}

func (o *owner) failure() error {
	synctest.Wait()
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// A served is a server's connection under test, with the peer that is its client. It echoes the requests for /echo.
type served struct {
	*peer
	conn *Conn
	// keeps is given to each owner.
	keeps bool

	ownersMu sync.Mutex
	owners   []*owner
}

var testOptions = ServerOptions{MaxHead: 8 << 10, ReadTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}

func echo() Fields {
	head := post()
	head[3].Value = "/echo"
	return head
}

// serveDeaf starts a server, whose peer has greeted it and reads nothing.
func serveDeaf(t *testing.T) *served {
	s := new(served)
	t.Cleanup(func() {
		for _, o := range s.accepted() {
			o.close()
		}
	})
	var w *wire.Conn
	s.peer, w = newPeer(t)
	options := testOptions
	options.Accept = func(stream *Stream) {
		o := &owner{stream: stream, echoes: stream.Head().Get(":path") == "/echo", keeps: s.keeps}
		stream.Watch(o)
		s.ownersMu.Lock()
		s.owners = append(s.owners, o)
		s.ownersMu.Unlock()
		o.Wake()
	}
	s.conn = NewServer(w, options)
	go func() { _ = s.conn.Serve() }()
	_, _ = io.WriteString(s.socket, http2.ClientPreface)
	_ = s.WriteSettings()
	return s
}

func serve(t *testing.T) *served {
	s := serveDeaf(t)
	go s.listen()
	synctest.Wait()
	return s
}

func (s *served) accepted() []*owner {
	synctest.Wait()
	s.ownersMu.Lock()
	defer s.ownersMu.Unlock()
	return s.owners
}

// A connected is a client's connection under test, with the peer that is its server.
type connected struct {
	*peer
	t    *testing.T
	conn *Conn
}

func connect(t *testing.T, settings ...http2.Setting) connected {
	p, w := newPeer(t)
	go func() {
		_, _ = io.CopyN(io.Discard, p.socket, int64(len(http2.ClientPreface)))
		_ = p.WriteSettings(settings...)
		p.listen()
	}()
	conn, err := Connect(t.Context(), w, func() {})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return connected{p, t, conn}
}

// open opens a stream, and sends a body of size bytes as far as it can.
func open(t *testing.T, conn *Conn, size int) (*owner, error) {
	o := new(owner)
	o.mu.Lock()
	defer o.mu.Unlock()
	m := &Message{Head: post()}
	_, _ = m.Body.Write(make([]byte, size))
	defer m.Body.Release()
	var err error
	if o.stream, err = conn.Open(m, o); err != nil {
		return nil, err
	}
	o.stream.Send(m)
	t.Cleanup(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.close()
	})
	return o, nil
}

func (c connected) open(size int) *owner {
	c.t.Helper()
	o, err := open(c.t, c.conn, size)
	if err != nil {
		c.t.Fatal(err)
	}
	return o
}

// takesStreams reports whether the connection lets another stream be opened, and opens it if so.
func (c connected) takesStreams() bool {
	synctest.Wait()
	_, err := open(c.t, c.conn, 0)
	return err == nil
}
