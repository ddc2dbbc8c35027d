package fleet

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/simdc/deviceflow/sim/aggregator"
)

// The headers by which a task's flow knows its messages.
const (
	TaskHeader   = "X-Task-Id"
	DeviceHeader = "X-Device-Id"
	KeyHeader    = "Idempotency-Key"
)

// DefaultConnections is enough for the proxy to store many messages with each sync.
const DefaultConnections = 128

// An Uplink is the connections that devices share to the proxy.
type Uplink struct {
	URL         string            // of the proxy, without a path
	Headers     map[string]string // for every request
	Courier     Courier
	Connections int           // with one, letters arrive in their order
	Patience    time.Duration // with a proxy that is away or full
}

// Carry calls produce, and posts each letter that it passes to send. send may be called from many
// goroutines, and waits while all connections are busy. Carry returns once the proxy has acknowledged
// every letter, or with the first error.
func (u Uplink) Carry(ctx context.Context, produce func(ctx context.Context, send func(*Letter) error) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	client := &fasthttp.Client{
		MaxConnsPerHost: u.Connections, MaxIdemponentCallAttempts: 1, NoDefaultUserAgentHeader: true,
		DialDualStack: true, MaxIdleConnDuration: time.Second,
	}
	defer client.CloseIdleConnections()

	var posting sync.WaitGroup
	letters := make(chan *Letter, u.Connections)
	for range u.Connections {
		posting.Go(func() {
			request, answer := u.newRequest(), new(fasthttp.Response)
			for l := range letters {
				if err := u.post(ctx, client, l, request, answer); err != nil {
					abort(err)
				}
			}
		})
	}
	err := produce(ctx, func(l *Letter) error {
		letters <- l // after an error, those who post still empty the channel
		return nil
	})
	if err != nil {
		abort(err)
	}
	close(letters)
	posting.Wait()
	return context.Cause(ctx)
}

func (u Uplink) newRequest() *fasthttp.Request {
	request := new(fasthttp.Request)
	request.SetRequestURI(u.URL + aggregator.UpdatePath)
	request.Header.SetMethod(http.MethodPost)
	request.Header.SetContentType(u.Courier.Format.ContentType())
	request.Header.Set(TaskHeader, u.Courier.Task)
	for name, value := range u.Headers {
		request.Header.Set(name, value)
	}
	return request
}

// post tries until the proxy takes the letter. Its key makes that safe.
func (u Uplink) post(ctx context.Context, client *fasthttp.Client, l *Letter, request *fasthttp.Request, answer *fasthttp.Response) error {
	if l.Key != "" {
		request.Header.Set(KeyHeader, l.Key)
	}
	request.Header.Set(DeviceHeader, l.Device)
	request.SetBodyRaw(l.Body)
	giveUp := time.Now().Add(u.Patience)
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		err := client.DoDeadline(request, answer, giveUp)
		status := answer.StatusCode()
		if err == nil && status/100 == 2 {
			return nil
		}
		passing := err != nil || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
		if err == nil {
			err = fmt.Errorf("status %d: %.200s", status, answer.Body())
		}
		if !passing || time.Until(giveUp) < pause {
			return fmt.Errorf("the proxy did not take the message of device %s: %w", l.Device, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil
}
