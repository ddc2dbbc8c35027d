package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

const (
	// smallBody is the size up to which a body is received whole before it takes a slot.
	// A slow client can therefore tie up only the slots for large bodies.
	smallBody = 64 << 10
	// bodySlots is how many small bodies, and how many large ones, an endpoint works on at once.
	bodySlots   = 2
	slotTimeout = 30 * time.Second
	bodyTimeout = 30 * time.Minute
)

var (
	errNoSlot = unavailable("this endpoint has been at its limit of %d bodies at once for %v; try again",
		bodySlots, slotTimeout)
	errSlowBody = errorf(http.StatusRequestTimeout, "timeout",
		"a body must bring %d KiB every %v, and end within %v", stallBytes>>10, stallTimeout, bodyTimeout)
)

// readBody reads a request's body of at most limit bytes. A refusal calls the body by what, such as "a flow".
func readBody(w http.ResponseWriter, r *http.Request, limit units.Size, what string) ([]byte, error) {
	overLimit := tooLarge("%s can be at most %v", what, limit)
	if r.ContentLength > int64(limit) {
		return nil, overLimit
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, overLimit
	}
	if _, known := errors.AsType[*Error](err); err != nil && !known {
		return nil, invalid("read %s: %v", what, err)
	}
	return body, err
}

// limitBodies bounds the memory that an endpoint spends on bodies, and the time that it waits for them.
// A call takes a slot when it first reads its body, and keeps it until it has answered.
func limitBodies(next http.Handler) http.Handler {
	small, large := make(chan struct{}, bodySlots), make(chan struct{}, bodySlots)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Body == http.NoBody {
			next.ServeHTTP(w, r)
			return
		}
		timed := &timedBody{from: r.Body, control: http.NewResponseController(w), deadline: time.Now().Add(bodyTimeout)}
		body := &queuedBody{ctx: r.Context(), from: timed, small: small, large: large}
		defer body.release()
		// The request is copied because net/http drains the original's body after the call, and that must take no slot.
		limited := *r
		limited.Body = io.NopCloser(body)
		next.ServeHTTP(w, &limited)
	})
}

// A queuedBody waits for a slot at its first Read.
type queuedBody struct {
	ctx  context.Context
	from io.Reader
	// small and large are the endpoint's semaphores. Each element in a channel is a slot that is taken.
	small, large chan struct{}

	// held is the semaphore in which this body has a slot, or nil.
	held chan struct{}
	// err says why the body got no slot.
	err error
}

func (b *queuedBody) Read(p []byte) (int, error) {
	if b.held == nil && b.err == nil {
		b.err = b.acquire()
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.from.Read(p)
}

// acquire reads far enough to tell a small body from a large one, and then waits for a slot of that kind.
func (b *queuedBody) acquire() error {
	start, err := io.ReadAll(io.LimitReader(b.from, smallBody+1))
	if err != nil {
		return err
	}
	b.from = io.MultiReader(bytes.NewReader(start), b.from)
	slots := b.small
	if len(start) > smallBody {
		slots = b.large
	}
	select {
	case slots <- struct{}{}:
		b.held = slots
		return nil
	case <-time.After(slotTimeout):
		return errNoSlot
	case <-b.ctx.Done():
		return b.ctx.Err()
	}
}

func (b *queuedBody) release() {
	if b.held != nil {
		<-b.held
	}
}

// A timedBody fails if its client stalls. It counts only the time spent in Read, since the client causes no other delay.
type timedBody struct {
	from     io.Reader
	control  *http.ResponseController
	deadline time.Time // for the whole body

	// received and waited are the bytes read and the time spent in Read. Both start again after each stallBytes.
	received int
	waited   time.Duration
	// err is the first error, such as io.EOF. After the body's end net/http watches the connection,
	// and a new read deadline would cancel the call.
	err error
}

func (b *timedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	began := time.Now()
	allowed := min(stallTimeout-b.waited, b.deadline.Sub(began))
	if err := b.control.SetReadDeadline(began.Add(allowed)); err != nil {
		return 0, err
	}
	n, b.err = b.from.Read(p)
	if errors.Is(b.err, os.ErrDeadlineExceeded) {
		b.err = errSlowBody
	}
	b.received += n
	b.waited += time.Since(began)
	if b.received >= stallBytes {
		b.received, b.waited = 0, 0
	}
	return n, b.err
}
