package flow_test

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/gobwas/httphead"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/gorilla/websocket"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// A socket is either end of a WebSocket, as gorilla/websocket has it. A goroutine reads it, and so answers pings.
type socket struct {
	*websocket.Conn
	t *testing.T
	// heard has the messages, and is closed once err says how the connection has ended. Binary ones begin with binaryMark.
	heard chan string
	pongs chan string
	err   error
}

const binaryMark = "binary:"

func newSocket(t *testing.T, conn *websocket.Conn) *socket {
	s := &socket{Conn: conn, t: t, heard: make(chan string, 1000), pongs: make(chan string, 10)}
	conn.SetPongHandler(func(data string) error {
		select {
		case s.pongs <- data:
		default:
		}
		return nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		defer close(s.heard)
		defer conn.Close()
		for {
			kind, data, err := conn.ReadMessage()
			if s.err = err; err != nil {
				return
			}
			if kind == websocket.BinaryMessage {
				data = append([]byte(binaryMark), data...)
			}
			s.heard <- string(data)
		}
	}()
	return s
}

func (s *socket) say(messages ...string) *socket {
	s.t.Helper()
	for _, message := range messages {
		kind := websocket.TextMessage
		data, isBinary := strings.CutPrefix(message, binaryMark)
		if isBinary {
			kind = websocket.BinaryMessage
		}
		w, err := s.NextWriter(kind) // this writer makes fragments of the size of the connection's buffer
		if err == nil {
			_, err = io.WriteString(w, data)
			err = errors.Join(err, w.Close())
		}
		if err != nil {
			s.t.Fatalf("say %.60q: %v", message, err)
		}
	}
	return s
}

func soon[T any](t *testing.T, what string, from <-chan T) (value T, open bool) {
	t.Helper()
	select {
	case value, open = <-from:
	case <-time.After(rig.Patience):
		t.Fatalf("still waiting for %s", what)
	}
	return value, open
}

func (s *socket) hear(messages ...string) *socket {
	s.t.Helper()
	for _, want := range messages {
		got, open := soon(s.t, fmt.Sprintf("%.60q", want), s.heard)
		if !open {
			s.t.Fatalf("the connection ended with %v, before %.60q", s.err, want)
		}
		sameBytes(s.t, "message", got, want)
	}
	return s
}

// hearEnd checks that the connection ends next, with a code, and returns the reason.
func (s *socket) hearEnd(code int) string {
	s.t.Helper()
	if got, open := soon(s.t, "the end", s.heard); open {
		s.t.Fatalf("heard %.60q, want the end", got)
	}
	closing, ok := errors.AsType[*websocket.CloseError](s.err)
	if !ok {
		closing = &websocket.CloseError{Code: websocket.CloseAbnormalClosure}
	}
	equal(s.t, "close code", closing.Code, code)
	return closing.Text
}

func (s *socket) control(kind int, data []byte) {
	s.t.Helper()
	if err := s.WriteControl(kind, data, time.Now().Add(rig.Patience)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *socket) ping() {
	s.t.Helper()
	s.control(websocket.PingMessage, []byte("there?"))
	pong, _ := soon(s.t, "a pong", s.pongs)
	equal(s.t, "pong", pong, "there?")
}

func (s *socket) goodbye(code int) {
	s.control(websocket.CloseMessage, websocket.FormatCloseMessage(code, "goodbye"))
}

// A socketServer is an upstream that accepts WebSockets.
type socketServer struct {
	t        *testing.T
	accepted chan *websocket.Conn
}

func newSocketServer(t *testing.T) socketServer {
	return socketServer{t, make(chan *websocket.Conn, 10)}
}

func (s socketServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if conn, err := (&websocket.Upgrader{EnableCompression: true}).Upgrade(w, r, nil); err == nil {
		s.accepted <- conn
	}
}

// start returns the server's URL.
func (s socketServer) start() string {
	server := httptest.NewServer(s)
	s.t.Cleanup(server.Close)
	return server.URL
}

// dial returns both ends of a new connection.
func (s socketServer) dial(dialer websocket.Dialer, url string) (device, server *socket) {
	s.t.Helper()
	conn, answer, err := dialer.Dial(url, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	_ = answer.Body.Close()
	return newSocket(s.t, conn), newSocket(s.t, <-s.accepted)
}

// whole is a client that makes no fragments of the tests' messages.
var whole = websocket.Dialer{WriteBufferSize: 2 * large}

// startSocket returns a proxy that has the rest of its file from text, and both ends of a connection through it.
func startSocket(t *testing.T, dialer websocket.Dialer, target, text string) (p *rig.Proxy, device, server *socket) {
	t.Helper()
	up := newSocketServer(t)
	p = inMemory(t, file(up.start(), text))
	device, server = up.dial(dialer, "ws://"+p.Listen+target)
	return p, device, server
}

// socketFlow returns a file's flows: one, f, which takes the messages at /ws whose kind is update.
func socketFlow(settings string) string {
	return "flows: [{id: f, each: message, match: {path: /ws, json: {kind: update}}, " + settings + "}]\n"
}

func jsonUpdate(content string) string {
	return fmt.Sprintf(`{"content": "%x", "kind": "update"}`, content)
}

func TestWebSocketMessagesWaitTheirTurnInOrder(t *testing.T) {
	t.Parallel()
	for name, dialer := range map[string]websocket.Dialer{
		"whole":                     whole,
		"fragmented":                {WriteBufferSize: 16},
		"compressed":                {WriteBufferSize: 2 * large, EnableCompression: true},
		"compressed and fragmented": {WriteBufferSize: 16, EnableCompression: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, device, server := startSocket(t, dialer, "/ws", socketFlow(untilClosed))
			device.say("hello")
			server.hear("hello")
			waiting := []string{
				jsonUpdate("a"), "behind", "", binaryMark + jsonUpdate(noise(large/2)), binaryMark + noise(99), jsonUpdate("b"),
			}
			device.say(waiting...)
			p.Await("f", rig.Counts{Received: 3, Shelved: 3})

			device.ping()
			server.ping()
			server.say("news", binaryMark+noise(large))
			device.hear("news", binaryMark+noise(large))
			equal(t, "messages before the round closes", len(server.heard), 0)

			p.Tell("f", flow.CloseRound)
			server.hear(waiting...)
			p.Await("f", rig.Counts{Received: 3, Delivered: 3})
			device.goodbye(4000)
			equal(t, "reason", server.hearEnd(4000), "goodbye")
			device.hearEnd(4000)
		})
	}
}

func TestOtherWebSocketsPassUntouched(t *testing.T) {
	t.Parallel()
	p, device, server := startSocket(t, whole, "/other", socketFlow(dropAll))
	device.say(jsonUpdate("a"))
	server.hear(jsonUpdate("a"))
	p.Await("f", rig.Counts{})
}

func TestWebSocketMessagesAreShapedUnderTLS(t *testing.T) {
	t.Parallel()
	up := newSocketServer(t)
	files := certs.New(t)
	url := strings.Replace(serveHTTPS(t, trusting(t, files, files), up.ServeHTTP), "https", "wss", 1)
	secure := fmt.Sprintf("tls: {%s}\nupstream_tls: {%[1]s, ca: %q}\n", certAndKey(files), files.CA)
	p := inMemory(t, file(url, secure+"flows: [{id: f, match: {json: {kind: update}}, "+dropAll+"}]"))
	device, server := up.dial(websocket.Dialer{TLSClientConfig: trusting(t, files)}, "wss://"+p.Listen)
	device.say(jsonUpdate("a"), binaryMark+noise(large)).goodbye(websocket.CloseNormalClosure)
	server.hear(binaryMark + noise(large)).hearEnd(websocket.CloseNormalClosure)
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestWebSocketsAtTwoReplicasShareARound(t *testing.T) {
	t.Parallel()
	up := newSocketServer(t)
	flows := socketFlow("round: {messages: 2}, strategy: {points: [{at: 0s, send: 2}]}")
	text := file(up.start(), "shelf: "+redisrig.Start(t).URL()+"\n"+flows)
	first, second := rig.Open(t, text), rig.Open(t, text)
	early, earlyServer := up.dial(whole, "ws://"+first.Listen+"/ws")
	late, lateServer := up.dial(whole, "ws://"+second.Listen+"/ws")
	early.say(jsonUpdate("a"))
	second.Await("f", rig.Counts{Received: 1, Shelved: 1})
	late.say(jsonUpdate("b"))
	earlyServer.hear(jsonUpdate("a"))
	lateServer.hear(jsonUpdate("b"))
	first.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestAWebSocketThatClosesCleanlyStillDelivers(t *testing.T) {
	t.Parallel()
	p, device, server := startSocket(t, whole, "/ws", socketFlow(untilClosed))
	device.say(jsonUpdate("a"), jsonUpdate("b")).goodbye(websocket.CloseNormalClosure)
	p.Await("f", rig.Counts{Received: 2, Shelved: 2})
	_ = device.Close()
	rig.Until(t, "the proxy answers the server's pings", func() bool {
		server.say("to nobody").control(websocket.PingMessage, nil)
		return len(server.pongs) > 0
	})
	p.Tell("f", flow.CloseRound)
	server.hear(jsonUpdate("a"), jsonUpdate("b")).hearEnd(websocket.CloseNormalClosure)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestHeldWebSocketMessagesAreAbandonedWhenTheConnectionEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(device, server *socket){
		"the device breaks off": func(device, server *socket) {
			_ = device.Close()
			server.hearEnd(websocket.CloseAbnormalClosure)
		},
		"the server breaks off": func(device, server *socket) {
			_ = server.Close()
			device.hearEnd(websocket.CloseAbnormalClosure)
		},
		"the server closes": func(device, server *socket) {
			server.goodbye(4001)
			device.hearEnd(4001)
			server.hearEnd(4001)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, device, server := startSocket(t, whole, "/ws", socketFlow(untilClosed))
			device.say(jsonUpdate("a"), jsonUpdate("b"))
			p.Await("f", rig.Counts{Received: 2, Shelved: 2})
			end(device, server)
			p.AwaitMetric(bufferedBytes, 0)
			p.Tell("f", flow.CloseRound)
			p.Await("f", rig.Counts{Received: 2, Abandoned: 2})
		})
	}
}

func TestAFullWebSocketNoticesThatItsDeviceHasGone(t *testing.T) {
	t.Parallel()
	p, device, server := startSocket(t, whole, "/ws", "limits: {stream_buffer: 1kB}\n"+socketFlow(untilClosed))
	device.say(jsonUpdate(noise(1000)), jsonUpdate("unread"))
	p.AwaitLog("stream_buffer")
	_ = device.NetConn().(*net.TCPConn).SetLinger(0) // the close is then a reset
	_ = device.Close()
	server.hearEnd(websocket.CloseAbnormalClosure)
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 1, Abandoned: 1})
}

func TestADroppedWebSocketMessageMayResetItsConnection(t *testing.T) {
	t.Parallel()
	p, device, server := startSocket(t, whole, "/ws", socketFlow("drop_reply: reset, "+dropAll))
	device.say("hello", jsonUpdate("a")).hearEnd(websocket.CloseAbnormalClosure)
	server.hear("hello").hearEnd(websocket.CloseAbnormalClosure)
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestAStopClosesWebSocketsWithHeldMessages(t *testing.T) {
	t.Parallel()
	p, device, _ := startSocket(t, whole, "/ws", socketFlow(untilClosed))
	device.say(jsonUpdate("a"))
	p.Await("f", rig.Counts{Received: 1, Shelved: 1})
	p.Stop()
	rig.Contains(t, device.hearEnd(websocket.CloseGoingAway), "stopping")
}

func TestABadWebSocketMessageClosesItsConnection(t *testing.T) {
	t.Parallel()
	garbled := ws.NewTextFrame([]byte("\xff\xff\xff"))
	garbled.Header.Rsv = ws.Rsv(true, false, false)
	raw := func(f ws.Frame) func(*socket) {
		return func(s *socket) { _ = ws.WriteFrame(s.NetConn(), f) } // the close code shows a failure
	}
	text := func(message string) func(*socket) {
		return func(s *socket) { _ = s.WriteMessage(websocket.TextMessage, []byte(message)) } // the close may come first
	}
	settings := "limits: {body: 100kB}\n" + socketFlow(atOnce)
	for _, test := range []struct {
		send func(*socket)
		code int
		says string
	}{
		{text(jsonUpdate(noise(200_000))), websocket.CloseMessageTooBig, "limits.body"},
		{text(jsonUpdate(strings.Repeat("x", 200_000))), websocket.CloseMessageTooBig, "limits.body"},
		{raw(ws.NewTextFrame([]byte("bare"))), websocket.CloseProtocolError, "masked"},
		{raw(ws.MaskFrame(ws.NewFrame(ws.OpContinuation, true, nil))), websocket.CloseProtocolError, "continuation"},
		{raw(ws.MaskFrame(garbled)), websocket.CloseInvalidFramePayloadData, "decompressed"},
	} {
		p, device, server := startSocket(t, websocket.Dialer{EnableCompression: true}, "/ws", settings)
		test.send(device)
		rig.Contains(t, device.hearEnd(test.code), test.says)
		server.hearEnd(websocket.CloseAbnormalClosure)
		p.AwaitLog(test.says)
		p.Await("f", rig.Counts{})
		p.AwaitMetric(bufferedBytes, 0)
	}
}

func TestWebSocketMessagesCrossTheLink(t *testing.T) {
	t.Parallel()
	body := binaryMark + noise(large)
	_, device, server := startSocket(t, whole, "/ws", "network: {up: 2389kB/s, down: 2389kB/s}\n"+socketFlow(atOnce))
	takes(t, "up", linkTime, func() { device.say(body); server.hear(body) })
	takes(t, "down", linkTime, func() { server.say(body); device.hear(body) })

	_, device, server = startSocket(t, whole, "/ws", distant+socketFlow(atOnce))
	takes(t, "a round trip of many messages", linkTime, func() {
		device.say(jsonUpdate("a"), jsonUpdate("b"), jsonUpdate("c"))
		server.hear(jsonUpdate("a"), jsonUpdate("b"), jsonUpdate("c")).say("thanks")
		device.hear("thanks")
	})
}

// echoWithContext answers each message with its content. It lets a client compress a message by reference to its earlier ones,
// which gorilla/websocket never does. It hangs up at a message that is not compressed.
func echoWithContext(w http.ResponseWriter, r *http.Request) {
	agree := func(offer httphead.Option) (httphead.Option, error) { return httphead.Option{Name: offer.Name}, nil }
	conn, buffered, _, err := ws.HTTPUpgrader{Negotiate: agree}.Upgrade(r, w)
	if err != nil {
		return
	}
	defer conn.Close()
	in := wsutil.Reader{Source: buffered, State: ws.StateServerSide | ws.StateExtended}
	var history []byte
	for {
		h, err := in.NextFrame()
		if err != nil || !h.Rsv1() {
			return
		}
		const lastBlock = "\x00\x00\xff\xff\x01\x00\x00\xff\xff"
		packed, _ := io.ReadAll(&in) // the client checks the echo
		message, _ := io.ReadAll(flate.NewReaderDict(bytes.NewReader(append(packed, lastBlock...)), history))
		history = append(history, message...)
		_ = wsutil.WriteServerMessage(conn, h.OpCode, message)
	}
}

// sendFromPage sends 60 similar updates as text or binary, of which some are large enough to go in fragments. It gives the
// numbers of those that come back unchanged, and -1 for any other.
const sendFromPage = `new Promise((resolve, reject) => {
	const noise = n => Array.from({length: n}, () => Math.random().toString(36).slice(2)).join('');
	const shared = noise(50);
	const sent = Array.from({length: 60}, (_, i) => JSON.stringify({i, pad: i %% 10 ? shared : noise(30000), kind: 'update'}));
	const socket = new WebSocket('ws://%s/ws'), back = [];
	socket.binaryType = 'arraybuffer';
	socket.onclose = event => reject(new Error('closed with ' + event.code + ' ' + event.reason));
	socket.onopen = () => {
		sent.forEach((text, i) => socket.send(i %% 3 ? text : new TextEncoder().encode(text)));
		socket.send('end');
	};
	socket.onmessage = ({data}) => {
		if (data === 'end') return resolve(back);
		back.push(sent.indexOf(typeof data === 'string' ? data : new TextDecoder().decode(data)));
	};
})`

func TestChromiumsCompressedMessagesSurviveDrops(t *testing.T) {
	t.Parallel()
	chromium := program.Need(t, "chromium")
	up := httptest.NewServer(http.HandlerFunc(echoWithContext))
	defer up.Close()
	p := inMemory(t, file(up.URL, socketFlow("strategy: {delay: {uniform: {min: 0s, max: 50ms}}, dropout: 0.4}")))
	tab := expect.Must(browser.Open(t.Context(), chromium))
	defer tab.Close()
	expect.Must(browser.Run(tab, chromedp.Navigate("http://"+p.Admin+"/metrics")))
	back, err := browser.Eval[[]int](tab, fmt.Sprintf(sendFromPage, p.Listen))
	if err != nil || len(back) < 20 || len(back) > 50 || back[0] < 0 || !slices.IsSorted(back) {
		t.Fatalf("got back the updates %v (error: %v), want about 36, whole and in order", back, err)
	}
	p.Await("f", rig.Counts{Received: 60, Delivered: uint64(len(back)), Dropped: uint64(60 - len(back))})
}
