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

	// peer is nil until it is needed, and again after it has failed.
	peer Peer

	// ask sends the peer the question about a turn, and reads its answer. The model goes along only if it or the round is new.
	asked bool
	// model is the model that the peer was last given, and round is when.
	model *Model
	round int
	// question is a buffer that each question reuses.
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
		p.peer = peer
		p.asked = false
		p.model = nil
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
	var newModel *Model
	if t.Model != p.model || t.Round != p.round {
		newModel = t.Model
		p.model, p.round = t.Model, t.Round
	}
	if p.question, err = appendQuestion(p.question[:0], t, newModel); err != nil {
		return answer, err
	}
	text, err := p.peer.Ask(ctx, p.question, p.timeout)
	if first && errors.Is(err, child.ErrTimeout) {
		return answer, fmt.Errorf("%w; a program must answer each line as it comes, and flush its output", err)
	}
	if err != nil {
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
		question, err := parseLine(lines.Bytes())
		if err != nil {
			return fmt.Errorf("read a question: %w", err)
		}
		err = question.begin(&t)
		if err == nil {
			err = op.Apply(ctx, &t)
		}
		answer = appendAnswer(answer[:0], &t, err)
		if _, err := out.Write(append(answer, '\n')); err != nil {
			return err
		}
	}
	return lines.Err()
}

// begin makes t the turn that a question asks about. A question without a model keeps the model of the turn before.
func (l *line) begin(t *Turn) error {
	t.Clear()
	t.Round = l.Round
	t.Device = l.Device
	t.Grade = l.Grade
	t.Seed = l.Seed
	if l.Model != nil {
		t.Model = l.Model
	}
	return l.replace(t)
}

// appendAnswer appends the answer about a turn. If the turn failed, or its results cannot be written,
// the answer has the error in their place.
func appendAnswer(dst []byte, t *Turn, failure error) []byte {
	dst = fmt.Appendf(dst, `{"round":%d`, t.Round)
	if failure == nil {
		answer, err := appendResults(dst, t)
		if err == nil {
			return answer
		}
		failure = err
	}
	t.Clear()
	dst, _ = appendMember(dst, "error", failure.Error()) // a string cannot fail
	dst, _ = appendResults(dst, t)                       // nor can a cleared turn
	return dst
}
