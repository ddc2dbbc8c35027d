package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task"
)

// maxCheckpoint bounds a task's stored model and result together, in bytes. The server holds them in memory, and
// Redis takes no value of twice that size.
const maxCheckpoint = 256 << 20

// Tasks is the [Runner] that runs tasks in this process, as `deviceflow run` does. A server uses it through [Isolated].
type Tasks struct {
	Phones task.PhoneSource // may be nil
}

func parse(s Source) (*task.Task, error) {
	t, err := task.Parse(s.Name, s.Text, s.Dir)
	if err != nil || s.ID == "" {
		return t, err
	}
	t.ID = s.ID
	return t, t.Check()
}

// Outline implements [Runner].
func (Tasks) Outline(ctx context.Context, s Source, capacity alloc.Amounts) (Outline, error) {
	t, err := parse(s)
	if err == nil {
		err = t.CheckFiles()
	}
	if err != nil {
		return Outline{}, err
	}
	d, err := t.Demand(ctx, capacity)
	if err == nil {
		d, err = t.FitMemory(d, capacity)
	}
	return Outline{ID: t.ID, Priority: t.Priority, Rounds: t.Rounds, Need: d.Need, Slack: d.Slack, Cluster: d.Cluster}, err
}

// Allocate implements [Runner].
func (r Tasks) Allocate(ctx context.Context, job Job) (json.RawMessage, error) {
	t, err := parse(job.Source)
	if err != nil {
		return nil, err
	}
	for _, e := range t.Fleet {
		if e.Phones+e.BenchmarkPhones > 0 && e.Times.Phone == 0 && job.Granted[alloc.PhonesOf(e.Grade)] == 0 {
			return nil, errors.New("the phones that a trial would time are at work; give the grade's times, or try later")
		}
	}
	allocation, err := task.Allocate(ctx, t, task.Options{Granted: job.Granted, Phones: r.Phones})
	if err != nil {
		return nil, err
	}
	return json.Marshal(allocation)
}

// Run implements [Runner].
func (r Tasks) Run(ctx context.Context, job Job) (json.RawMessage, error) {
	t, err := parse(job.Source)
	if err != nil {
		return nil, err
	}
	saver := &saver{job: job, log: slog.New(slog.NewTextHandler(job.Log, nil))}
	o := task.Options{
		Log: slog.New(slog.NewTextHandler(job.Log, &slog.HandlerOptions{Level: slog.LevelWarn})), Stderr: &logWriter{log: saver.log},
		RunID: job.RunID, Scratch: job.Scratch, Granted: job.Granted, Phones: r.Phones, Finished: saver.finished,
		Started: func(r *task.Runner) {
			saver.runner = r
			job.Watch(func() any { return r.Snapshot() })
		},
	}
	if job.From.Round > 0 {
		o.Resume = new(task.Checkpoint)
		if err := errors.Join(json.Unmarshal(job.From.Result, o.Resume), json.Unmarshal(job.From.Model, &o.Resume.Model)); err != nil {
			return nil, err
		}
	}
	saver.last = cmp.Or(o.Resume, &task.Checkpoint{})
	result, err := task.Run(ctx, t, o)
	if result != nil && len(result.Phones) > 0 && ctx.Err() != nil {
		saver.unsaved = saver.last // again, for the samples that the phones have just handed in
	}
	if err = cmp.Or(err, saver.save()); result == nil || err != nil && ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err()) // what it has to show is its last checkpoint
	}
	data, encodeErr := json.Marshal(result)
	return data, cmp.Or(err, encodeErr)
}

// A saver stores a run's checkpoints.
type saver struct {
	job     Job
	log     *slog.Logger
	runner  *task.Runner
	last    *task.Checkpoint
	unsaved *task.Checkpoint
	rest    time.Time // until which saving would take more than a fifth of the task's time
}

func (s *saver) finished(c task.Checkpoint) error {
	round := c.Rounds[len(c.Rounds)-1]
	for _, failure := range round.Failures {
		s.log.Warn("a device failed", "device", failure.Device, "error", failure.Error)
	}
	s.log.Info(round.String())
	if s.last, s.unsaved = &c, &c; time.Now().Before(s.rest) {
		return nil
	}
	return s.save()
}

func (s *saver) save() error {
	c, began := s.unsaved, time.Now()
	if c == nil {
		return nil
	}
	result, err := json.Marshal(s.runner.ResultAt(*c))
	model, modelErr := json.Marshal(c.Model)
	if err := cmp.Or(err, modelErr); err != nil {
		return err
	}
	if size := len(result) + len(model); size > maxCheckpoint {
		return fmt.Errorf("after round %d its model and result take %d MiB, and a server stores at most %d MiB",
			len(c.Rounds), size>>20, maxCheckpoint>>20)
	}
	s.job.Save(Checkpoint{Round: len(c.Rounds), Result: result, Model: model})
	s.unsaved, s.rest = nil, time.Now().Add(4*time.Since(began))
	return nil
}

// A logWriter logs each line that operators' programs print.
type logWriter struct {
	log *slog.Logger

	mu   sync.Mutex
	rest []byte
}

func (w *logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text := slices.Concat(w.rest, p)
	w.rest = nil
	for line := range bytes.Lines(text) {
		if bytes.HasSuffix(line, []byte("\n")) || len(line) > maxLineSize {
			w.log.Info("operator", "says", string(bytes.TrimRight(line, "\r\n")))
		} else {
			w.rest = bytes.Clone(line)
		}
	}
	return len(p), nil
}
