package operator

import (
	"context"
	"math/rand/v2"
	"time"
)

// payload stands for work that is not learning: it takes a given time, and gives data of a given size.
type payload struct {
	Load
	text []byte // a JSON string, the same for every device
}

// newPayload returns the operator. Under a virtual clock it takes no time, since the caller accounts for that.
func newPayload(l Load, virtual bool) *payload {
	if virtual {
		l.Compute = 0
	}
	return &payload{Load: l}
}

func (p *payload) Apply(ctx context.Context, t *Turn) error {
	if p.Size > 0 {
		if p.text == nil {
			p.text = noise(max(int(p.Size), 2))
		}
		t.Data = p.text
	}
	if t.Update.Samples == 0 {
		t.Update.Samples = t.Rows.Len()
	}
	switch compute := time.Duration(p.Compute); {
	case compute == 0:
		return nil
	case p.Busy:
		for began := time.Now(); time.Since(began) < compute && ctx.Err() == nil; {
			continue
		}
	default:
		select {
		case <-time.After(compute):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// noise returns a JSON string of size bytes, which compression on the way cannot shrink by much.
func noise(size int) []byte {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // it never fails
	for i, b := range text {
		text[i] = letters[b%64]
	}
	text[0], text[size-1] = '"', '"'
	return text
}

func (*payload) Close() {}
