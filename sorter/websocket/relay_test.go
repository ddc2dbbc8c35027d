package websocket_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// A peer is a [websocket.Conn] that follows its script, and then waits until it is told that nothing more comes.
type peer struct {
	script
	// last is closed when the relay has sent the peer its last. It is nil for a peer that hangs up at the end of its script.
	last chan struct{}
	once sync.Once
}

func (p *peer) Receive() ([]byte, error) {
	if len(p.input) == 0 && p.last != nil {
		<-p.last
	}
	return p.script.Receive()
}

func (p *peer) Write(data []byte) (int, error) {
	if h, _ := ws.ReadHeader(bytes.NewReader(data)); h.OpCode == ws.OpClose {
		p.CloseWrite()
	}
	return p.script.Write(data)
}

func (p *peer) CloseWrite() {
	if p.last != nil {
		p.once.Do(func() { close(p.last) })
	}
}

func (*peer) Reset()       {}
func (*peer) Broken() bool { return false }

// dataFrames returns the frames of the whole messages with which a device's bytes begin, as they are.
func dataFrames(stream []byte) (messages []byte) {
	in := bytes.NewReader(stream)
	var partial []byte
	for {
		f, err := readFrame(in)
		if err != nil || f.Header.OpCode == ws.OpClose {
			return messages
		}
		if f.Header.OpCode.IsControl() {
			continue
		}
		if partial = append(partial, ws.MustCompileFrame(f)...); f.Header.Fin {
			messages, partial = append(messages, partial...), nil
		}
	}
}

// FuzzRelay searches every message for a field that none has, so the server must get all that comes before a fault.
func FuzzRelay(f *testing.F) {
	compressed := ws.NewTextFrame([]byte("\xaa\x56\xca\xce\xcc\x4b\x51\xb2\x32\xac\x05\x00"))
	compressed.Header.Rsv = ws.Rsv(true, false, false)
	text := func(s string) ws.Frame { return ws.NewTextFrame([]byte(s)) }
	for _, socketIO := range []bool{false, true} {
		f.Add(fromDevice(text(`{"kind": 1}`), compressed, ws.NewCloseFrame(nil)), uint8(3), socketIO)
		f.Add(fromDevice(ws.NewFrame(ws.OpText, false, []byte(`42["a",`)), ws.NewPingFrame(nil),
			ws.NewFrame(ws.OpContinuation, true, []byte("{}]"))), uint8(0), socketIO)
		f.Add(fromDevice(text(`451-/n,1["a",{"num":0}]`), text("3"), ws.NewBinaryFrame(make([]byte, 200))), uint8(200), socketIO)
	}
	matcher, err := match.Match{JSON: map[string]string{"data.kind": "a value that no seed has"}}.Compile()
	if err != nil {
		f.Fatal(err)
	}
	matcher.ForMessages(match.WebSocket)

	f.Fuzz(func(t *testing.T, input []byte, step uint8, socketIO bool) {
		p := pump.New(pump.Options{Log: slog.New(slog.DiscardHandler), MaxStream: 1 << 20, MaxBuffered: 1 << 30})
		p.SetRoutes([]*pump.Route{{Rule: pump.Rule{Matcher: matcher}}})
		origin := pump.Origin{Carrier: match.WebSocket, Path: []byte("/")}
		o := websocket.Options{Pump: p, Origin: origin, MaxMessage: 4096, Compressed: true}
		if socketIO {
			o.Origin.Query = []byte("EIO=4&transport=websocket")
		}
		var fault error
		o.Warn = func(err error) { fault = err }
		device := &peer{script: script{input: slices.Clone(input), step: int(step) + 1}}
		server := &peer{last: make(chan struct{})}
		websocket.Relay(device, server, o)

		sent, got := dataFrames(input), dataFrames(server.Bytes())
		switch {
		case p.Counts() != pump.Counts{}:
			t.Errorf("the pump is left with %+v", p.Counts())
		case fault == nil && len(got) != len(sent):
			t.Errorf("the server got %d bytes of messages, want %d", len(got), len(sent))
		case !socketIO && !bytes.HasPrefix(sent, got): // Socket.IO's heartbeats overtake
			t.Errorf("the server got %q, want the start of %q", got, sent)
		}
		told, err := readFrame(device)
		if (fault == nil) != errors.Is(err, io.EOF) || fault != nil && ws.CheckHeader(told.Header, ws.StateClientSide) != nil {
			t.Errorf("after the fault %v, the device got %+v (error: %v)", fault, told, err)
		}
	})
}

func TestAHandshakeKeepsOnlyCompressionThatSurvivesADrop(t *testing.T) {
	head := func(extensions ...string) wire.Lines {
		lines := wire.Lines("a first line\r\n")
		for _, value := range extensions {
			lines = lines.Add("sec-websocket-extensions", value)
		}
		return lines
	}
	const name = "Sec-WebSocket-Extensions"
	offer := websocket.LimitOffer(head("x-webkit-deflate-frame, permessage-deflate; client_max_window_bits", "permessage-deflate"))
	if got, want := string(offer.Get(name)), "permessage-deflate;client_max_window_bits,permessage-deflate"; got != want {
		t.Errorf("the offer is %q, want %q", got, want)
	}
	for given, want := range map[string]string{
		"": "",
		"permessage-deflate; server_max_window_bits=12":  "permessage-deflate;server_max_window_bits=12;client_no_context_takeover",
		"permessage-deflate; client_no_context_takeover": "permessage-deflate;client_no_context_takeover",
	} {
		answer, compressed := websocket.LimitAnswer(head(given))
		if got := string(answer.Get(name)); got != want || compressed != (want != "") {
			t.Errorf("%q became %q (compressed: %v), want %q", given, got, compressed, want)
		}
	}
}
