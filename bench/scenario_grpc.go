//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/simdc/deviceflow/flow"
)

func init() {
	contenders := []contender{nginxGRPC.contender("nginx `grpc_pass`").asBaseline(), oursGRPC, direct}
	register(race{name: "grpc/unary", workload: unaryCalls{}, contenders: contenders, targets: map[string]float64{"pass": 0.5}}.scenario())
}

// nginx takes an upstream connection for each call in flight, so the pool has room for them all.
// `listen ... http2` is the one spelling that versions before and after 1.25 both take.
var nginxGRPC = nginxWith(nginxUpstream + `
	server {
		listen $LISTEN http2 backlog=4096;
		location / { grpc_pass grpc://sink; }
	}
`)

var oursGRPC = contender{
	name: "pass", label: "DeviceFlow, gRPC pass-through", needs: []*tool{deviceflow},
	start: func(ctx context.Context, l *lab, sink string) (instance, error) {
		p, err := l.startWith(ctx, flow.Config{Upstream: flow.URLs{"grpc://" + sink}})
		if err != nil {
			return instance{}, err
		}
		return instance{address: p.address, server: p.child}, nil
	},
}

// unaryCalls is the workload from h2load to a grpcSink.
type unaryCalls struct{}

func (unaryCalls) tools() []*tool { return []*tool{h2load} }

func (unaryCalls) introduce(l *lab) {
	l.report.heading("Unary gRPC")
	l.report.paragraph("h2load keeps %d calls in flight on each of %d cleartext connections, with %d-byte messages both ways. "+
		"The sink checks each request, and then answers with headers, a message and trailers. Every call must reach it once and bring "+
		"its message back; h2load reads no gRPC status, so another client checks that before and after. Figures are medians of "+
		"%d × about %d s, taken in turns, each with a fresh process and after a warm-up. CPU is the proxy's own user and system time; "+
		"well under a whole core means that the other core or another program set the pace.",
		callStreams, callConnections, smallBody, l.repeats, l.seconds)
}

func (unaryCalls) try(ctx context.Context, l *lab, c contender) (score, error) {
	s, err := startGRPCSink()
	if err != nil {
		return score{}, err
	}
	defer s.Close()
	e, err := c.start(ctx, l, s.Addr().String())
	if err != nil {
		return score{}, err
	}
	defer e.close()
	if err := probeCall(ctx, e.address); err != nil {
		return score{}, err
	}

	// Each run's rate sizes the next, and only the last one counts.
	result := score{rate: 10_000}
	for _, seconds := range sized(l.options, []float64{0.5, warmUpSeconds, float64(l.seconds)}, []float64{0.1, 0.3}) {
		n := max(int(result.rate*seconds), callConnections*callStreams)
		if result, err = l.measureCalls(ctx, e, s, n); err != nil {
			return score{}, err
		}
	}
	return result, probeCall(ctx, e.address)
}

func (l *lab) measureCalls(ctx context.Context, e instance, s *grpcSink, n int) (score, error) {
	s.answered.Store(0)
	before, beforeErr := e.cpu()
	rate, callErr := l.call(ctx, e.address, n)
	after, afterErr := e.cpu()
	if err := errors.Join(beforeErr, callErr, afterErr); err != nil {
		return score{}, err
	}
	if answered := s.answered.Load(); answered != int64(n) {
		return score{}, fmt.Errorf("h2load made %d calls, but the sink counts %d", n, answered)
	}
	return score{rate: rate, cpu: float64((after - before).Microseconds()) / float64(n)}, nil
}

// probeCall makes one call, and checks what h2load cannot: the answer's bytes and its trailers.
func probeCall(ctx context.Context, address string) error {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+callPath, bytes.NewReader(grpcMessage))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {grpcType}, "Te": {"trailers"}}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("a single call: %w", err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err != nil {
		return fmt.Errorf("a single call's answer: %w", err)
	}
	if !bytes.Equal(body, grpcMessage) || answer.Trailer.Get("Grpc-Status") != "0" {
		return fmt.Errorf("a single call got %s, %v, %d bytes and the trailers %v", answer.Status, answer.Header, len(body), answer.Trailer)
	}
	return nil
}
