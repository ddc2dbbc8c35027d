package h2

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// recorded returns the bytes that a peer sends in play.
func recorded(play func(*peer)) []byte {
	var out bytes.Buffer
	p := &peer{Framer: http2.NewFramer(&out, nil)}
	p.encoder = hpack.NewEncoder(&p.encoded)
	play(p)
	return out.Bytes()
}

// addSeeds adds a conversation with each kind of frame. The head begins a message in the peer's role.
func addSeeds(f *testing.F, head Fields) {
	for _, play := range []func(*peer){
		func(p *peer) {
			p.fields(1, head, false)
			_ = p.WriteDataPadded(1, false, []byte("hello"), make([]byte, 3))
			p.fields(1, fields("grpc-status", "0"), true)
			p.fields(3, append(slices.Clip(head), fields("content-length", "2")...), false)
			_ = p.WriteData(3, true, []byte("ab"))
		},
		func(p *peer) {
			block, priority := p.encode(head), http2.PriorityParam{Weight: 1}
			_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block[:1], PadLength: 1, Priority: priority})
			_ = p.WriteContinuation(1, true, block[1:])
			_ = p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}, http2.Setting{ID: http2.SettingHeaderTableSize})
			_ = p.WriteData(1, false, []byte("hello"))
			_ = p.WriteWindowUpdate(1, 2)
			_ = p.WriteWindowUpdate(0, 2)
			_ = p.WritePing(false, [8]byte{})
			_ = p.WriteRSTStream(1, http2.ErrCodeRefusedStream)
			_ = p.WriteGoAway(1, http2.ErrCodeNo, nil)
		},
	} {
		f.Add(recorded(play), uint8(0))
		f.Add(recorded(play), uint8(6))
	}
}

// feed sends input in pieces, whose size a byte gives, and hangs up.
func (p *peer) feed(input []byte, pieces uint8) {
	for piece := range slices.Chunk(input, 1<<(pieces%16)) {
		_, _ = p.socket.Write(piece)
	}
	synctest.Wait()
	_ = p.socket.Close()
	synctest.Wait()
}

// checkEnd checks a stream whose connection has closed.
func checkEnd(t *testing.T, o *owner, head Fields) {
	if o.failure() == nil && !o.in.Ended {
		t.Error("a stream has neither ended nor broken")
	}
	for _, f := range slices.Concat(head.Regular(), o.in.Trailer) {
		if strings.ContainsAny(f.Name, "\r\n\x00: ") || strings.ContainsAny(f.Value, "\r\n\x00") {
			t.Errorf("the field %q was let through", f)
		}
	}
}

// Whatever a client sends, the server does not panic or hang, ends all streams, frees all buffers, and accepts no field
// that would break a line of HTTP/1.1.
func FuzzServer(f *testing.F) {
	addSeeds(f, echo())
	addSeeds(f, post())
	f.Fuzz(func(t *testing.T, input []byte, pieces uint8) {
		inBubble(t, func(t *testing.T) {
			s := serve(t)
			s.feed(input, pieces)
			for _, o := range s.accepted() {
				if !o.stream.HeadTooLarge {
					checkEnd(t, o, o.stream.Head())
				}
			}
			equal(t, "open streams", s.conn.Streams(), 0)
		})
	})
}

// The same holds for the client, whatever a server sends.
func FuzzClient(f *testing.F) {
	addSeeds(f, fields(":status", "200", "content-type", "application/grpc"))
	f.Fuzz(func(t *testing.T, input []byte, pieces uint8) {
		inBubble(t, func(t *testing.T) {
			c := connect(t)
			owners := []*owner{c.open(0), c.open(10), c.open(2 * InitialWindow)}
			c.feed(input, pieces)
			<-c.conn.Ended()
			for _, o := range owners {
				checkEnd(t, o, o.in.Head)
			}
			equal(t, "open streams", c.conn.Streams(), 0)
		})
	})
}
