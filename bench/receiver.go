//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/flow"
)

// A receiver is a cloud service that records when each of a known number of messages arrives.
// A message's body begins with its serial number and a space, so that a repeat cannot stand in for a loss.
type receiver struct {
	address  string
	server   *fasthttp.Server
	complete chan struct{} // closed when all have arrived

	mu       sync.Mutex
	seen     []bool // by serial number
	arrivals []arrival
	strays   int // repeats, and requests that nobody sent
}

type arrival struct {
	serial int
	at     time.Time
}

func startReceiver(messages int) (*receiver, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	// Everything is allocated now, so that the collector does not add to the lateness.
	r := &receiver{
		address: listener.Addr().String(), complete: make(chan struct{}),
		seen: make([]bool, messages), arrivals: make([]arrival, 0, messages),
	}
	r.server = &fasthttp.Server{Handler: func(c *fasthttp.RequestCtx) { r.record(c.PostBody(), time.Now()) }}
	go func() { _ = r.server.Serve(listener) }() // a failure shows as messages that never arrive
	return r, nil
}

func (r *receiver) close() { _ = r.server.Shutdown() }

func (r *receiver) record(body []byte, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	digits, _, _ := bytes.Cut(body, []byte(" "))
	serial, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil || len(body) < smallBody || serial >= uint64(len(r.seen)) || r.seen[serial] {
		r.strays++
		return
	}
	r.seen[serial] = true
	r.arrivals = append(r.arrivals, arrival{int(serial), at})
	if len(r.arrivals) == len(r.seen) {
		close(r.complete)
	}
}

// send POSTs the messages that r expects to the proxy and its replicas. Message i is for flow i modulo their number.
func (r *receiver) send(ctx context.Context, p *proxy, flows []flow.Flow) error {
	var clients []*fasthttp.HostClient
	for _, replica := range append([]*proxy{p}, p.replicas...) {
		client := &fasthttp.HostClient{Addr: replica.address, MaxConns: connections, MaxIdemponentCallAttempts: 1}
		defer client.CloseIdleConnections()
		clients = append(clients, client)
	}

	var next atomic.Int64
	senders, ctx := errgroup.WithContext(ctx)
	for i := range connections {
		client := clients[i%len(clients)]
		senders.Go(func() error {
			for ctx.Err() == nil {
				serial := int(next.Add(1) - 1)
				if serial >= len(r.seen) {
					break
				}
				if err := post(client, flows[serial%len(flows)].ID, serial); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return senders.Wait()
}

func post(client *fasthttp.HostClient, id string, serial int) error {
	body := make([]byte, smallBody)
	rand.Read(body)
	copy(body, fmt.Sprintf("%d ", serial))

	var request fasthttp.Request
	var answer fasthttp.Response
	request.Header.SetMethod(http.MethodPost)
	request.SetRequestURI("http://" + client.Addr + pathOf(id))
	request.SetBodyRaw(body)
	if err := client.DoTimeout(&request, &answer, 30*time.Second); err != nil {
		return fmt.Errorf("send to flow %s: %w", id, err)
	}
	if answer.StatusCode()/100 != 2 {
		return fmt.Errorf("flow %s answered %d: %s", id, answer.StatusCode(), answer.Body())
	}
	return nil
}

// collect returns the arrivals in order, once each message has come exactly once and the proxy
// agrees. Until the last is in, or the time is up, it asks the proxy nothing.
func (r *receiver) collect(ctx context.Context, p *proxy, flows []flow.Flow, limit time.Duration) ([]arrival, error) {
	select {
	case <-r.complete:
	case <-time.After(limit):
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.exited:
		return nil, p.exitError()
	}
	var received, delivered uint64
	for _, f := range flows {
		counts, err := p.awaitCounts(ctx, f.ID, drained)
		if err != nil {
			return nil, err
		}
		received += counts.Received
		delivered += counts.Delivered
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if sent := uint64(len(r.seen)); len(r.arrivals) != len(r.seen) || r.strays > 0 || received != sent || delivered != sent {
		return nil, fmt.Errorf("of %d messages, %d arrived, besides %d strays; the control API counts %d received and %d delivered",
			sent, len(r.arrivals), r.strays, received, delivered)
	}
	return r.arrivals, nil
}
