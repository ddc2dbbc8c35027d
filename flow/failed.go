package flow

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/wire"
)

// A Failure describes a failed message that is kept.
type Failure struct {
	Number   uint64    `json:"number"` // its place among all that the flow has received, from 0
	ID       string    `json:"id"`
	Device   string    `json:"device,omitempty"`
	Round    int       `json:"round"`
	Received time.Time `json:"received"`
	Method   string    `json:"method"`
	Target   string    `json:"target"`
	Size     int64     `json:"size"`
	Attempts int       `json:"attempts"`
	Status   int       `json:"status,omitempty"` // of the last answer
	Error    string    `json:"error,omitempty"`  // if there was none
}

// Failures is one page of failed messages.
type Failures struct {
	Failed []Failure `json:"failed"`
	Next   uint64    `json:"next,omitempty"` // where the next page starts, if there is one
}

// Failed lists up to limit of a flow's failed messages, from the number from on.
func (p *Proxy) Failed(ctx context.Context, id string, from uint64, limit int) (Failures, error) {
	page := Failures{Failed: []Failure{}}
	f, err := p.settled(ctx, id)
	for more := true; err == nil && more && len(page.Failed) < limit; {
		var failures []dispatcher.Failure
		failures, more, err = dispatcher.Failures(ctx, f.shelf, from, limit-len(page.Failed))
		for _, failure := range failures {
			m := &failure.Message
			method, target := wire.Lines(m.Head).Request()
			page.Failed = append(page.Failed, Failure{
				Number: m.Number, ID: string(m.AppendID(nil, p.idSalt+id)),
				Device: string(m.Device), Round: failure.Round + 1, Received: m.Page.At,
				Method: string(method), Target: string(target), Size: m.Size,
				Attempts: failure.Attempts, Status: failure.Status, Error: failure.Error,
			})
			from = m.Number + 1
		}
		page.Next = 0
		if more {
			page.Next = from
		}
	}
	return page, err
}

// settled returns a flow once all the failures that it has counted are on its shelf.
func (p *Proxy) settled(ctx context.Context, id string) (*flow, error) {
	f, err := p.find(ctx, id)
	if err == nil {
		_, err = p.ask(ctx, f, question{Op: opSync})
	}
	return f, err
}

// OpenFailed reads a failed message as the device sent it: its head, an empty line, and its body.
func (p *Proxy) OpenFailed(ctx context.Context, id string, number uint64) (io.ReadCloser, error) {
	f, err := p.settled(ctx, id)
	if err != nil {
		return nil, err
	}
	failures, _, err := dispatcher.Failures(ctx, f.shelf, number, 1)
	if err != nil {
		return nil, err
	}
	if len(failures) == 0 || failures[0].Message.Number != number {
		return nil, fmt.Errorf("failed message %d of flow %s: %w", number, id, ErrNotFound)
	}
	m := &failures[0].Message
	body, err := m.OpenBody(ctx, f.shelf.Bodies())
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(wire.Lines(m.Head).End()), body), body}, nil
}

// Resend shelves the selected failed messages again, and returns how many there were.
func (p *Proxy) Resend(ctx context.Context, id string, sel dispatcher.Selection) (int, error) {
	return p.refate(ctx, id, sel, dispatcher.Retry)
}

// Purge deletes the selected failed messages, which then count as abandoned.
func (p *Proxy) Purge(ctx context.Context, id string, sel dispatcher.Selection) (int, error) {
	return p.refate(ctx, id, sel, dispatcher.Abandoned)
}

func (p *Proxy) refate(ctx context.Context, id string, sel dispatcher.Selection, fate dispatcher.Fate) (int, error) {
	f, err := p.find(ctx, id)
	if err != nil {
		return 0, err
	}
	a, err := p.ask(ctx, f, question{Op: opRefate, Selection: sel, Fate: fate})
	return a.Changed, err
}
