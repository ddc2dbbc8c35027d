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

// A shift is the gateway's side of one worker's connection.
type shift struct {
	team *Team
	seat int
	wire *wire

	size   int // of the next batch
	played bool
	// What the worker has:
	model     *operator.Model
	kept      map[int]bool
	keptBytes int
}

// run keeps the worker busy until it is lost or ctx ends.
func (s *shift) run(ctx context.Context, conn net.Conn) error {
	ctx, lose := context.WithCancelCause(ctx)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer lose(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	s.wire = newWire(conn, impatient{conn})
	answers := make(chan *answer, 1)
	listening.Go(func() { lose(s.listen(ctx, answers)) })
	send := func(message any) {
		if err := s.wire.send(message); err != nil {
			lose(err)
		}
	}
	send(s.team.gateway.setup)
	s.team.update(func() { s.team.present++ })
	defer s.team.update(func() { s.team.present-- })

	var out *batch // what the worker is playing
	give := func() {
		if out = s.team.take(s.seat, s.size); out != nil {
			send(s.order(out))
		}
	}
	for ctx.Err() == nil {
		if out == nil {
			s.team.awaitWork(ctx)
			give()
			continue
		}
		select {
		case <-ctx.Done():
		case a := <-answers:
			done := out
			if len(a.Outcomes) != len(done.devices) {
				lose(fmt.Errorf("it answered for %d devices of %d", len(a.Outcomes), len(done.devices)))
				break
			}
			s.learn(a)
			give() // first, so that it works while its results are sent on
			s.team.deliver(done, func(i int) fleet.Result { return a.Outcomes[i].result(done.devices[i]) })
		}
	}
	if out != nil {
		s.team.putBack(out)
	}
	return context.Cause(ctx)
}

func (s *shift) listen(ctx context.Context, answers chan<- *answer) error {
	for {
		a := new(answer)
		if err := s.wire.decoder.Decode(a); err != nil {
			return fmt.Errorf("its connection ended: %w", err)
		}
		if len(a.Stderr) > 0 {
			_, _ = s.team.gateway.stderr.Write(a.Stderr) // a log that cannot be written stops nothing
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

// order sends along what the worker lacks. It may keep the rows of its own devices in up to a quarter of its memory.
func (s *shift) order(b *batch) order {
	job := &b.round.job
	o := order{Round: job.Round, Seed: job.Seed, Grade: job.Grade.Name, Dataset: job.Grade.Dataset, Devices: b.devices, Data: map[int]device{}}
	if job.Model != s.model {
		o.NewModel, o.Model, s.model = true, job.Model, job.Model
	}
	for _, number := range b.devices {
		if s.kept[number] {
			continue
		}
		d := device{Name: job.Grade.Data.Name(number)}
		job.Grade.Data.Rows(number, &d.Rows)
		size := 4*len(d.Rows.Features) + len(d.Rows.Labels) + 128
		if d.Keep = b.home == s.seat && float64(s.keptBytes+size) <= s.team.need.Memory/4; d.Keep {
			s.kept[number], s.keptBytes = true, s.keptBytes+size
		}
		o.Data[number] = d
	}
	return o
}

// learn sizes the next batch by the last.
func (s *shift) learn(a *answer) {
	bytes, n := 1, len(a.Outcomes)
	for i := range a.Outcomes {
		bytes += len(a.Outcomes[i].Letter.Body)
	}
	s.played = true
	s.size = max(1, min(4*s.size, batchDevices, n*batchBytes/bytes, int(time.Duration(n)*batchTime/max(a.Took, 1))))
}

func (o *outcome) result(device int) fleet.Result {
	if o.Error == "" {
		return fleet.Result{Device: device, Letter: &o.Letter}
	}
	return fleet.Result{Device: device, Err: remoteError{o}}
}

// A remoteError is why a device failed on a worker.
type remoteError struct{ *outcome }

func (e remoteError) Error() string { return e.outcome.Error }

// Unwrap gives the fleet the program's error output, as a local failure does.
func (e remoteError) Unwrap() error {
	return &child.Error{Err: errors.New(e.outcome.Error), Stderr: e.Stderr}
}
