//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

var nginxSink = nginxWith(`
	server {
		listen $LISTEN backlog=4096;
		location / { return 200 "ok\n"; }
		location = /status { stub_status; }
	}
`)

// A sink is the cheapest cloud service that can count what reaches it.
type sink struct {
	address  string
	received func() (uint64, error) // requests so far
	close    func()
}

func (l *lab) startSink(ctx context.Context) (*sink, error) {
	if l.slow > 0 || l.readFirst {
		return startGoSink(l.slow)
	}
	c, err := nginxSink.start(ctx, l, l.loadCore, "")
	if err != nil {
		return nil, err
	}
	asked := uint64(0) // nginx counts these requests too
	return &sink{address: c.address, close: c.close, received: func() (uint64, error) {
		_, page, err := fasthttp.GetTimeout(nil, "http://"+c.address+"/status", 10*time.Second)
		if err != nil {
			return 0, fmt.Errorf("ask the sink for its count: %w", err)
		}
		asked++
		requests, err := parseStubStatus(string(page))
		return requests - asked, err
	}}, nil
}

// startGoSink runs in this process, since nginx waits neither for a body nor, without a module, for a time.
func startGoSink(wait time.Duration) (*sink, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	var count atomic.Uint64
	server := &fasthttp.Server{Logger: log.New(io.Discard, "", 0), Handler: func(*fasthttp.RequestCtx) {
		count.Add(1)
		time.Sleep(wait)
	}}
	go func() { _ = server.Serve(listener) }() // a sink that has failed shows in the counts
	return &sink{
		address:  listener.Addr().String(),
		received: func() (uint64, error) { return count.Load(), nil },
		close:    func() { _ = server.Shutdown() },
	}, nil
}

func parseStubStatus(page string) (requests uint64, err error) {
	var accepted, handled uint64
	_, counts, _ := strings.Cut(page, "accepts handled requests\n")
	if _, err := fmt.Sscan(counts, &accepted, &handled, &requests); err != nil {
		return 0, fmt.Errorf("read nginx's status %q: %w", page, err)
	}
	return requests, nil
}
