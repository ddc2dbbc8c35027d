//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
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
	*child
	asked uint64 // requests for the count, which nginx counts too
}

func (l *lab) startSink(ctx context.Context) (*sink, error) {
	c, err := nginxSink.start(ctx, l, l.loadCore, "")
	if err != nil {
		return nil, err
	}
	return &sink{child: c}, nil
}

// received returns how many requests have arrived so far.
func (s *sink) received() (uint64, error) {
	_, page, err := fasthttp.GetTimeout(nil, "http://"+s.address+"/status", 10*time.Second)
	if err != nil {
		return 0, fmt.Errorf("ask the sink for its count: %w", err)
	}
	s.asked++
	requests, err := parseStubStatus(string(page))
	return requests - s.asked, err
}

func parseStubStatus(page string) (requests uint64, err error) {
	var accepted, handled uint64
	_, counts, _ := strings.Cut(page, "accepts handled requests\n")
	if _, err := fmt.Sscan(counts, &accepted, &handled, &requests); err != nil {
		return 0, fmt.Errorf("read nginx's status %q: %w", page, err)
	}
	return requests, nil
}
