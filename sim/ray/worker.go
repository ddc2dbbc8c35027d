package ray

import (
	"archive/zip"
	"bytes"
	"cmp"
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

	"github.com/klauspost/compress/flate"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// maxStderr is how much of its programs' error output a worker passes on with each answer.
const maxStderr = 64 << 10

// A worker plays the devices that it is told to. It is the dataset of those that it has been sent.
type worker struct {
	wire    *wire
	chain   operator.Chain
	courier fleet.Encoder
	model   *operator.Model
	data    map[int]device
	turn    operator.Turn

	mu     sync.Mutex
	stderr []byte
}

// Serve works for the task at a gateway until that hangs up or ctx ends, and leaves no process or file behind.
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

	w := &worker{wire: newWire(conn, conn), data: map[int]device{}}
	if _, err := conn.Write(greet(credential)); err != nil {
		return err
	}
	background.Go(func() { stop(w.keepPulse(ctx)) })
	var s setup
	if err := w.wire.decoder.Decode(&s); err != nil {
		return errors.New("the task turned this worker away: it has ended, the credential is wrong or used, or it runs another version of deviceflow")
	}
	undo, err := w.setUp(ctx, s)
	defer undo()
	if err != nil {
		return errors.Join(err, w.answer(answer{Quits: err.Error()}))
	}

	orders := make(chan *order, 1)
	background.Go(func() { stop(w.listen(orders)) })
	for o := range orders {
		// What fails because this worker is being stopped is not the devices' fault.
		if a := w.play(ctx, o); ctx.Err() == nil {
			if err := w.answer(a); err != nil {
				stop(err)
			}
		}
	}
	return nil
}

func (w *worker) setUp(ctx context.Context, s setup) (undo func(), err error) {
	dir, err := os.MkdirTemp("", "deviceflow-worker-")
	undo = func() {
		w.chain.Close()
		if w.courier.Storage != nil {
			_ = w.courier.Storage.Close() // every object was complete when it was put
		}
		_ = os.RemoveAll(dir) // there is nobody left to tell
	}
	var work Work
	if err = cmp.Or(err, json.Unmarshal(s.Work, &work)); err != nil {
		return undo, err
	}
	if err := Unzip(s.Files, dir, work.Dir); err != nil {
		return undo, err
	}
	w.courier = fleet.Encoder{Task: work.Task, Format: work.Format}
	if work.Storage != "" {
		if w.courier.Storage, err = blob.Open(ctx, work.Storage); err != nil {
			return undo, err
		}
	}
	w.chain, err = operator.NewChain(work.Operators, operator.Env{Dir: filepath.Join(dir, work.Dir), Stderr: w})
	return undo, err
}

// Unzip unpacks a task's files into root, and makes sure of its own folder there, dir.
func Unzip(archive []byte, root, dir string) error {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err == nil {
		files.RegisterDecompressor(zip.Deflate, flate.NewReader)
		err = errors.Join(os.CopyFS(root, files), os.MkdirAll(filepath.Join(root, dir), 0o700))
	}
	if err != nil {
		return fmt.Errorf("unpack the task's files: %w", err)
	}
	return nil
}

func (w *worker) listen(orders chan<- *order) error {
	defer close(orders)
	for {
		o := new(order)
		if err := w.wire.decoder.Decode(o); err != nil {
			return err
		}
		orders <- o // there is room: the next order follows the answer to this one
	}
}

func (w *worker) keepPulse(ctx context.Context) error {
	for tick := time.Tick(pulse); ; {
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

func (w *worker) answer(a answer) error {
	w.mu.Lock()
	a.Stderr, w.stderr = w.stderr, nil
	w.mu.Unlock()
	return w.wire.send(a)
}

// Write takes the programs' error output.
func (w *worker) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stderr = append(w.stderr, p[:min(len(p), maxStderr-len(w.stderr))]...)
	return len(p), nil
}

func (w *worker) play(ctx context.Context, o *order) answer {
	began := time.Now()
	if o.NewModel {
		w.model = o.Model
	}
	maps.Copy(w.data, o.Data)
	job := fleet.Job{Round: o.Round, Model: w.model, Seed: o.Seed, Grade: &fleet.Grade{Name: o.Grade, Dataset: o.Dataset, Data: w}}
	outcomes := make([]outcome, len(o.Devices))
	for i := 0; i < len(outcomes) && ctx.Err() == nil; i++ {
		job.Prepare(&w.turn, o.Devices[i])
		outcomes[i] = w.playTurn(ctx)
	}
	for number, d := range o.Data {
		if !d.Keep {
			delete(w.data, number)
		}
	}
	return answer{Outcomes: outcomes, Took: time.Since(began)}
}

func (w *worker) playTurn(ctx context.Context) (o outcome) {
	err := w.chain.Apply(ctx, &w.turn)
	if err == nil && w.turn.Round > 0 {
		var letter *fleet.Message
		if letter, err = w.courier.Encode(ctx, &w.turn); err == nil {
			o.Letter = *letter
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
	*into = operator.Rows{Width: rows.Width, Features: append(into.Features[:0], rows.Features...), Labels: append(into.Labels[:0], rows.Labels...)}
}
