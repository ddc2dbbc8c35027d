package upstream

import (
	"errors"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
)

const (
	// maxTries bounds how often a request is sent to a server that turns it away unprocessed. A server that takes only a few
	// requests on each connection turns most of a burst away many times.
	maxTries = 100
	// maxTryPause bounds the pause before such a try, which begins at zero and grows.
	maxTryPause = 10 * time.Millisecond
	// maxKept is how many bytes of a request are kept for another try, until the server shows that it has taken the request.
	// The common servers let no more be sent before then.
	maxKept = 4 << 20
)

// A Call is a request and its answer on a shared HTTP/2 connection. None of its methods waits. Its owner adds the body to
// Request, calls Advance then and whenever its watcher is woken, takes what has come from Answer, and ends with Close.
//
// A request that the server turns away unprocessed is sent again, and the owner sees nothing of that.
// A Call is not safe for concurrent use.
type Call struct {
	Request, Answer h2.Message

	pool    *Pool
	watcher h2.Watcher
	// stream is nil while the call waits for a connection.
	stream *h2.Stream
	tries  int
	// repeated is how many bytes of the body an earlier try has sent, and this one has not.
	repeated int
	sentAll  bool
	err      error

	// opening is set while a goroutine gets the call a stream.
	opening *opening
}

// An opening passes a stream from the goroutine that has opened it to its call.
type opening struct {
	mu        sync.Mutex
	stream    *h2.Stream
	err       error
	abandoned bool
}

// Init prepares a zero Call with the head of r. Nothing is sent before Advance.
func (c *Call) Init(p *Pool, r *Request, w h2.Watcher) {
	c.pool, c.watcher = p, w
	c.Request.Head = r.fields(p)
	c.Request.Body.Keep()
}

// Advance sends and receives what it can. It returns how many more bytes of the body have left. The error says that the
// call has broken, which may be after its answer has ended.
func (c *Call) Advance() (sent int, err error) {
	if c.Request.Trailer != nil && IsGRPC(c.Request.Head) {
		c.Request.Trailer = nil // gRPC allows a request none, and grpc-go would close the shared connection
	}
	for c.err == nil && c.connected() {
		c.err = c.stream.Receive(&c.Answer)
		if c.err == nil {
			return c.send(), nil
		}
		c.retryIfRefused()
	}
	return 0, c.err
}

func (c *Call) send() (sent int) {
	body := &c.Request.Body
	sent, c.sentAll = c.stream.Send(&c.Request)
	if kept := body.Kept(); kept > 0 && (kept > maxKept || kept > h2.InitialWindow && h2.MemoryIsTight() || c.stream.Accepted()) {
		body.Forget()
	}
	repeated := min(sent, c.repeated)
	c.repeated -= repeated
	return sent - repeated
}

func (c *Call) retryIfRefused() {
	kept := c.Request.Body.Kept()
	if errors.Is(c.err, h2.ErrRefused) && c.tries < maxTries && c.Request.Body.Rewind() {
		c.closeStream()
		c.repeated += kept
		c.sentAll, c.err = false, nil
	}
}

// connected reports whether the call has a stream. If not, the call has failed, or its watcher will be woken.
func (c *Call) connected() bool {
	for c.stream == nil && c.err == nil {
		if c.opening == nil {
			c.open()
			continue
		}
		c.stream, c.err = c.opening.result()
		if c.stream == nil && c.err == nil {
			return false
		}
		c.opening = nil
		c.retryIfRefused()
	}
	return c.err == nil
}

// open opens a stream at once if a connection has room, and otherwise starts an opening.
func (c *Call) open() {
	endpoints := c.pool.candidates()
	pause := min(time.Duration(max(c.tries-1, 0))*time.Millisecond, maxTryPause)
	c.tries++
	if pause == 0 {
		if s, err := endpoints[0].shared[kindOf(c.Request.Head)].open(&c.Request, c.watcher); !errors.Is(err, h2.ErrBusy) {
			c.stream, c.err = s, err
			return
		}
	}

	o := new(opening)
	c.opening = o
	head := &h2.Message{Head: c.Request.Head, Ended: c.Request.Ended && c.Request.Body.Len() == 0 && c.Request.Trailer == nil}
	pool, watcher := c.pool, c.watcher
	go func() {
		time.Sleep(pause)
		o.finish(connect(pool, endpoints, o.wanted, func(e *endpoint) (*h2.Stream, error) { return pool.openStream(e, head, watcher) }))
		watcher.Wake()
	}()
}

func (o *opening) wanted() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.abandoned
}

func (o *opening) finish(s *h2.Stream, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stream, o.err = s, err
	if o.abandoned && s != nil {
		s.Close()
	}
}

// result returns two nils until the opening has finished.
func (o *opening) result() (*h2.Stream, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stream, o.err
}

func (o *opening) abandon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.abandoned = true
	if o.stream != nil {
		o.stream.Close()
	}
}

// SentAll reports whether the whole request has been sent.
func (c *Call) SentAll() bool { return c.sentAll }

// Consume says that n bytes of the answer have moved on, so that the server may send more.
func (c *Call) Consume(n int) {
	if c.stream != nil {
		c.stream.Consume(n)
	}
}

// Widen is [h2.Stream.Widen] for the answer, once that has begun.
func (c *Call) Widen(window int) {
	if c.stream != nil {
		c.stream.Widen(window)
	}
}

// Close cancels the call if it is still under way, and releases both bodies.
func (c *Call) Close() {
	if c.opening != nil {
		c.opening.abandon()
	}
	c.closeStream()
	c.err = h2.ErrClosed
	c.Request.Body.Release()
	c.Answer.Body.Release()
}

func (c *Call) closeStream() {
	if c.stream != nil {
		c.stream.Close()
		c.stream = nil
	}
}
