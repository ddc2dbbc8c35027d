package ray

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// A batch is sized to stay within these. That bounds what a lost worker wastes, and the memory of an answer.
const (
	batchTime    = 25 * time.Millisecond
	batchBytes   = 1 << 20
	batchDevices = 1024
)

// A workerConn is the gateway's side of one worker's connection.
type workerConn struct {
	pool *Pool
	slot int
	conn *gobConn

	// size is the most devices that the next batch may have.
	size int
	// played is set once the worker has finished a batch.
	played bool

	// These record what the worker already has, so that it is not sent again: a model, and the rows of some devices.
	model     *operator.Model
	kept      map[int]bool
	keptBytes int
}

// run keeps the worker busy until it is lost or ctx ends.
func (c *workerConn) run(ctx context.Context, conn net.Conn) error {
	ctx, disconnect := context.WithCancelCause(ctx)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer disconnect(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c.conn = newGobConn(conn, deadlineReader{conn})
	answers := make(chan *answer, 1)
	listening.Go(func() { disconnect(c.listen(ctx, answers)) })
	send := func(message value) {
		if err := c.conn.send(message); err != nil {
			disconnect(err)
		}
	}
	send(&c.pool.gateway.setup)
	c.pool.update(func() { c.pool.connected++ })
	defer c.pool.update(func() { c.pool.connected-- })

	var current *batch // the batch that the worker is playing
	assignNext := func() {
		current = c.pool.take(c.slot, c.size)
		if current != nil {
			send(c.assignment(current))
		}
	}
	for ctx.Err() == nil {
		if current == nil {
			c.pool.awaitWork(ctx)
			assignNext()
			continue
		}
		select {
		case <-ctx.Done():
		case a := <-answers:
			done := current
			if len(a.Outcomes) != len(done.devices) {
				disconnect(fmt.Errorf("it answered for %d devices of %d", len(a.Outcomes), len(done.devices)))
				break
			}
			c.played = true
			c.resizeBatch(a)
			assignNext() // first, so that the worker is busy while its results are sent on
			c.pool.deliver(done, func(i int) fleet.Result { return c.accept(&a.Outcomes[i], done, i) })
		}
	}
	if current != nil {
		c.pool.putBack(current)
	}
	return context.Cause(ctx)
}

// listen reads from the worker until the connection fails, and passes on the answers that have outcomes.
func (c *workerConn) listen(ctx context.Context, answers chan<- *answer) error {
	for {
		a := new(answer)
		if err := c.conn.receive(a, c.pool.workspace); err != nil {
			return fmt.Errorf("its connection ended: %w", err)
		}
		if len(a.Stderr) > 0 {
			_, _ = c.pool.gateway.stderr.Write(a.Stderr) // a log that cannot be written stops nothing
		}
		if a.Quits != "" {
			return errors.New(a.Quits)
		}
		if len(a.Outcomes) > 0 {
			select {
			case answers <- a:
			case <-ctx.Done():
			}
		}
	}
}

// assignment describes a batch to the worker, together with the model and rows that the worker lacks.
// The worker may keep the rows of its home devices in up to a quarter of its memory.
func (c *workerConn) assignment(b *batch) *assignment {
	job := &b.round.job
	work := &assignment{
		Round: job.Round, Seed: job.Seed, Grade: job.Grade.Name, Dataset: job.Grade.Dataset,
		Devices: b.devices, Data: map[int]device{},
	}
	if job.Model != c.model {
		work.NewModel, work.Model = true, job.Model
		c.model = job.Model
		if job.Model.Dense() {
			work.Model, work.Tensors = &operator.Model{Version: job.Model.Version}, attach(job.Model.Tensors)
		}
	}
	for _, number := range b.devices {
		if workspace := c.pool.workspace; workspace != nil {
			work.States = append(work.States, attach(workspace.State(job.Grade.DeviceID(number))))
		}
		if c.kept[number] {
			continue
		}
		d := device{Name: job.Grade.Data.Name(number)}
		job.Grade.Data.Rows(number, &d.Rows)
		size := 4*(len(d.Rows.Features)+len(d.Rows.Numbers)) + len(d.Rows.Labels) + 128
		fits := float64(c.keptBytes+size) <= c.pool.need.Memory/4
		if b.home == c.slot && fits {
			d.Keep = true
			c.kept[number] = true
			c.keptBytes += size
		}
		work.Data[number] = d
	}
	return work
}

// resizeBatch sizes the next batch by the time and the bytes that the last one took.
func (c *workerConn) resizeBatch(a *answer) {
	bytes, n := int64(1), len(a.Outcomes)
	for i := range a.Outcomes {
		o := &a.Outcomes[i]
		bytes += o.Letter.Size() + o.Tail.Size + o.State.Size
	}
	withinBytes := int(int64(n) * batchBytes / bytes)
	withinTime := int(time.Duration(n) * batchTime / max(a.Took, 1))
	c.size = max(1, min(4*c.size, batchDevices, withinBytes, withinTime))
}

// accept returns the result of a batch's device, and lets the device keep its new state.
func (c *workerConn) accept(o *outcome, b *batch, i int) fleet.Result {
	device := b.devices[i]
	if o.Error != "" {
		return fleet.Result{Device: device, Err: remoteError{o}}
	}
	if o.State.file != nil {
		c.pool.workspace.SetState(b.round.job.Grade.DeviceID(device), o.State.file)
	}
	o.Letter.Tail = o.Tail.file
	return fleet.Result{Device: device, Message: &o.Letter}
}

// A remoteError is why a device failed on a worker.
type remoteError struct{ *outcome }

func (e remoteError) Error() string { return e.outcome.Error }

// Unwrap gives the fleet the program's error output, as a local failure does.
func (e remoteError) Unwrap() error {
	return &child.Error{Err: errors.New(e.outcome.Error), Stderr: e.Stderr}
}
