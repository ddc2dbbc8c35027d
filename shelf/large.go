package shelf

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/simdc/deviceflow/shelf/blob"
)

// AppendLarge stores body as the body of m, and appends m. If the caller has set m.Size, a body that cannot
// fit is refused before any of it is read. Otherwise it is refused as soon as too much of it has been read.
func (a *Appender) AppendLarge(m *Message, body io.Reader) error {
	r := &reservation{appender: a, body: body, declared: m.Weight()}
	err := r.grow(int64(len(m.Head)))
	if err == nil {
		m.Size, err = a.shelf.Bodies().Put(context.Background(), m.Origin.String(), r, blob.UnknownSize)
	}
	a.mu.Lock()
	if err != nil {
		a.pendingWeight -= r.reserved
		a.mu.Unlock()
		return err
	}
	// The reservation is now the message's weight. After an error the message may be on the shelf all the
	// same, so its body stays.
	_, err = a.enqueue(m)
	return err
}

// A reservation reads a body, and keeps room on the shelf for what it has read. The rest of the declared size must
// fit too, but gets no room, or a device could keep the others out with bytes that it never sends.
type reservation struct {
	appender *Appender
	body     io.Reader
	// reserved is the weight that has room, and declared the weight that the message is said to have.
	reserved, declared int64
}

// grow reserves room for more bytes, or fails with ErrFull.
func (r *reservation) grow(more int64) error {
	a := r.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	toCome := max(r.declared-r.reserved, more)
	if err := a.admit(toCome); err != nil {
		return err
	}
	a.pendingWeight -= toCome - more
	r.reserved += more
	return nil
}

func (r *reservation) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if growErr := r.grow(int64(n)); growErr != nil {
		return n, growErr
	}
	return n, err
}

// OpenBody returns the message's body, which the caller closes. The body of a Large message is read from bodies.
func (m *Message) OpenBody(ctx context.Context, bodies blob.Store) (io.ReadCloser, error) {
	if m.Damage != nil {
		return nil, fmt.Errorf("%w: %w", blob.ErrNoObject, m.Damage)
	}
	if m.Kind != Large {
		return io.NopCloser(bytes.NewReader(m.Body)), nil
	}
	body, size, err := bodies.Open(ctx, m.Origin.String())
	if err == nil && size != blob.UnknownSize && size != m.Size {
		_ = body.Close() // The body has not been read.
		return nil, fmt.Errorf("%w: the shelf has %d bytes of a body of %d", blob.ErrNoObject, size, m.Size)
	}
	return body, err
}
