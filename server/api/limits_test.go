package api

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A pipeListener accepts connections in memory, so that a test's clock can run ahead.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	c, open := <-l
	if !open {
		return nil, net.ErrClosed
	}
	return c, nil
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// A testServer has the API's limits on connections and bodies, and its authentication, in front of test endpoints.
type testServer struct {
	t     *testing.T
	pipes pipeListener
	// working counts the calls to /v1/work that have read their body. Each then waits as long as its query's "for" says.
	working atomic.Int32
}

func newTestServer(t *testing.T) *testServer {
	s := &testServer{t: t, pipes: make(pipeListener)}
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/v1/", authorize(authenticator{token: testToken}, map[string]endpoint{"/v1/work": s.work}))
	server := newServer(mux, slog.New(slog.DiscardHandler))
	go func() { _ = server.Serve(&listener{Listener: s.pipes}) }()
	t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(24 * time.Hour) // The handlers end meanwhile.
	})
	return s
}

func (s *testServer) work(w http.ResponseWriter, r *http.Request) (any, error) {
	body, err := readBody(w, r, 1<<20, "a test")
	if err != nil {
		return nil, err
	}
	s.working.Add(1)
	defer s.working.Add(-1)
	duration, _ := time.ParseDuration(r.URL.Query().Get("for"))
	time.Sleep(duration)
	return len(body), r.Context().Err()
}

// send opens a connection, and sends each part a second after the one before.
func (s *testServer) send(parts ...string) net.Conn {
	client, server := net.Pipe()
	s.pipes <- server
	go func() {
		for _, part := range parts {
			if _, err := io.WriteString(client, part); err != nil {
				return
			}
			time.Sleep(time.Second)
		}
	}()
	synctest.Wait()
	return client
}

func (s *testServer) want(c net.Conn, status int, text string) {
	s.t.Helper()
	answer, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		s.t.Fatalf("got %v, want %d", err, status)
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	if answer.StatusCode != status || !strings.Contains(string(body), text) {
		s.t.Fatalf("got %d %s, want %d and %q", answer.StatusCode, body, status, text)
	}
}

const health = "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"

// workHead is the head of an authenticated call.
func workHead(duration string, length int) string {
	const format = "POST /v1/work?for=%s HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n"
	return fmt.Sprintf(format, duration, testToken, length)
}

func workCall(duration string, length int) string {
	return workHead(duration, length) + strings.Repeat("x", length)
}

func TestNoKindOfClientKeepsOutHealthChecksOrEndsACall(t *testing.T) {
	for name, parts := range map[string][]string{
		"silent":                  nil,
		"half a head":             {"GET /heal"},
		"slow head":               strings.Split(health, ""),
		"unread answer":           {health},
		"stalled body":            {"POST /v1/work HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx"},
		"stalled body with token": {workHead("0s", 9) + "x"},
		"stalled large body":      {workHead("0s", 1<<20) + strings.Repeat("x", 2*smallBody)},
		"unread with token":       {workCall("0s", 0)},
		"long call":               {workCall("1h", 0)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newTestServer(t)
				call := s.send(workCall("5m", 3))
				began := time.Now()
				for range 3 * maxConnections {
					s.send(parts...)
				}
				s.want(s.send(health), http.StatusOK, "")
				if waited := time.Since(began); waited > time.Second {
					t.Errorf("the health check waited %v", waited)
				}
				s.want(call, http.StatusOK, "3")
			})
		})
	}
}

func TestCallsPastTheLimitAreRefusedUntilStalledOnesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestServer(t)
		stalled := s.send(workHead("0s", 9))
		for range maxCalls - 1 {
			s.send(workHead("0s", 9))
		}
		s.want(s.send(workCall("0s", 0)), http.StatusServiceUnavailable, "limit of 64 calls")
		s.want(stalled, http.StatusRequestTimeout, "32 KiB every 10s")
		synctest.Wait()
		s.want(s.send(workCall("0s", 0)), http.StatusOK, "")
	})
}

func TestASteadyBodyMayTakeLongAndATrickleMayNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestServer(t)
		slowly := func(bytesASecond int) net.Conn {
			parts := []string{workHead("1m", 100*bytesASecond)}
			for range 100 {
				parts = append(parts, strings.Repeat("x", bytesASecond))
			}
			return s.send(parts...)
		}
		s.want(slowly(5000), http.StatusOK, "500000")
		s.want(slowly(1000), http.StatusRequestTimeout, "timeout")
	})
}

func TestAnUnreadAnswerEndsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTestServer(t).send(health)
		time.Sleep(stallTimeout + time.Second)
		if got, err := io.ReadAll(c); len(got) > 0 || err != nil {
			t.Errorf("got %q (error: %v)", got, err)
		}
	})
}

func TestBodiesTakeTurnsAndSmallOnesPassLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestServer(t)
		var calls []net.Conn
		for range 4 * bodySlots {
			calls = append(calls, s.send(workCall("1s", smallBody+1)))
		}
		if got := s.working.Load(); got != bodySlots {
			t.Errorf("%d bodies are worked on at once", got)
		}
		for _, c := range calls {
			s.want(c, http.StatusOK, "65537")
		}

		for range bodySlots {
			s.send(workCall("1h", smallBody+1))
		}
		s.want(s.send(workCall("0s", smallBody)), http.StatusOK, "65536")
		s.want(s.send(workHead("0s", 1<<20+1)), http.StatusRequestEntityTooLarge, "at most 1MiB")
		s.want(s.send(workCall("0s", smallBody+1)), http.StatusServiceUnavailable, "limit of 2 bodies")
	})
}
