package server

import (
	"context"
	"log/slog"
	"maps"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/queue"
)

// A TaskConfig says what a server gives to tasks. The zero TaskConfig gives them the whole machine, and no phones.
type TaskConfig struct {
	// Capacity is the size of the pool. For a resource that it does not name, the pool has what the machine has.
	Capacity alloc.Amounts
	// Phones says where the phones are. If it is nil, the server has none, and does not run adb.
	Phones *phones.Config
	// Runner runs the tasks. The default is [queue.Isolated] with the server's phones, which works only
	// in a program that has the command [queue.ProcessCommand].
	Runner queue.Runner
}

// A taskService is the part of a server that runs tasks.
type taskService struct {
	log      *slog.Logger
	capacity alloc.Amounts
	runner   queue.Runner
	phones   *phones.Cluster // nil if the server has no phones
	queue    *queue.Manager  // nil until start
}

// newTaskService works out the pool's capacity, and looks for the phones once. It does not use the store.
func newTaskService(ctx context.Context, config TaskConfig, log *slog.Logger) (*taskService, error) {
	capacity, err := task.MachineCapacity()
	if err != nil {
		return nil, err
	}
	maps.Copy(capacity, config.Capacity)
	s := &taskService{log: log, capacity: capacity, runner: config.Runner}

	if config.Phones != nil {
		s.phones, err = phones.New(*config.Phones, log)
		if err != nil {
			return nil, err
		}
		_ = s.phones.Find(ctx) // Watch will log an adb server that does not answer, and keep trying it.
		// The pool must have its phones from the start. Otherwise a queued task could overtake one that was using them.
		maps.Copy(capacity, alloc.PhonesByGrade(s.phones.Capacity()))
	}
	if s.runner == nil {
		s.runner = queue.Isolated{Phones: s.phones}
	}
	return s, nil
}

// start begins to run the store's queue, which goes on until ctx ends. If start succeeds, the caller must call run.
func (s *taskService) start(ctx context.Context, store queue.Store) (err error) {
	s.queue, err = queue.Start(ctx, store, s.runner, s.capacity, s.log)
	return err
}

// run keeps the pool's phones up to date until ctx ends. It returns once the running tasks are back in the queue.
func (s *taskService) run(ctx context.Context) {
	if s.phones != nil {
		s.phones.Watch(ctx, s.queue.SetPhones)
	}
	s.queue.Wait()
}

// apiParts returns the parts of the control API for tasks, the pool and phones.
func (s *taskService) apiParts(folders func() flow.Folders) []api.Part {
	return []api.Part{api.Tasks(s.queue, folders), api.Phones(s.phones, s.queue)}
}
