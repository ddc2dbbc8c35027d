package flow_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

func urlList(urls ...string) string { return `["` + strings.Join(urls, `", "`) + `"]` }

// sendAll sends n messages in turn, each of which must arrive at the first attempt.
func sendAll(t *testing.T, p *rig.Proxy, via path, send sender, n uint64) {
	t.Helper()
	for i := range n {
		equal(t, "outcome", send(noise(100+int(i%2)*large)).verdict, succeeded)
	}
	if via.flows != "" {
		equal(t, "retries", p.Await("f", rig.Counts{Received: n, Delivered: n}).Retries, 0)
	}
}

func TestUpstreamsTakeTurns(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		each(t, uploadPaths, func(t *testing.T, via path) {
			a, b, c := over.serve(t), over.serve(t), over.serve(t)
			p := inMemory(t, file(urlList(a.url, b.url, c.url), via.flows))
			sendAll(t, p, via, over.dial(t, p.Listen, nil), 6)
			equal(t, "shares", fmt.Sprint(len(a.bodies()), len(b.bodies()), len(c.bodies())), "2 2 2")
		})
	})
}

func TestDeadUpstreamsAreSkipped(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		each(t, uploadPaths, func(t *testing.T, via path) {
			a, b := over.serve(t), over.serve(t)
			p := inMemory(t, file(urlList(over.refusing(t), a.url, over.refusing(t), b.url), via.flows))
			sendAll(t, p, via, over.dial(t, p.Listen, nil), 6)
			equal(t, "both that live have a share", len(a.bodies()) > 0 && len(b.bodies()) > 0, true)
			whole := map[string]int{}
			for _, body := range append(a.bodies(), b.bodies()...) {
				whole[body]++
			}
			equal(t, "small and large bodies", fmt.Sprint(whole[noise(100)], whole[noise(100+large)], len(whole)), "3 3 2")
		})
	})
}

func TestAllUpstreamsDead(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		p := inMemory(t, uploads("upstream: "+urlList(over.refusing(t), over.refusing(t))+", "+atOnce))
		send := over.dial(t, p.Listen, nil)
		for range 3 {
			equal(t, "outcome", send("x"), outcome{verdict: unavailable})
		}
		p.Await("f", rig.Counts{Received: 3, Failed: 3})
	})
}

func TestServerThatStopsIsSkippedFromThenOn(t *testing.T) {
	t.Parallel()
	stops, stays := grpcrig.NewServer(t, nil), grpcrig.NewServer(t, nil)
	p := inMemory(t, file(urlList(stops.URL, stays.URL), ""))
	client := grpcrig.Dial(t, p.Listen, nil)
	streams := []*grpcrig.Stream{client.Open(ping).Say("a").Hear("a"), client.Open(ping).Say("b").Hear("b")}
	stops.Stop()
	ended := map[codes.Code]int{}
	for _, stream := range streams {
		_ = stream.CloseSend()
		ended[stream.Wait().Status.Code()]++
	}
	equal(t, "streams", fmt.Sprint(ended), "map[OK:1 Unavailable:1]") // so the proxy has seen it stop
	for range 4 {
		client.Call(ping, hello, codes.OK)
	}
	equal(t, "calls to the one that stays", len(stays.Calls()), 5)
}
