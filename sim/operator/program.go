package operator

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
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

	// asked is set once the present peer has had a question.
	asked bool
	// model is the model that the peer was last given, and round is when.
	model *Model
	round int
	// question is a buffer that each question reuses.
	question []byte

	// out has no workspace unless the model is dense.
	out outbox
	// features has a bit for each weight that the present device's rows use. It is all zeros between devices.
	features []uint64
}

// NewProgram returns an operator that asks a peer about each device. It calls start for the first
// device, and again after any that the peer failed to answer for. The errors of start and of the peer
// can be unwrapped from its own. A timeout of zero means DefaultTimeout.
func NewProgram(start func() (Peer, error), timeout time.Duration) Operator {
	return newProgram(start, timeout)
}

func newProgram(start func() (Peer, error), timeout time.Duration) *program {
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
	if err := p.takeFiles(&answer, t); err != nil {
		return err
	}
	t.Foreign = t.Foreign || p.isForeign(&answer, t)
	return answer.replace(t)
}

// ask sends the peer the question about a turn, and reads its answer. The model goes along only if it or the round is new.
func (p *program) ask(ctx context.Context, t *Turn) (answer line, err error) {
	var statePath string
	if workspace := p.out.workspace; workspace != nil {
		if err := p.out.open(); err != nil {
			return answer, err
		}
		if state := cmp.Or(t.State, workspace.State(t.Device)); state != nil {
			defer runtime.KeepAlive(state)
			statePath = state.Path
		}
	}
	first := !p.asked
	p.asked = true
	var newModel *Model
	if t.Model != p.model || t.Round != p.round {
		newModel = t.Model
		p.model, p.round = t.Model, t.Round
	}
	if p.question, err = appendQuestion(p.question[:0], t, newModel, statePath, p.out.dir); err != nil {
		return answer, err
	}
	text, err := p.peer.Ask(ctx, p.question, p.timeout)
	if first && errors.Is(err, child.ErrTimeout) {
		return answer, fmt.Errorf("%w; a program must answer each line as it comes, and flush its output", err)
	}
	if err != nil {
		return answer, err
	}
	if err := decodeLine(text, &answer); err != nil {
		return answer, notAnAnswer(text, err)
	}
	if answer.Device != t.Device {
		return answer, fmt.Errorf(`its answer has "device": %.80q, and must repeat the question's`, answer.Device)
	}
	if answer.State == statePath {
		answer.State = "" // It only repeats the question.
	}
	return answer, nil
}

// takeFiles gives the turn the update and the state whose paths an answer has.
func (p *program) takeFiles(answer *line, t *Turn) (err error) {
	update := cmp.Or(answer.Update, &lineUpdate{})
	switch dense := p.out.workspace != nil; {
	case !dense && (update.Path != "" || answer.State != ""):
		return errors.New("it answered with a file, and the task has no model of tensors; add one, as in model: {run: [python3, model.py]}")
	case !dense:
		return nil
	case answer.Update != nil && (update.Path == "" || len(update.Indices)+len(update.Deltas) > 0):
		return errors.New("the model is tensors, so an update has samples and the path of a safetensors file, and no indices or deltas")
	}
	if update.Path != "" && update.Path != t.Tensors {
		if t.Tensors, err = p.out.noteUpdate(update.Path); err != nil {
			return err
		}
	}
	if answer.State != "" {
		t.State, err = p.out.adopt("state", answer.State)
	}
	return err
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
		var question line
		if err := decodeLine(lines.Bytes(), &question); err != nil {
			return fmt.Errorf("read a question: %w", err)
		}
		err := question.begin(&t)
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
		if err := DecodeJSON(l.Model, &t.Model); err != nil {
			return fmt.Errorf("read the model: %w", err)
		}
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
