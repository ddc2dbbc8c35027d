package operator

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/child"
)

// A Peer is the other end of the line protocol, such as a child process.
type Peer interface {
	// Ask sends one line and returns the next. After an error the peer is of no more use.
	Ask(ctx context.Context, question []byte, timeout time.Duration) ([]byte, error)
	Close()
}

// A program is an operator that asks a peer.
type program struct {
	start   func() (Peer, error)
	timeout time.Duration

	peer     Peer // nil until it is needed, and after it has failed
	asked    bool // the peer, about any device
	round    int  // in which the peer was last given the model
	model    *Model
	question []byte
}

// NewProgram returns an operator that asks a peer about each device. It calls start for the first
// device, and again after any that the peer failed to answer for. The errors of start and of the peer
// can be unwrapped from its own. A timeout of zero means DefaultTimeout.
func NewProgram(start func() (Peer, error), timeout time.Duration) Operator {
	return &program{start: start, timeout: cmp.Or(timeout, DefaultTimeout)}
}

func (p *program) Apply(ctx context.Context, t *Turn) error {
	if p.peer == nil {
		peer, err := p.start()
		if err != nil {
			return err
		}
		p.peer, p.asked, p.model = peer, false, nil
	}
	answer, err := p.ask(ctx, t)
	if err != nil {
		p.Close() // its next line might still be about this device
		return err
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return answer.replace(t)
}

func (p *program) ask(ctx context.Context, t *Turn) (answer line, err error) {
	first := !p.asked
	p.asked = true
	var news *Model
	if t.Model != p.model || t.Round != p.round {
		news, p.model, p.round = t.Model, t.Model, t.Round
	}
	if p.question, err = appendQuestion(p.question[:0], t, news); err != nil {
		return answer, err
	}
	text, err := p.peer.Ask(ctx, p.question, p.timeout)
	if first && errors.Is(err, child.ErrTimeout) {
		return answer, fmt.Errorf("%w; a program must answer each line as it comes, and flush its output", err)
	} else if err != nil {
		return answer, err
	}
	if answer, err = parseLine(text); err != nil {
		hint := "logs belong on standard error"
		if bytes.HasPrefix(text, []byte("{")) {
			hint = "an answer is one line of JSON, with finite numbers"
		}
		return answer, fmt.Errorf("it printed %.80q, which is not an answer (%w); %s", text, err, hint)
	}
	if answer.Device != t.Device {
		return answer, fmt.Errorf(`its answer has "device": %.80q, and must repeat the question's`, answer.Device)
	}
	return answer, nil
}

func (p *program) Close() {
	if p.peer != nil {
		p.peer.Close()
		p.peer = nil
	}
}

// Serve is the program's side of the protocol: it answers each line of in with op, until in ends.
// The answers carry the update and the data, but not rows that op may have changed.
func Serve(ctx context.Context, op Operator, in io.Reader, out io.Writer) error {
	var (
		t      Turn
		answer []byte
		lines  = bufio.NewScanner(in)
	)
	lines.Buffer(nil, math.MaxInt32)
	for lines.Scan() {
		q, err := parseLine(lines.Bytes())
		if err != nil {
			return fmt.Errorf("read a question: %w", err)
		}
		t.Clear()
		t.Round, t.Device, t.Grade, t.Seed, t.Model = q.Round, q.Device, q.Grade, q.Seed, cmp.Or(q.Model, t.Model)
		if err = q.replace(&t); err == nil {
			err = op.Apply(ctx, &t)
		}
		answer = fmt.Appendf(answer[:0], `{"round":%d`, t.Round)
		opened := answer
		if err == nil {
			answer, err = appendResults(answer, &t)
		}
		if err != nil {
			t.Clear()
			answer, _ = appendMember(opened, "error", err.Error()) // strings cannot fail
			answer, _ = appendResults(answer, &t)
		}
		if _, err := out.Write(append(answer, '\n')); err != nil {
			return err
		}
	}
	return lines.Err()
}
