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
	// MessageHeader carries a letter's key, which is the same in every run. Drops are drawn from it.
	MessageHeader = "X-Message-Name"
)

// idempotencyHeader carries the run's id and the letter's key, so that a service takes no run for a repeat of another.
const idempotencyHeader = "Idempotency-Key"

const (
	// DefaultConnections is enough for the proxy to store many messages at a time.
	DefaultConnections = 32
	// Each letter is a request of its own. Up to a bundle of those that are ready share one write.
	bundleLetters = 32
	bundleBytes   = 64 << 10
)

// An Uplink is the connections that devices share to the proxy.
type Uplink struct {
	URL         string // of the proxy: http://host:port
	RunID       string // begins every idempotency key
	Courier     Encoder
	Connections int           // with one, letters arrive in their order
	Patience    time.Duration // with a proxy that is away or full
}

// Carry calls produce, and posts each letter that it passes to send. send may be called from many
// goroutines, and waits while all connections are busy. Carry returns once the proxy has acknowledged
// every letter, or with the first error.
func (u Uplink) Carry(ctx context.Context, produce func(ctx context.Context, send func(*Message) error) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var (
		posting sync.WaitGroup
		letters = make(chan *Message, u.Connections*bundleLetters)
		room    = semaphore.NewWeighted(maxLineBytes)
		weight  = func(l *Message) int64 { return int64(min(l.size(), maxLineBytes)) }
	)
	for range u.Connections {
		posting.Go(func() {
			c := u.newConnection()
			defer c.close()
			var bundle []*Message
			for first := range letters {
				bundle = gather(append(bundle[:0], first), letters)
				if err := c.post(ctx, bundle); err != nil {
					abort(err)
				}
				for _, l := range bundle {
					room.Release(weight(l))
				}
			}
		})
	}
	err := produce(ctx, func(l *Message) error {
		err := room.Acquire(ctx, weight(l))
		if err == nil {
			letters <- l // after an error, those who post still empty the channel
		}
		return err
	})
	if err != nil {
		abort(err)
	}
	close(letters)
	posting.Wait()
	return context.Cause(ctx)
}

// gather adds to a bundle the letters that are ready.
func gather(bundle []*Message, letters <-chan *Message) []*Message {
	for size := bundle[0].size(); len(bundle) < bundleLetters && size < bundleBytes; {
		select {
		case l := <-letters:
			if l == nil {
				return bundle
			}
			bundle, size = append(bundle, l), size+l.size()
		default:
			return bundle
		}
	}
	return bundle
}

// A connection pipelines requests over one socket, which it opens when it needs to.
type connection struct {
	Uplink
	host   string
	head   fasthttp.RequestHeader
	answer fasthttp.Response

	socket net.Conn
	forget func() bool // stops watching the context
	in     *bufio.Reader
	out    *bufio.Writer
}

func (u Uplink) newConnection() *connection {
	c := &connection{Uplink: u, host: strings.TrimPrefix(u.URL, "http://")}
	c.head.SetMethod(http.MethodPost)
	c.head.SetRequestURI(aggregator.UpdatePath)
	c.head.SetHost(c.host)
	c.head.SetContentType(u.Courier.Format.ContentType())
	c.head.Set(TaskHeader, u.Courier.Task)
	return c
}

// A refusal is an answer that trying again would not change.
type refusal struct{ error }

// post tries until the proxy has taken all the letters. Their keys make that safe.
func (c *connection) post(ctx context.Context, letters []*Message) error {
	giveUp := time.Now().Add(c.Patience)
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		var err error
		if letters, err = c.exchange(ctx, letters, giveUp); len(letters) == 0 {
			return nil
		}
		if _, final := errors.AsType[refusal](err); final || time.Until(giveUp) < pause {
			return fmt.Errorf("the proxy did not take the message of device %s: %w", letters[0].Device, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil
}

// exchange makes one attempt, and returns the letters that were not taken, and why.
func (c *connection) exchange(ctx context.Context, letters []*Message, deadline time.Time) (left []*Message, err error) {
	if c.socket == nil {
		socket, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", c.host)
		if err != nil {
			return letters, err
		}
		c.socket, c.in, c.out = socket, bufio.NewReader(socket), bufio.NewWriterSize(socket, 2*bundleBytes)
		c.forget = context.AfterFunc(ctx, func() { _ = socket.Close() })
	}
	// If any of this fails, so does reading an answer, unless the proxy had one to give.
	_ = c.socket.SetDeadline(deadline)
	for _, l := range letters {
		if l.Key != "" {
			c.head.Set(MessageHeader, l.Key)
			c.head.Set(idempotencyHeader, c.RunID+"/"+l.Key)
		}
		c.head.Set(DeviceHeader, l.Device)
		c.head.SetContentLength(len(l.Body))
		_ = c.head.Write(c.out)
		_, _ = c.out.Write(l.Body)
	}
	_ = c.out.Flush()

	for i, l := range letters {
		if broken := c.answer.ReadLimitBody(c.in, bundleBytes); broken != nil {
			c.close()
			return append(left, letters[i:]...), cmp.Or(err, broken)
		}
		if status := c.answer.StatusCode(); status/100 != 2 {
			left, err = append(left, l), fmt.Errorf("status %d: %.200s", status, c.answer.Body())
			if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
				return []*Message{l}, refusal{err}
			}
		}
	}
	return left, err
}

func (c *connection) close() {
	if c.socket != nil {
		c.forget()
		_ = c.socket.Close() // all that matters has been answered
		c.socket = nil
	}
}
