package main

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/task/queue"
)

// A taskServer is the part of `serve` that --tasks turns on. Without that flag it runs nothing and reads no queue.
type taskServer struct {
	enabled  bool
	log      *slog.Logger
	capacity alloc.Amounts
	phones   *phones.Cluster // nil unless the server is given some
	manager  *queue.Manager  // nil until it has started

	cancel   context.CancelFunc
	watching sync.WaitGroup
}

// newTaskServer checks the flags for tasks and finds the phones. It does not use the store.
func (f *serveFlags) newTaskServer(cmd *cobra.Command, log *slog.Logger) (s *taskServer, err error) {
	s = &taskServer{enabled: f.forTasks, log: log}
	if !s.enabled {
		f.warnOfTaskFlags(cmd, log)
		return s, nil
	}
	s.capacity, err = f.pool.capacity()
	if err != nil {
		return nil, err
	}
	s.phones, err = serverPhones(cmd, log)
	return s, err
}

// checkTaskFlags is what `serve --check` does in place of newTaskServer. It leaves adb alone.
func (f *serveFlags) checkTaskFlags(cmd *cobra.Command) error {
	if !f.forTasks {
		f.warnOfTaskFlags(cmd, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		return nil
	}
	if _, err := f.pool.capacity(); err != nil {
		return err
	}
	_, err := phonesConfig(cmd)
	return err
}

// warnOfTaskFlags names the settings that a server without --tasks ignores.
func (f *serveFlags) warnOfTaskFlags(cmd *cobra.Command, log *slog.Logger) {
	var ignored []string
	for _, name := range []string{"cpu", "memory", "gpu", "phones"} {
		if cmd.Flags().Changed(name) {
			ignored = append(ignored, "--"+name)
		}
	}
	if file, _ := cmd.Flags().GetString("phones"); file != "" && !cmd.Flags().Changed("phones") {
		ignored = append(ignored, phonesVariable)
	}
	if len(ignored) > 0 {
		log.Warn("these settings have no effect without --tasks", "ignored", strings.Join(ignored, " "))
	}
}

// check reads the store's queue, and changes nothing.
func (s *taskServer) check(ctx context.Context, store shelf.Store) error {
	if !s.enabled {
		return nil
	}
	return queue.Check(ctx, store)
}

// start begins to run the store's queue. After it has succeeded, call stop before the store is closed.
func (s *taskServer) start(ctx context.Context, store queue.Store) (err error) {
	ctx, s.cancel = context.WithCancel(ctx)
	if !s.enabled {
		return nil
	}
	if s.phones != nil {
		// The pool has its phones from the first, or a queued task could start ahead of one that was using them.
		maps.Copy(s.capacity, alloc.PhonesByGrade(s.phones.Capacity()))
	}
	s.manager, err = queue.Start(ctx, store, queue.Isolated{Phones: s.phones}, s.capacity, s.log)
	if err != nil {
		s.cancel()
		return err
	}
	if s.phones != nil {
		s.watching.Go(func() { s.phones.Watch(ctx, s.manager.SetPhones) })
	}
	return nil
}

// stop puts the running tasks back in the queue, and waits for that.
func (s *taskServer) stop() {
	s.cancel()
	if s.enabled {
		s.manager.Wait()
		s.watching.Wait()
	}
}

// parts returns the parts of the control API for tasks, the pool and phones.
func (s *taskServer) parts(folders func() flow.Folders) []api.Part {
	if !s.enabled {
		return []api.Part{api.NoTasks()}
	}
	return []api.Part{api.Tasks(s.manager, folders), api.Phones(s.phones, s.manager)}
}
