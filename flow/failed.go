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
	// Number is the message's place among all that the flow has received, counted from 0.
	Number   uint64    `json:"number"`
	ID       string    `json:"id"`
	Device   string    `json:"device,omitempty"`
	Round    int       `json:"round"`
	Received time.Time `json:"received"`
	Method   string    `json:"method"`
	Target   string    `json:"target"`
	Size     int64     `json:"size"`
	Attempts int       `json:"attempts"`
	// Status is that of the last attempt's answer. If there was no answer, Error says why.
	Status int    `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Failures is one page of failed messages.
type Failures struct {
	Failed []Failure `json:"failed"`
	// Next is the number at which the next page starts, or zero if there is none.
	Next uint64 `json:"next,omitempty"`
}

// Failed lists up to limit of a flow's failed messages, from the number from on.
func (p *Proxy) Failed(ctx context.Context, id string, from uint64, limit int) (Failures, error) {
	page := Failures{Failed: []Failure{}}
	// After a sync, all the failures that the dispatcher has counted are on the shelf.
	f, _, err := p.command(ctx, id, request{Op: opSync})
	if err != nil {
		return page, err
	}
	// One read may return fewer than were asked for, if the messages are large.
	for len(page.Failed) < limit {
		failures, more, err := dispatcher.Failures(ctx, f.shelf, from, limit-len(page.Failed))
		if err != nil {
			return page, err
		}
		for i := range failures {
			page.Failed = append(page.Failed, f.describeFailure(&failures[i]))
			from = failures[i].Message.Number + 1
		}
		if !more {
			page.Next = 0
			break
		}
		page.Next = from
	}
	return page, nil
}

func (f *runningFlow) describeFailure(failure *dispatcher.Failure) Failure {
	m := &failure.Message
	method, target := wire.Lines(m.Head).Request()
	var id []byte
	if m.Damage == nil { // A damaged message has lost what its id is made from.
		id = f.appendMessageID(nil, m)
	}
	return Failure{
		Number:   m.Number,
		ID:       string(id),
		Device:   string(m.Device),
		Round:    failure.Round + 1,
		Received: m.Page.At,
		Method:   string(method),
		Target:   string(target),
		Size:     m.Size,
		Attempts: failure.Attempts,
		Status:   failure.Status,
		Error:    failure.Error,
	}
}

// OpenFailed reads a failed message as the device sent it: its head, an empty line, and its body.
func (p *Proxy) OpenFailed(ctx context.Context, id string, number uint64) (io.ReadCloser, error) {
	f, _, err := p.command(ctx, id, request{Op: opSync})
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
	head := bytes.NewReader(wire.Lines(m.Head).End())
	return readCloser{Reader: io.MultiReader(head, body), Closer: body}, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// Resend shelves the selected failed messages again, and returns how many there were.
func (p *Proxy) Resend(ctx context.Context, id string, selection dispatcher.Selection) (int, error) {
	_, answer, err := p.command(ctx, id, request{Op: opResend, Selection: selection})
	return answer.Changed, err
}

// Purge deletes the selected failed messages, which then count as abandoned, and returns how many there were.
func (p *Proxy) Purge(ctx context.Context, id string, selection dispatcher.Selection) (int, error) {
	_, answer, err := p.command(ctx, id, request{Op: opPurge, Selection: selection})
	return answer.Changed, err
}
