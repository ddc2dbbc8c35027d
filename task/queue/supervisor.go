package queue

import (
	"context"
	"sync"

	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/task/runner"
)

// serviceName is the name under which a task's process calls its supervisor.
const serviceName = "Supervisor"

// A supervisor answers the calls of one task's process. Its exported methods are those calls, and net/rpc makes
// each on a goroutine of its own.
type supervisor struct {
	// ctx ends when the process should stop.
	ctx  context.Context
	job  Job
	work Assignment
	// phones is nil if the server has no phones. The process then asks for none.
	phones *phones.Cluster

	mu         sync.Mutex
	reserved   map[string]bool // The keys are the ids of the phones that the process has.
	completion *Completion
}

// Begin gives the process its work.
func (s *supervisor) Begin(_ None, work *Assignment) error {
	*work = s.work
	return nil
}

// Log adds a line to the task's log.
func (s *supervisor) Log(line []byte, _ *None) error {
	_, err := s.job.Log.Write(line)
	return err
}

// Report takes the round's progress, if there is any yet, and says whether the process should stop.
func (s *supervisor) Report(progress ViaJSON[*runner.Snapshot], stop *bool) error {
	if progress.Value != nil {
		s.job.Watch(func() runner.Snapshot { return *progress.Value })
	}
	*stop = s.ctx.Err() != nil
	return nil
}

// Save stores a checkpoint, and says whether the process should stop.
func (s *supervisor) Save(c ViaJSON[Checkpoint], stop *bool) error {
	s.job.Save(c.Value)
	*stop = s.ctx.Err() != nil
	return nil
}

// Complete records how the work ended.
func (s *supervisor) Complete(c Completion, _ *None) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.completion = &c
	return nil
}

// ReservePhone reserves a free phone for the process, if there is one.
func (s *supervisor) ReservePhone(request phones.Request, reservation *Reservation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	reservation.Phone, reservation.Found = s.phones.Reserve(request)
	if reservation.Found {
		s.reserved[reservation.Phone.ID] = true
	}
	return nil
}

// ReleasePhone takes a phone back.
func (s *supervisor) ReleasePhone(r PhoneRelease, _ *None) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.reserved, r.ID)
	s.phones.Release(r.ID, r.Fault)
	return nil
}

// ObservePhone shows a phone's sample in the server's metrics and list of phones.
func (s *supervisor) ObservePhone(p PhoneSample, _ *None) error {
	s.phones.Observe(p.Subject, p.Sample)
	return nil
}

// reclaimPhones takes back the phones that a process had when it died. The phones clean up after it by themselves.
func (s *supervisor) reclaimPhones() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.reserved {
		s.phones.Release(id, "")
	}
}
