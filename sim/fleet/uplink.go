package fleet

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/simdc/deviceflow/sim/aggregator"
)

// The headers by which a task's flow knows its messages.
const (
	TaskHeader   = "X-Task-Id"
	DeviceHeader = "X-Device-Id"
	// MessageHeader carries a message's key, which is the same in every run. Drops are drawn from it.
	MessageHeader = "X-Message-Name"
)

// idempotencyHeader carries the run's id and the message's key, so that a service takes no run for a repeat of another.
const idempotencyHeader = "Idempotency-Key"

const (
	// DefaultConnections is enough for the proxy to store many messages at a time.
	DefaultConnections = 32
	// Each message is a request of its own. Messages that are ready together are pipelined in one write, up to these limits.
	pipelineMessages = 32
	pipelineBytes    = 64 << 10
)

// An Uplink sends the devices' messages to the proxy, over connections that all devices share.
// It is a client of its own because internal/upstream does not pipeline requests. With that package, a large round took a quarter longer.
type Uplink struct {
	// URL is the proxy's, as in http://host:port.
	URL string
	// RunID begins every idempotency key.
	RunID string
	// Encoder is the encoder that made the messages, which knows their task and format.
	Encoder Encoder
	// Connections is how many connections to use. With one, messages arrive in their order.
	Connections int
	// RetryFor is how long to keep trying while the proxy is away or full.
	RetryFor time.Duration
}

// Send calls produce, and posts each message that it passes to send. send may be called from many
// goroutines, and waits while all connections are busy. Send returns once the proxy has acknowledged
// every message, or with the first error.
func (u Uplink) Send(ctx context.Context, produce func(ctx context.Context, send func(*Message) error) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var (
		posting  sync.WaitGroup
		messages = make(chan *Message, u.Connections*pipelineMessages)
		room     = semaphore.NewWeighted(maxBufferedBytes)
		weight   = func(m *Message) int64 { return min(m.Size(), maxBufferedBytes) }
	)
	for range u.Connections {
		posting.Go(func() {
			c := u.newConnection()
			defer c.close()
			var batch []*Message
			for first := range messages {
				batch = gather(append(batch[:0], first), messages)
				if err := c.post(ctx, batch); err != nil {
					abort(err)
				}
				for _, m := range batch {
					room.Release(weight(m))
					m.Discard()
				}
			}
		})
	}
	err := produce(ctx, func(m *Message) error {
		err := room.Acquire(ctx, weight(m))
		if err == nil {
			messages <- m // this cannot block for good: the connections drain the channel even after an error
		}
		return err
	})
	if err != nil {
		abort(err)
	}
	close(messages)
	posting.Wait()
	return context.Cause(ctx)
}

// gather adds the messages that are ready to a batch, without waiting for more.
func gather(batch []*Message, messages <-chan *Message) []*Message {
	size := batch[0].Size()
	for len(batch) < pipelineMessages && size < pipelineBytes {
		select {
		case m, ok := <-messages:
			if !ok {
				return batch
			}
			batch = append(batch, m)
			size += m.Size()
		default:
			return batch
		}
	}
	return batch
}

// A connection pipelines requests over one socket, which it opens when it needs to.
type connection struct {
	Uplink
	host   string
	head   fasthttp.RequestHeader
	answer fasthttp.Response

	socket net.Conn
	// stopWatching stops the socket from being closed when the context ends.
	stopWatching func() bool
	in           *bufio.Reader
	out          *bufio.Writer
}

func (u Uplink) newConnection() *connection {
	c := &connection{Uplink: u, host: strings.TrimPrefix(u.URL, "http://")}
	c.head.SetMethod(http.MethodPost)
	c.head.SetRequestURI(aggregator.UpdatePath)
	c.head.SetHost(c.host)
	c.head.SetContentType(u.Encoder.Format.ContentType())
	c.head.Set(TaskHeader, u.Encoder.Task)
	return c
}

// A refusal is an answer that trying again would not change.
type refusal struct{ error }

// post tries until the proxy has taken all the messages. Their idempotency keys make repeats safe.
// It returns nil if ctx ends first, since the context has the cause.
func (c *connection) post(ctx context.Context, messages []*Message) error {
	giveUp := time.Now().Add(c.RetryFor)
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		var err error
		messages, err = c.exchange(ctx, messages, giveUp)
		if len(messages) == 0 {
			return nil
		}
		if _, final := errors.AsType[refusal](err); final || time.Until(giveUp) < pause {
			return fmt.Errorf("the proxy did not take the message of device %s: %w", messages[0].Device, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil
}

// exchange makes one attempt, and returns the messages that were not taken, and why.
func (c *connection) exchange(ctx context.Context, messages []*Message, deadline time.Time) (left []*Message, err error) {
	if c.socket == nil {
		socket, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", c.host)
		if err != nil {
			return messages, err
		}
		c.socket = socket
		c.in = bufio.NewReader(socket)
		c.out = bufio.NewWriterSize(socket, 2*pipelineBytes)
		c.stopWatching = context.AfterFunc(ctx, func() { _ = socket.Close() })
	}
	_ = c.socket.SetDeadline(deadline) // fails only if the socket is closed, and then so does reading
	c.writeRequests(messages)
	return c.readAnswers(messages)
}

// writeRequests ignores errors. After a failed write, reading either fails too, or gives the proxy's reason.
func (c *connection) writeRequests(messages []*Message) {
	for _, m := range messages {
		if m.Key != "" {
			c.head.Set(MessageHeader, m.Key)
			c.head.Set(idempotencyHeader, c.RunID+"/"+m.Key)
		}
		c.head.Set(DeviceHeader, m.Device)
		c.head.SetContentLength(int(m.Size()))
		_ = c.head.Write(c.out)
		_ = m.WriteBody(c.out)
	}
	_ = c.out.Flush()
}

// readAnswers reads the answer to each message, and returns the messages that were not taken, and why.
func (c *connection) readAnswers(messages []*Message) (left []*Message, err error) {
	for i, m := range messages {
		if broken := c.answer.ReadLimitBody(c.in, pipelineBytes); broken != nil {
			c.close()
			return append(left, messages[i:]...), cmp.Or(err, broken)
		}
		if status := c.answer.StatusCode(); status/100 != 2 {
			left = append(left, m)
			err = fmt.Errorf("status %d: %.200s", status, c.answer.Body())
			if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
				return []*Message{m}, refusal{err}
			}
		}
	}
	return left, err
}

func (c *connection) close() {
	if c.socket != nil {
		c.stopWatching()
		_ = c.socket.Close() // all that matters has been answered
		c.socket = nil
	}
}
