package ray

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/internal/unzip"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// maxStderr is how much of its programs' error output a worker passes on with each answer.
const maxStderr = 64 << 10

// A worker plays the devices that the gateway assigns. It is also the [dataset.Source] of the devices that it has been sent.
type worker struct {
	conn    *gobConn
	chain   operator.Chain
	encoder fleet.Encoder
	model   *operator.Model
	data    map[int]device
	turn    operator.Turn

	mu     sync.Mutex
	stderr []byte
}

// Serve works for the task at a gateway until the gateway hangs up or ctx ends. It leaves no process or file behind.
func Serve(ctx context.Context, gateway, credential string) error {
	conn, err := (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, "tcp", gateway)
	if err != nil {
		return fmt.Errorf("cannot reach the task (%w); where it runs, set %s to an address that this node can reach", err, CallbackVariable)
	}
	ctx, stop := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	w := &worker{conn: newGobConn(conn, conn), data: map[int]device{}}
	if _, err := conn.Write(greetingLine(credential)); err != nil {
		return err
	}
	background.Go(func() { stop(w.sendHeartbeats(ctx)) })
	var s setup
	if err := w.conn.receive(&s, nil); err != nil {
		return errors.New("the task turned this worker away: " +
			"it has ended, the credential is wrong or used, or it runs another version of deviceflow")
	}
	undo, err := w.setUp(ctx, s)
	defer undo()
	if err != nil {
		return errors.Join(err, w.answer(answer{Quits: err.Error()}))
	}

	assignments := make(chan *assignment, 1)
	background.Go(func() { stop(w.listen(assignments)) })
	for work := range assignments {
		// What fails because this worker is being stopped is not the devices' fault.
		if a := w.play(ctx, work); ctx.Err() == nil {
			if err := w.answer(a); err != nil {
				stop(err)
			}
		}
	}
	return nil
}

// setUp unpacks the task's files and makes its operators. The caller must call undo, even after an error.
func (w *worker) setUp(ctx context.Context, s setup) (undo func(), err error) {
	dir, err := os.MkdirTemp("", "deviceflow-worker-")
	undo = func() {
		w.chain.Close()
		if w.encoder.Storage != nil {
			_ = w.encoder.Storage.Close() // every object was complete when it was put
		}
		_ = os.RemoveAll(dir) // there is nobody left to tell
	}
	if err != nil {
		return undo, err
	}
	var work Work
	if err := json.Unmarshal(s.Work, &work); err != nil {
		return undo, err
	}
	files := filepath.Join(dir, "files")
	if err := os.Mkdir(files, 0o700); err != nil {
		return undo, err
	}
	if err := unzip.Into(files, work.Dir, bytes.NewReader(s.Files), int64(len(s.Files))); err != nil {
		return undo, fmt.Errorf("unpack the task's files: %w", err)
	}
	w.encoder = fleet.Encoder{Task: work.Task, Format: work.Format}
	if work.Format == aggregator.Safetensors {
		tensors, err := tensor.NewFolder(filepath.Join(dir, "tensors"))
		if err != nil {
			return undo, err
		}
		if w.encoder.Workspace, err = operator.NewWorkspace(tensors); err != nil {
			return undo, err
		}
	}
	if work.Storage != "" {
		if w.encoder.Storage, err = blob.Open(ctx, work.Storage); err != nil {
			return undo, err
		}
	}
	env := operator.Env{Dir: filepath.Join(files, work.Dir), Stderr: w, Workspace: w.encoder.Workspace}
	w.chain, err = operator.NewChain(work.Operators, env)
	return undo, err
}

// listen passes on the gateway's assignments until the connection fails.
func (w *worker) listen(assignments chan<- *assignment) error {
	defer close(assignments)
	for {
		work := new(assignment)
		if err := w.conn.receive(work, w.encoder.Workspace); err != nil {
			return err
		}
		assignments <- work // there is room: the next assignment follows the answer to this one
	}
}

func (w *worker) sendHeartbeats(ctx context.Context) error {
	tick := time.Tick(heartbeatInterval)
	for {
		select {
		case <-tick:
			if err := w.answer(answer{}); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// answer sends a, with the error output that has gathered since the last answer.
func (w *worker) answer(a answer) error {
	w.mu.Lock()
	a.Stderr, w.stderr = w.stderr, nil
	w.mu.Unlock()
	err := w.conn.send(&a)
	for _, o := range a.Outcomes {
		if o.Tail.file != nil {
			o.Tail.file.Release()
		}
	}
	return err
}

// Write takes the programs' error output.
func (w *worker) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stderr = append(w.stderr, p[:min(len(p), maxStderr-len(w.stderr))]...)
	return len(p), nil
}

// play plays the devices of an assignment, and then forgets the devices that it is not to keep.
func (w *worker) play(ctx context.Context, work *assignment) answer {
	began := time.Now()
	if work.NewModel {
		w.model = work.Model
		if work.Tensors.file != nil {
			w.model.Tensors = work.Tensors.file
		}
	}
	maps.Copy(w.data, work.Data)
	grade := &fleet.Grade{Name: work.Grade, Dataset: work.Dataset, Data: w}
	job := fleet.Job{Round: work.Round, Model: w.model, Seed: work.Seed, Grade: grade}
	outcomes := make([]outcome, len(work.Devices))
	for i := 0; i < len(outcomes) && ctx.Err() == nil; i++ {
		job.Prepare(&w.turn, work.Devices[i])
		if len(work.States) == 0 {
			outcomes[i] = w.playTurn(ctx)
			continue
		}
		// The task keeps all state, so that it does not matter which worker plays a device, or whether that one is lost.
		w.encoder.Workspace.SetState(w.turn.Device, work.States[i].file)
		outcomes[i] = w.playTurn(ctx)
		w.encoder.Workspace.SetState(w.turn.Device, nil)
	}
	for number, d := range work.Data {
		if !d.Keep {
			delete(w.data, number)
		}
	}
	return answer{Outcomes: outcomes, Took: time.Since(began)}
}

func (w *worker) playTurn(ctx context.Context) (o outcome) {
	err := w.chain.Apply(ctx, &w.turn)
	if err == nil && w.turn.Round > 0 {
		var message *fleet.Message
		if message, err = w.encoder.Encode(ctx, &w.turn); err == nil {
			o.Letter, o.Tail, o.State = *message, attach(message.Tail), attach(w.turn.State)
			o.Letter.Tail = nil
		}
	}
	if failure, ok := errors.AsType[*child.Error](err); ok {
		o.Stderr = failure.Stderr
	}
	if err != nil {
		o.Error = err.Error()
	}
	return o
}

// Name implements [dataset.Source].
func (w *worker) Name(device int) string { return w.data[device].Name }

// Rows implements [dataset.Source].
func (w *worker) Rows(device int, into *operator.Rows) {
	rows := w.data[device].Rows
	into.Width = rows.Width
	into.Features = append(into.Features[:0], rows.Features...)
	into.Labels = append(into.Labels[:0], rows.Labels...)
	into.Numbers = append(into.Numbers[:0], rows.Numbers...)
}
