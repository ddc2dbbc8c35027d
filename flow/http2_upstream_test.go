package flow_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// startNginx runs nginx with a server that speaks only HTTP/2 and has these settings, and returns its address.
func startNginx(t *testing.T, settings string) string {
	t.Helper()
	nginx, dir, address := program.Need(t, "nginx"), t.TempDir(), "127.0.0.1:"+program.FreePort(t)
	config := fmt.Sprintf(`daemon off; master_process off; pid pid; events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
	server { listen %s http2; %s }
}`, address, settings)
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	program.Start(t, exec.Command(nginx, "-p", dir, "-c", "config", "-e", "stderr"))
	rig.Until(t, "nginx listens", func() bool {
		c, err := net.Dial("tcp", address)
		return err == nil && c.Close() == nil
	})
	return address
}

// nginx sends GOAWAY after a number of requests on a connection, by default 1,000, and ignores those that are on their way.
func TestNoCallIsLostToNginxsGoAway(t *testing.T) {
	t.Parallel()
	each(t, uploadPaths, func(t *testing.T, via path) {
		const devices, calls = 30, 20
		up := grpcrig.NewServer(t, nil)
		nginx := startNginx(t, "keepalive_requests 25; location / { grpc_pass "+up.URL+"; }")
		p := inMemory(t, file("grpc://"+nginx, via.flows))
		var sent []string
		var running sync.WaitGroup
		for _, device := range rig.Numbered("device", devices) {
			bodies := append(rig.Numbered(device+"-", calls-1), device+noise(100_000))
			sent = append(sent, bodies...)
			send := dialGRPC(t, p.Listen, nil)
			running.Go(func() {
				for _, body := range bodies {
					equal(t, "verdict", send(body).verdict, succeeded)
				}
			})
		}
		running.Wait()
		if via.flows != "" {
			equal(t, "retries", p.Await("f", rig.Counts{Received: devices * calls, Delivered: devices * calls}).Retries, 0)
		}
		up.Want(sent...)
	})
}

// serveProtocols starts a server from net/http, which speaks HTTP/2 and perhaps HTTP/1.1, and returns its address.
func serveProtocols(t *testing.T, withHTTP1, secure bool, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(withHTTP1)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.Protocols.SetHTTP2(true)
	if secure {
		server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2"}}
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func echoBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the device checks what comes back
	_, _ = w.Write(body)
}

func TestPlainRequestsReachAnUpstreamThatSpeaksOnlyHTTP2(t *testing.T) {
	t.Parallel()
	paths := append([]path{{name: "pass, to a gRPC URL"}, {name: "pass, with TLS"}}, uploadPaths...)
	each(t, paths, func(t *testing.T, via path) {
		var received atomic.Int64
		secure := strings.HasSuffix(via.name, "TLS")
		address := serveProtocols(t, false, secure, func(w http.ResponseWriter, r *http.Request) {
			echoBody(w, r)
			received.Add(1)
		})
		text := file("http://"+address, via.flows)
		if secure {
			text = file("https://"+address, "upstream_tls: {insecure: true}")
		} else if strings.HasSuffix(via.name, "URL") {
			text = file("grpc://"+address, "")
		}

		p := inMemory(t, text)
		for _, over := range []protocol{overHTTP, overHTTP2} {
			send := over.dial(t, p.Listen, nil)
			for _, body := range []string{"small", "", noise(3 << 20)} {
				got := send(body)
				equal(t, "verdict", got.verdict, succeeded)
				if via.name != "ack" {
					sameBytes(t, "the answer", got.body, body)
				}
			}
		}
		if via.flows != "" {
			equal(t, "retries", p.Await("f", rig.Counts{Received: 6, Delivered: 6}).Retries, 0)
		}
		rig.Until(t, "each request has come once", func() bool { return received.Load() == 6 })
	})
}

func TestPlainRequestsReachNginxWithOnlyHTTP2(t *testing.T) {
	t.Parallel()
	p := inMemory(t, "upstream: http://"+startNginx(t, `location / { return 200 "$server_protocol $request_uri"; }`))
	device := p.Say(rig.Request("GET /model?round=1", ""))
	equal(t, "the answer", device.Answer(http.StatusOK).Body, "HTTP/2.0 /model?round=1")

	head, err := httpClient(t, 1, nil).Head("http://" + p.Listen + "/model")
	if err != nil {
		t.Fatal(err)
	}
	defer head.Body.Close()
	equal(t, "the length in the answer to HEAD", head.ContentLength, int64(len("HTTP/2.0 /model")))
}

func TestARequestIsNotRepeatedForAnUpstreamThatSpeaksBothAndHangsUp(t *testing.T) {
	t.Parallel()
	var received atomic.Int64
	p := inMemory(t, "upstream: http://"+serveProtocols(t, true, false, func(http.ResponseWriter, *http.Request) {
		received.Add(1)
		panic(http.ErrAbortHandler)
	}))
	p.Say(rig.Request("POST /", "once")).Answer(http.StatusBadGateway)
	equal(t, "requests", received.Load(), 1)
}

func TestOneAddressTakesHTTPAndGRPC(t *testing.T) {
	t.Parallel()
	address := serveProtocols(t, true, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Type") == "application/grpc+proto" {
			w.Header().Set("Content-Type", "application/grpc")
			defer w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		}
		echoBody(w, r)
		_ = http.NewResponseController(w).Flush()
	})
	for _, schemes := range [][2]string{{"http", "grpc"}, {"grpc", "http"}} {
		shared, own := schemes[0]+"://"+address, schemes[1]+"://"+address
		for flows, shaped := range map[string]uint64{"": 0, fmt.Sprintf(
			"flows: [{id: f, match: {path: %s}, %s}, {id: g, upstream: %q, match: {path: %[1]s}, %[2]s}]", upload, atOnce, own): 1,
		} {
			p := inMemory(t, file(shared, flows))
			for _, over := range []protocol{overHTTP, overGRPC} {
				equal(t, over.name+" to "+shared, over.dial(t, p.Listen, nil)("m"), outcome{succeeded, "m"})
			}
			if shaped > 0 {
				p.Await("f", rig.Counts{Received: 1, Delivered: 1})
				p.Await("g", rig.Counts{Received: 1, Delivered: 1})
			}
		}
	}
}

func TestTrailersThatHTTPForbidsArrive(t *testing.T) {
	t.Parallel()
	trailer := metadata.Pairs("authorization", "a", "www-authenticate", "b", "cache-control", "c", "range", "d", "realm", "e", "if-x", "f")
	each(t, unread, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, via.flows)
		up.Handle(func(c *grpcrig.Call) error {
			c.SetTrailer(trailer)
			return grpcrig.Echo(c)
		})
		equal(t, "trailer", fmt.Sprint(client.Call(upload, hello, codes.OK).Trailer), fmt.Sprint(trailer))
	})
}

func TestTrailersOfPlainRequestsCrossBetweenTheVersions(t *testing.T) {
	t.Parallel()
	for _, withHTTP1 := range []bool{true, false} {
		p := inMemory(t, "upstream: http://"+serveProtocols(t, withHTTP1, false, func(w http.ResponseWriter, r *http.Request) {
			echoBody(w, r)
			_ = http.NewResponseController(w).Flush()
			w.Header().Set(http.TrailerPrefix+"X-Sum", "got "+r.Trailer.Get("X-Sum"))
		}))
		p.Say(rig.Request("GET /", "")).Answer(http.StatusOK) // a streamed request could not be sent twice to find the version
		for version := 1; version <= 2; version++ {
			unsized := io.MultiReader(strings.NewReader("m"))
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+p.Listen, unsized)
			request.Trailer = http.Header{"X-Sum": {"7"}}
			answer, err := httpClient(t, version, nil).Do(request)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(answer.Body)
			_ = answer.Body.Close()
			want := "m got 7"
			if version == 1 && !withHTTP1 {
				want = "m got" // in HTTP/2 net/http reads only announced trailers, and in HTTP/1.1 the announcement is for one hop
			}
			equal(t, fmt.Sprintf("HTTP/%d, to HTTP/1.1: %v", version, withHTTP1), string(body)+" "+answer.Trailer.Get("X-Sum"), want)
		}
	}
}

func TestAStreamThatIsNotReadBlocksNoOtherOnTheSharedConnection(t *testing.T) {
	t.Parallel()
	p, up, slow := startGRPC(t, "")
	model := noise(2 << 20)
	var unread []*grpcrig.Stream
	for range 8 {
		unread = append(unread, slow.Start(upload, model))
	}
	up.Await(len(unread))
	sameBytes(t, "another device's call", grpcrig.Dial(t, p.Listen, nil).Call(ping, model, codes.OK).Body(), model)
	sameBytes(t, "the same device's", slow.Call(ping, model, codes.OK).Body(), model)
	for _, call := range unread {
		sameBytes(t, "a call that is read at last", call.End(codes.OK).Body(), model)
	}
}

func TestAHeadOverTheServersLimitFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	p := inMemory(t, "upstream: "+grpcrig.NewServer(t, nil, grpc.MaxHeaderListSize(1000)).URL)
	client := grpcrig.Dial(t, p.Listen, nil)
	other := client.Open(ping).Say("before").Hear("before")
	refusal := client.With("x-long", strings.Repeat("x", 1000)).Call(upload, hello, codes.ResourceExhausted)
	rig.Contains(t, refusal.Status.Message(), "limit of 1000 bytes")
	other.Say("after").Hear("after").Finish(codes.OK)
}

// A blackHole relays TCP, until it is told to swallow all that its present connections carry.
type blackHole struct {
	address string
	// epoch counts the calls of swallow.
	epoch atomic.Int64
}

func newBlackHole(t *testing.T, target string) *blackHole {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	h := &blackHole{address: l.Addr().String()}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial("tcp", target); err == nil {
				go h.carry(far, near, h.epoch.Load())
				go h.carry(near, far, h.epoch.Load())
			}
		}
	}()
	return h
}

func (h *blackHole) carry(to, from net.Conn, epoch int64) {
	defer to.Close()
	buffer := make([]byte, 4096)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		if h.epoch.Load() == epoch {
			_, _ = to.Write(buffer[:n]) // the other direction sees the error
		}
	}
}

func (h *blackHole) swallow() { h.epoch.Add(1) }

func TestASilentConnectionToTheUpstreamIsReplaced(t *testing.T) {
	t.Parallel()
	program.Slow(t)
	up := grpcrig.NewServer(t, nil)
	hole := newBlackHole(t, up.Address)
	p := inMemory(t, file("grpc://"+hole.address, uploads("reply: ack, "+atOnce)))
	client := grpcrig.Dial(t, p.Listen, nil)
	client.Call(ping, "before", codes.OK)

	hole.swallow()
	client.Call(upload, "stored", codes.OK)
	time.Sleep(10 * time.Second) // the silence is what is tested
	client.Call(ping, "on a new connection", codes.OK)
	time.Sleep(18 * time.Second)
	equal(t, "retries", p.Await("f", rig.Counts{Received: 1, Delivered: 1}).Retries, 1)
	up.Want("before", "on a new connection", "stored")
}
