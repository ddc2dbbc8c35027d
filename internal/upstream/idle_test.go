package upstream

import (
	"bufio"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// idlePool returns a pool before a server that answers with these header fields, and a function that
// sends a request as if all connections had been idle for so much longer. That function returns how
// many connections the server has accepted.
func idlePool(t *testing.T, fields string) func(idle time.Duration) int64 {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var accepted atomic.Int64
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			accepted.Add(1)
			go func() {
				defer c.Close()
				in := bufio.NewReader(c)
				for {
					if _, err := http.ReadRequest(in); err != nil {
						return
					}
					_, _ = c.Write([]byte("HTTP/1.1 204 No Content\r\n" + fields + "\r\n"))
				}
			}()
		}
	}()
	p := NewPool(Address{Scheme: "http", Hosts: l.Addr().String()}, nil)
	p.trimmer = time.NewTimer(time.Hour) // so that real time closes nothing
	t.Cleanup(func() {
		p.Close()
		_ = l.Close()
	})
	return func(idle time.Duration) int64 {
		for _, x := range p.endpoints[0].idle.conns {
			x.idleSince = x.idleSince.Add(-idle)
		}
		if r := p.Deliver(&Request{Lines: wire.Lines("POST / HTTP/1.1\r\nHost: a\r\n"), Timeout: time.Minute}); !r.Accepted {
			t.Fatalf("%+v", r)
		}
		return accepted.Load()
	}
}

func TestAConnectionIsReusedOnlyWellWithinWhatItsServerShows(t *testing.T) {
	t.Parallel()
	type step struct {
		idle        time.Duration
		connections int64
	}
	for fields, steps := range map[string][]step{
		"Keep-Alive: timeout=600, max=100\r\n": {{0, 1}, {4 * time.Minute, 1}, {6 * time.Minute, 2}},
		// The first connection stays behind, and shows that the server waits for 10, 11 and then 31 minutes.
		"": {{0, 1}, {10 * time.Minute, 2}, {time.Minute, 2}, {20 * time.Minute, 3}},
	} {
		send := idlePool(t, fields)
		for i, s := range steps {
			if got := send(s.idle); got != s.connections {
				t.Errorf("%q: after step %d there have been %d connections, want %d", fields, i, got, s.connections)
			}
		}
	}
}
