//go:build unix

package redis_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
)

func (r rig) withFlows(t *testing.T, n int) (flows []rig) {
	for i := range n {
		flows = append(flows, r.withFlow(t, strconv.Itoa(i)))
	}
	return flows
}

// addToAll appends its own number to each flow, all at once, and returns each one's error.
func addToAll(flows []rig) []error {
	errs := make([]error, len(flows))
	_ = parallel.For(len(flows), len(flows), func(i int) error {
		errs[i] = flows[i].add(strconv.Itoa(i))
		return nil
	})
	return errs
}

func (r rig) wantBodies(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, m := range expect.Must(r.shelf.Read(t.Context(), 0, 1<<20)) {
		got = append(got, string(m.Body))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the shelf has %q, want %q", got, want)
	}
}

func TestManyFlowsShareAnAppendAndFailApart(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	flows := r.withFlows(t, 200)
	const removed, damaged = 50, 150
	expect.Must(0, r.Remove(t.Context(), strconv.Itoa(removed), 0))
	server.Do("set", fmt.Sprintf("deviceflow:{%d}:log", damaged), "no stream")
	expect.Must(0, r.add("x"))

	server.Do("config", "resetstat")
	server.Do("client", "pause", "300", "write") // The appends gather meanwhile.
	errs := addToAll(flows)
	refusals := map[int]error{removed: shelf.ErrRemoved, damaged: shelf.ErrDamaged}
	if got := calls(server); got["evalsha"]-got["time"] > len(flows)/4 {
		t.Errorf("%d appends took %v", len(flows), got)
	}
	for i, f := range flows {
		want := refusals[i]
		if !errors.Is(errs[i], want) {
			t.Errorf("flow %d gave %v, want %v", i, errs[i], want)
		}
		if want == nil {
			f.wantBodies(t, strconv.Itoa(i))
		}
	}
}

func TestManyFlowsAppendToACluster(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"of three nodes": func(t *testing.T) string {
			_, url := redisrig.Cluster(t)
			return url
		},
		"that passes for a single server": func(t *testing.T) string {
			node := redisrig.Start(t, "cluster-enabled yes", "cluster-port "+program.FreePort(t))
			node.Do("cluster", "addslotsrange", "0", "16383")
			node.Await("cluster_state:ok", "cluster", "info")
			return node.URL()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flows := open(t, start(t)).withFlows(t, 50)
			expect.Must(0, errors.Join(addToAll(flows)...))
			for i, f := range flows {
				f.wantBodies(t, strconv.Itoa(i))
			}
		})
	}
}

func TestOneAppendWakesTheDispatchersOfManyFlows(t *testing.T) {
	t.Parallel()
	url := redisrig.Start(t).URL()
	dispatching, accepting := open(t, url).withFlows(t, 50), open(t, url).withFlows(t, 50)
	var signals []<-chan struct{}
	for i, f := range dispatching {
		expect.Must(f.shelf.Acquire(t.Context(), shelf.ReplicaID(1+i%2), nil))
		signals = append(signals, f.appendSignals())
	}
	expect.Must(0, errors.Join(addToAll(accepting)...))
	for i, signal := range signals {
		select {
		case <-signal:
		case <-time.After(expect.Patience):
			t.Fatalf("flow %d got no signal", i)
		}
	}
}

func TestADispatcherThatKeepsUpDoesNotReadFromRedis(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	expect.Must(r.shelf.Acquire(t.Context(), 1, nil))
	for number := range uint64(20) {
		if number == 1 {
			server.Do("config", "resetstat")
		}
		body := strings.Repeat(fmt.Sprint(number), 30_000)
		expect.Must(0, r.add(body))
		pages := expect.Must(r.shelf.Pages(t.Context(), number, 9))
		m := expect.Must(r.shelf.Read(t.Context(), number, 1<<20))
		if len(pages) != 1 || len(m) != 1 || m[0].Page != pages[0] || string(m[0].Body) != body {
			t.Fatalf("message %d came back as %d messages on the pages %v", number, len(m), pages)
		}
	}
	if got := calls(server); got["xrange"] > 0 {
		t.Errorf("Redis ran %v", got)
	}
}

// Redis loses a page that the dispatcher has seen, and another writer takes its number. The dispatcher's own next page
// then has the number that it expects, and must not hide the other writer's message.
func TestAnOwnPageAfterLostWritesIsNotTrusted(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r, other := open(t, server.URL()), open(t, server.URL())
	expect.Must(r.shelf.Acquire(t.Context(), 1, nil))
	expect.Must(0, r.add("lost"))
	expect.Must(r.shelf.Pages(t.Context(), 0, 9))

	server.Do("del", "deviceflow:{flow}:log", "deviceflow:{flow}:pages")
	server.Do("hdel", "deviceflow:{flow}:meta", "next", "bytes", "at", "owner") // Without an owner, nobody is woken.
	expect.Must(0, other.add("takes the lost one's number"))
	expect.Must(0, r.add("own"))
	if pages, err := r.shelf.Pages(t.Context(), 1, 9); !errors.Is(err, shelf.ErrStale) {
		t.Errorf("Pages gave %v, %v", pages, err)
	}
}
