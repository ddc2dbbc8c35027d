package websocket_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// A script is a socket that returns its input in pieces of step bytes, with a time-out before each, and records its output.
type script struct {
	bytes.Buffer
	input    []byte
	step     int
	timedOut bool
}

func (s *script) Receive() ([]byte, error) {
	s.timedOut = !s.timedOut
	switch {
	case s.timedOut:
		return nil, os.ErrDeadlineExceeded
	case len(s.input) == 0:
		return nil, io.EOF
	}
	piece := slices.Clone(s.input[:min(s.step, len(s.input))])
	s.input = s.input[len(piece):]
	return piece, nil
}

func (*script) Close() error { return nil }
func (*script) Abort()       {}

func fromDevice(frames ...ws.Frame) (data []byte) {
	for _, f := range frames {
		data = append(data, ws.MustCompileFrame(ws.MaskFrame(f))...)
	}
	return data
}

// readFrame returns the next frame. Its error is io.EOF if there is none.
func readFrame(in io.Reader) (f ws.Frame, err error) {
	if f.Header, err = ws.ReadHeader(in); err != nil {
		return f, err
	}
	var payload bytes.Buffer
	if _, err := io.CopyN(&payload, in, f.Header.Length); err != nil {
		return f, io.ErrUnexpectedEOF
	}
	f.Payload = payload.Bytes()
	return f, nil
}

func drain(p *websocket.Pipe) (string, error) {
	var all []byte
	for {
		piece, err := p.Receive()
		all = append(all, piece...)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return string(all), err
		}
	}
}

func TestPipeJoinsFramesAndAnswersControl(t *testing.T) {
	for _, step := range []int{1, 3, 1000} {
		socket := &script{step: step, input: fromDevice(
			ws.NewFrame(ws.OpBinary, false, []byte("a stream ")), ws.NewPingFrame([]byte("there?")),
			ws.NewFrame(ws.OpContinuation, true, []byte("of ")), ws.NewBinaryFrame(nil), ws.NewBinaryFrame([]byte("bytes")),
			ws.NewCloseFrame(nil), ws.NewBinaryFrame([]byte("too late")),
		)}
		if got, err := drain(websocket.NewDevicePipe(socket)); got != "a stream of bytes" || !errors.Is(err, io.EOF) {
			t.Errorf("in steps of %d: got %q and %v", step, got, err)
		}
		pong, closing := expect.Must(readFrame(socket)), expect.Must(readFrame(socket))
		if pong.Header.OpCode != ws.OpPong || string(pong.Payload) != "there?" || closing.Header.OpCode != ws.OpClose {
			t.Errorf("in steps of %d: the device got %+v and %+v, want a pong and a close", step, pong, closing)
		}
	}
}

func TestPipeToAServerIsReadAsADevice(t *testing.T) {
	socket, data := new(script), bytes.Repeat([]byte("0123456"), 10_000)
	if _, err := websocket.NewServerPipe(socket).Write(data); err != nil {
		t.Fatal(err)
	}
	if got, _ := drain(websocket.NewDevicePipe(&script{input: socket.Bytes(), step: 999})); got != string(data) {
		t.Errorf("got %d bytes that differ from the %d written", len(got), len(data))
	}
}

func TestPipeTellsOfAFault(t *testing.T) {
	for want, input := range map[ws.StatusCode][]byte{
		ws.StatusUnsupportedData: fromDevice(ws.NewTextFrame([]byte("text"))),
		ws.StatusProtocolError:   ws.MustCompileFrame(ws.NewBinaryFrame([]byte("unmasked"))),
	} {
		socket := &script{input: input, step: 100}
		_, err := drain(websocket.NewDevicePipe(socket))
		fault, _ := errors.AsType[websocket.Fault](err)
		if sent, _ := ws.ParseCloseFrameData(expect.Must(readFrame(socket)).Payload); fault.Code != want || sent != want {
			t.Errorf("got the error %v and sent the code %d, want %d", err, sent, want)
		}
	}
}
