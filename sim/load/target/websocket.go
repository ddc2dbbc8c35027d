package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A webSocketSender sends a message, and takes the next one that comes for the answer. Without a body it only listens.
type webSocketSender struct {
	endpoint *endpoint
	head     *head
	body     *template.Text // nil if there is none
	binary   bool
	oneWay   bool
}

func (c *compilation) webSocket() (_ *webSocketSender, err error) {
	s := &webSocketSender{endpoint: c.endpoint(c.url.target), oneWay: c.OneWay, binary: c.BodySize > 0 || !utf8.Valid(c.Body)}
	if s.head, err = c.head(http.MethodGet, userAgent); err != nil || c.Body == nil && c.BodySize == 0 {
		return s, err
	}
	s.body, err = c.body()
	return s, err
}

func (s *webSocketSender) Build(a *Attempt) error {
	if err := s.head.build(a); err != nil || s.body == nil {
		return err
	}
	return a.renderBody(s.body)
}

func (s *webSocketSender) Send(a *Attempt) {
	ctx, cancel := context.WithTimeout(a.Client.Device.open, a.Timeout)
	defer cancel()
	socket, refusal := s.socket(ctx, a)
	if socket == nil {
		a.Answer = refusal
		return
	}
	// A socket is given up after a time-out, since a late answer would be taken for the next message's.
	defer closeOnEnd(ctx, socket.conn)()
	answer, err := s.exchange(ctx, socket, a.body)
	if err == nil {
		a.Answer = Answer{Accepted: true, Status: StatusOK, Body: answer.data, TooLarge: answer.cut}
		return
	}
	socket.abort()
	a.Answer = unanswered(ctx, err)
	if closed, ok := errors.AsType[closeError](err); ok {
		a.Answer = Answer{Status: fmt.Sprint(closeStatus, closed.code), Reason: Reason(closed.reason)}
	} else if errors.Is(a.Answer.Err, ErrTimeout) && !s.oneWay {
		a.Answer.Err = fmt.Errorf("%w; if the service does not answer messages, say --one-way", ErrTimeout)
	}
}

func (s *webSocketSender) exchange(ctx context.Context, socket *socket, body []byte) (received, error) {
	if s.body != nil {
		kind := ws.OpText
		if s.binary {
			kind = ws.OpBinary
		}
		if !s.oneWay {
			socket.forgetReceived()
		}
		socket.write(kind, body)
	}
	if s.oneWay {
		return received{}, socket.ping(ctx) // The pong shows that the service has read all that came before.
	}
	return socket.next(ctx)
}

// socket returns the open WebSocket that the visit or its device has for the attempt's URL, or a new one.
// If there is none, the answer says why.
func (s *webSocketSender) socket(ctx context.Context, a *Attempt) (*socket, Answer) {
	client := a.Client
	list := lookUp(client.Device, s.endpoint, func() *socketList { return &socketList{all: map[*socket]bool{}} })
	_, target := a.lines.Request()
	for _, held := range client.sockets {
		if held.list == list && held.serves(target) {
			return held, Answer{}
		}
	}
	taken := list.take(target)
	if taken == nil {
		var refusal Answer
		if taken, refusal = s.open(ctx, client.Device, a.lines); taken == nil {
			return nil, refusal
		}
		list.add(taken)
	}
	client.sockets = append(client.sockets, taken)
	return taken, Answer{}
}

func (s *webSocketSender) open(ctx context.Context, device *Connections, head wire.Lines) (*socket, Answer) {
	conn, err := device.dial(ctx, s.endpoint)
	if err != nil {
		return nil, unanswered(ctx, err)
	}
	defer closeOnEnd(ctx, conn)()

	var refusal Answer
	dialer := dialerFor(head)
	dialer.OnStatusError = func(status int, reason []byte, _ io.Reader) {
		refusal = Answer{Status: fmt.Sprint(status), Reason: Reason("the upgrade was refused: " + string(reason))}
	}
	_, target := head.Request()
	path, query, _ := strings.Cut(string(target), "?")
	early, _, err := dialer.Upgrade(conn, &url.URL{Host: string(head.Get("Host")), Opaque: path, RawQuery: query})
	if err == nil {
		return newSocket(conn, early, string(target)), Answer{}
	}
	_ = conn.Close() // The handshake has failed already.
	if refusal.Status == "" {
		refusal = unanswered(ctx, fmt.Errorf("open the WebSocket: %w", err))
	}
	return nil, refusal
}

// dialerFor returns a dialer that sends a head's headers.
func dialerFor(head wire.Lines) (dialer ws.Dialer) {
	var headers wire.Lines
	for name, value := range head.Fields() {
		switch strings.ToLower(string(name)) {
		case "host":
		case "sec-websocket-protocol":
			dialer.Protocols = append(dialer.Protocols, strings.Fields(strings.ReplaceAll(string(value), ",", " "))...)
		default:
			headers = headers.Add(string(name), string(value))
		}
	}
	dialer.Header = ws.HandshakeHeaderBytes(headers)
	return dialer
}

// A socketList has one device's WebSockets to an endpoint. It has more than one only if the device's visits overlap.
type socketList struct {
	mu     sync.Mutex
	all    map[*socket]bool
	idle   []*socket
	closed bool
}

// take returns an idle socket for a target, or nil. It closes the idle sockets that it finds to be of no use.
func (l *socketList) take(target []byte) *socket {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, s := range slices.Backward(l.idle) {
		l.idle = l.idle[:i]
		if s.serves(target) {
			return s
		}
		delete(l.all, s)
		s.close()
	}
	return nil
}

func (l *socketList) add(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.list, l.all[s] = l, true
	if l.closed {
		s.close()
	}
}

func (l *socketList) giveBack(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = append(l.idle, s)
}

func (l *socketList) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for s := range l.all {
		s.close()
	}
}
