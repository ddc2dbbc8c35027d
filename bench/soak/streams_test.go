//go:build linux

package soak

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/simdc/deviceflow/internal/rig"
)

// A stream is either end of a WebSocket or of a two-way gRPC call.
type stream interface {
	send(body string) error
	// receive returns io.EOF once the other end has finished cleanly.
	receive() (body string, err error)
}

// A deviceStream is the device's end.
type deviceStream interface {
	stream
	finish()
	close()
}

// stream sends messages through one stream, and hears their echoes. It returns an error if that breaks for no cause that the sender gave.
func (s *sender) stream(ctx context.Context, r *replica) error {
	open, protocol := openWebSocket, "http/1.1"
	if s.kind.protocol == grpcStream {
		open, protocol = openCall, "h2"
	}
	c, err := r.dial(protocol)
	if err != nil {
		return err
	}
	defer c.Close()
	out, err := open(c, s.kind.path(), strconv.Itoa(s.device))
	if err != nil {
		return err
	}
	defer out.close()

	bursts := s.bursts()
	unechoed := make(chan *message, bursts*maxBurst)
	ctx, stopSending := context.WithCancel(ctx)
	defer stopSending()
	ended := make(chan error, 1)
	go func() {
		ended <- s.hearEchoes(out, unechoed)
		stopSending()
	}()

	provoked := false
	for ; bursts > 0 && ctx.Err() == nil; bursts-- {
		for _, m := range s.nextBurst(ctx) {
			unechoed <- m
			provoked = provoked || m.unwanted
			_ = out.send(m.body()) // hearEchoes learns why it failed
		}
		if s.hangsUp() {
			provoked = true
			c.hangUp()
			break
		}
	}
	out.finish()
	select {
	case err = <-ended:
	case <-time.After(rig.Patience):
		return os.ErrDeadlineExceeded
	}

	close(unechoed)
	rest := unknown
	if errors.Is(err, io.EOF) {
		rest, err = confirmed, nil
	}
	for m := range unechoed {
		s.ledger.recordOutcome(m, rest)
	}
	if provoked {
		return nil
	}
	return err
}

// hearEchoes reads a stream to its end. A sender has all its messages dropped or none, so each echo must be of the next that was sent.
func (s *sender) hearEchoes(from stream, unechoed <-chan *message) error {
	for {
		body, err := from.receive()
		if err != nil {
			return err
		}
		select {
		case m := <-unechoed:
			if body != m.body() {
				s.ledger.fault("in place of %v came an echo of %d bytes: %.40q", m, len(body), body)
			}
			s.ledger.recordOutcome(m, echoed)
		default:
			s.ledger.fault("device %d of %s heard an echo too many: %.40q", s.device, s.kind.id, body)
		}
	}
}

type webSocketStream struct{ conn *websocket.Conn }

func openWebSocket(c *connection, path, device string) (deviceStream, error) {
	dialer := websocket.Dialer{
		NetDial:           func(string, string) (net.Conn, error) { return c, nil },
		HandshakeTimeout:  rig.Patience,
		EnableCompression: oneIn(4),
	}
	conn, response, err := dialer.Dial("ws://cloud.test"+path, http.Header{"X-Device-Id": {device}})
	if err != nil {
		return nil, err
	}
	return webSocketStream{conn}, response.Body.Close()
}

func (w webSocketStream) send(body string) error {
	_ = w.conn.SetWriteDeadline(time.Now().Add(rig.Patience)) // it never fails
	return w.conn.WriteMessage(websocket.BinaryMessage, []byte(body))
}

func (w webSocketStream) receive() (string, error) {
	_, body, err := w.conn.ReadMessage()
	switch {
	case websocket.IsCloseError(err, websocket.CloseNormalClosure):
		return "", io.EOF
	case errors.Is(err, io.EOF):
		return "", io.ErrUnexpectedEOF
	}
	return string(body), err
}

func (w webSocketStream) finish() {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	_ = w.conn.WriteMessage(websocket.CloseMessage, goodbye) // receive tells of a break
}

func (w webSocketStream) close() { _ = w.conn.Close() }

// A callStream is either end of a gRPC call.
type callStream struct {
	messages interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
}

func (c callStream) send(body string) error {
	return c.messages.SendMsg(wrapperspb.Bytes([]byte(body)))
}

func (c callStream) receive() (string, error) {
	var body wrapperspb.BytesValue
	err := c.messages.RecvMsg(&body)
	return string(body.Value), err
}

// A deviceCall is a call that has its connection to itself.
type deviceCall struct {
	callStream
	call   grpc.ClientStream
	client *grpc.ClientConn
}

func openCall(c *connection, path, device string) (deviceStream, error) {
	// The connection has any TLS already.
	client, err := grpc.NewClient("passthrough:///cloud.test", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return c, nil }))
	if err != nil {
		return nil, err
	}
	ctx := metadata.AppendToOutgoingContext(context.Background(), "x-device-id", device)
	call, err := client.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return deviceCall{callStream{call}, call, client}, nil
}

func (d deviceCall) finish() { _ = d.call.CloseSend() } // it never fails

func (d deviceCall) close() { _ = d.client.Close() }
