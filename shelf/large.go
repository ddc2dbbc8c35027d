package shelf

import (
	"cmp"
	"context"
	"errors"
	"io"
)

// AppendLarge stores body as m's, and appends m. If the caller has set m.Size, a body that cannot
// fit is refused before any of it is read; otherwise as soon as that shows.
func (a *Appender) AppendLarge(m *Message, body io.Reader) error {
	ctx := context.Background()
	r := &reservation{appender: a, body: body, needed: int64(len(m.Head))}
	err := r.grow(m.Weight())
	if err == nil {
		m.Size, err = a.shelf.WriteBody(ctx, m.Origin, r)
	}
	a.mu.Lock()
	a.pending -= r.held
	a.mu.Unlock()
	if err != nil {
		return err
	}
	// After any other error the message may be on the shelf, and then it needs its body.
	if _, err = a.Append(m); errors.Is(err, ErrFull) {
		return errors.Join(err, a.shelf.DropBody(ctx, m.Origin))
	}
	return err
}

// A reservation keeps room on the shelf for a body while it is read.
type reservation struct {
	appender     *Appender
	body         io.Reader
	held, needed int64
}

func (r *reservation) grow(to int64) (err error) {
	r.appender.mu.Lock()
	defer r.appender.mu.Unlock()
	if more := to - r.held; more > 0 {
		if err = r.appender.admit(more); err == nil {
			r.held = to
		}
	}
	return err
}

func (r *reservation) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.needed += int64(n)
	return n, cmp.Or(r.grow(r.needed), err)
}
