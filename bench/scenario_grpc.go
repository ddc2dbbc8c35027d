//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

func init() {
	const modelSize = 4_000_000
	level := map[string]float64{"pass": 1}
	for _, r := range []struct {
		name    string
		calls   calls
		targets map[string]float64
	}{
		{"256B", calls{connections: 16, streams: 16, size: smallBody, messages: 1}, map[string]float64{"pass": 2, "hold": 1.3}},
		{"256x1", calls{connections: 256, streams: 1, size: smallBody, messages: 1}, level},
		{"33KB", calls{connections: 16, streams: 4, size: largeBody, messages: 1}, level},
		{"33KB-streamed", calls{connections: 16, streams: 1, size: largeBody, messages: 100}, level},
		{"4MB", calls{connections: 16, streams: 1, size: modelSize, messages: 1}, level},
		{"4MB-streamed", calls{connections: 16, streams: 1, size: modelSize, messages: 4}, level},
		{"256B-tls", calls{connections: 16, streams: 16, size: smallBody, messages: 1, tls: true}, level},
		{"33KB-tls", calls{connections: 16, streams: 4, size: largeBody, messages: 1, tls: true}, level},
		{"4MB-tls", calls{connections: 16, streams: 1, size: modelSize, messages: 1, tls: true}, level},
	} {
		register(race{name: "grpc/" + r.name, workload: r.calls, contenders: r.calls.contenders(), targets: r.targets}.scenario())
	}
}

// nginx takes an upstream connection for each call in flight, so the pool has room for them all.
// `listen ... http2` is the one spelling that versions before and after 1.25 both take.
var nginxGRPC = nginxWith(nginxUpstream+`
	client_max_body_size 0;
	http2_body_preread_size 1m;
	http2_chunk_size 16k;
	grpc_buffer_size 256k;
	server {
		listen $LISTEN http2 backlog=4096;
		location / { grpc_pass grpc://sink; }
	}
`).with("client_body_buffer_size 64k", "client_body_buffer_size 256k")

// HAProxy gets the largest window that DeviceFlow's streams grow to.
var haproxyGRPC = haproxyProxy.with(
	"bind $LISTEN", "bind $LISTEN proto h2", "$UPSTREAM", "$UPSTREAM proto h2",
	"tune.bufsize", "tune.h2.initial-window-size 1048576\n\ttune.bufsize")

// HAProxy reads a certificate and its key from one file.
const haproxyCertFile = "cert-and-key.pem"

// calls is the workload from h2load to a grpcSink.
type calls struct {
	connections, streams int // streams on each connection
	// Each call has this many messages of size bytes, in each direction.
	messages, size int
	tls            bool
}

func (w calls) contenders() []contender {
	nginx, haproxy := nginxGRPC, haproxyGRPC
	if w.size*w.messages > sinkBuffer {
		haproxy = haproxy.with("http-reuse always", "http-reuse safe") // otherwise its calls stall behind each other
	}
	if w.tls {
		nginx = withTLS(nginx)
		haproxy = haproxy.with("$LISTEN proto h2", "$LISTEN ssl crt ../"+haproxyCertFile+" alpn h2")
	}
	all := []contender{
		nginx.contender("nginx `grpc_pass`").asBaseline(), haproxy.contender("HAProxy").asBaseline(), oursGRPC("pass", "pass-through"),
	}
	if w.size == smallBody {
		all = append(all, oursGRPC("hold", "`hold` with `batches: [1]`", takingCalls(forwarding(floodID, flow.Hold))))
	}
	if !w.tls {
		all = append(all, direct)
	}
	return all
}

// takingCalls returns f with the match for the benchmark's calls.
func takingCalls(f flow.Flow) flow.Flow {
	f.Match.Path = callPath
	return f
}

func oursGRPC(name, label string, flows ...flow.Flow) contender {
	start := func(ctx context.Context, l *lab, sink string) (instance, error) {
		p, err := l.startGRPCProxy(ctx, sink, flows...)
		if err != nil {
			return instance{}, err
		}
		e := instance{address: p.address, server: p.child}
		if len(flows) > 0 {
			e.settle = func(ctx context.Context) (dispatcher.Counts, error) { return p.settle(ctx, relays) }
		}
		return e, nil
	}
	return contender{name: name, label: "DeviceFlow, " + label, needs: []*tool{deviceflow}, start: start}
}

func (l *lab) startGRPCProxy(ctx context.Context, sink string, flows ...flow.Flow) (*proxy, error) {
	config := flow.Config{Upstream: flow.URLs{"grpc://" + sink}, Flows: flows}
	if l.tls {
		config.TLS = flow.TLS{Cert: certFile, Key: keyFile}
	}
	return l.startWith(ctx, config)
}

func (w calls) tools() []*tool {
	if w.tls {
		return []*tool{h2load, openssl}
	}
	return []*tool{h2load}
}

func (w calls) introduce(l *lab) {
	kind, security := "unary", "cleartext"
	if w.messages > 1 {
		kind = fmt.Sprintf("%d to a stream", w.messages)
	}
	if w.tls {
		security = "TLS"
	}
	size := humanize.SI(float64(w.size), "B")
	l.report.heading("gRPC, %s messages, %s, %d × %d streams, %s", size, kind, w.connections, w.streams, security)
	l.report.paragraph("h2load keeps %d calls in flight on each of %d connections. The sink, which speaks no TLS, checks each message and "+
		"sends it back, and ends each call with trailers. Every call must reach it once and bring its messages back; h2load reads no gRPC "+
		"status, so another client checks that before and after. A request in the table is one message each way. Figures are medians of "+
		"%d × about %d s, taken in turns, each with a fresh process and after a warm-up. CPU is the proxy's own user and system time; "+
		"well under a whole core means that the other core or another program set the pace.",
		w.streams, w.connections, l.repeats, l.seconds)
}

func (w calls) try(ctx context.Context, l *lab, c contender) (score, error) {
	l, err := l.withConditions(ctx, conditions{tls: w.tls})
	if err == nil && w.tls {
		err = l.joinCertAndKey()
	}
	if err != nil {
		return score{}, err
	}
	s, err := startGRPCSink(w.size)
	if err != nil {
		return score{}, err
	}
	defer s.Close()
	e, err := c.start(ctx, l, s.Addr().String())
	if err != nil {
		return score{}, err
	}
	defer e.close()

	body := bytes.Repeat(s.message, w.messages)
	if err := l.probeCall(ctx, e.address, body); err != nil {
		return score{}, err
	}
	// Each run's rate sizes the next, and only the last one counts.
	result := score{rate: min(10_000, 100e6/float64(w.size))}
	for _, seconds := range sized(l.options, []float64{0.2, warmUpSeconds / 2.0, float64(l.seconds)}, []float64{0.1, 0.3}) {
		n := max(int(result.rate*seconds)/w.messages, w.connections*w.streams)
		if result, err = w.measure(ctx, l, e, s, n); err != nil {
			return score{}, err
		}
	}
	return result, l.probeCall(ctx, e.address, body)
}

func (l *lab) joinCertAndKey() error {
	cert, certErr := os.ReadFile(filepath.Join(l.root, filepath.Base(certFile)))
	key, keyErr := os.ReadFile(filepath.Join(l.root, filepath.Base(keyFile)))
	return errors.Join(certErr, keyErr, os.WriteFile(filepath.Join(l.root, haproxyCertFile), slices.Concat(cert, key), 0o600))
}

// measure makes n calls, and scores their messages.
func (w calls) measure(ctx context.Context, l *lab, e instance, s *grpcSink, n int) (score, error) {
	answeredBefore := s.answered.Load()
	before, beforeErr := e.cpu()
	rate, callErr := w.call(ctx, l, e.address, s.message, n)
	after, afterErr := e.cpu()
	if err := errors.Join(beforeErr, callErr, afterErr); err != nil {
		return score{}, err
	}
	answered := s.answered.Load()
	if answered-answeredBefore != int64(n) {
		return score{}, fmt.Errorf("h2load made %d calls, but the sink counts %d", n, answered-answeredBefore)
	}
	if e.settle != nil {
		counts, err := e.settle(ctx)
		if err != nil || counts.Delivered != uint64(answered) {
			return score{}, errors.Join(err, fmt.Errorf("the sink counts %d calls, and the control API says %+v", answered, counts))
		}
	}
	return score{rate: rate * float64(w.messages), cpu: float64((after - before).Microseconds()) / float64(n*w.messages)}, nil
}

// probeCall makes one call, and checks what h2load cannot: the answer's bytes and its trailers.
func (l *lab) probeCall(ctx context.Context, address string, messages []byte) error {
	// The certificate is the lab's own, and names no address.
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	transport.Protocols.SetHTTP2(true)
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.callURL(address), bytes.NewReader(messages))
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
	if !bytes.Equal(body, messages) || answer.Trailer.Get("Grpc-Status") != "0" {
		return fmt.Errorf("a single call got %s, %v, %d bytes and the trailers %v", answer.Status, answer.Header, len(body), answer.Trailer)
	}
	return nil
}
