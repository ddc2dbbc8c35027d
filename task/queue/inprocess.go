package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/sim/tensor"
	"github.com/simdc/deviceflow/task/runner"
)

// maxCheckpoint bounds a task's stored model and result together, in bytes. The server holds them in memory when a
// user asks for them. The state that is stored with a model does not count.
const maxCheckpoint = 256 << 20

// InProcess is the [Runner] that runs tasks in this process, as `deviceflow run` does.
// A server uses it through [Isolated].
type InProcess struct {
	Phones runner.PhoneSource // may be nil
}

// Allocate implements [Runner].
func (r InProcess) Allocate(ctx context.Context, job Job) (*runner.Allocation, error) {
	t, err := job.parse()
	if err != nil {
		return nil, err
	}
	for _, e := range t.Fleet {
		needsTrial := e.Phones+e.BenchmarkPhones > 0 && e.Times.Phone == 0
		if needsTrial && job.Granted[alloc.PhonesOf(e.Grade)] == 0 {
			return nil, errors.New("the phones that a trial would time are at work; give the grade's times, or try later")
		}
	}
	return runner.Allocate(ctx, t, runner.Options{Granted: job.Granted, Phones: r.Phones})
}

// Run implements [Runner].
func (r InProcess) Run(ctx context.Context, job Job) (*runner.Result, error) {
	t, err := job.parse()
	if err != nil {
		return nil, err
	}
	from, err := loadCheckpoint(job.From, job.Scratch)
	if err != nil {
		return nil, err
	}
	saver := &checkpointSaver{job: job, log: slog.New(slog.NewTextHandler(job.Log, nil)), last: from}
	var saveErr error
	result, err := runner.Run(ctx, t, runner.Options{
		Log:      slog.New(slog.NewTextHandler(job.Log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Stderr:   &operatorLog{log: saver.log},
		RunID:    job.RunID,
		Scratch:  job.Scratch,
		Granted:  job.Granted,
		Phones:   r.Phones,
		Resume:   &from,
		Finished: saver.roundFinished,
		Started: func(r *runner.Runner) {
			saver.runner = r
			job.Watch(r.Snapshot)
		},
		KeepsCheckpoints: true,
		Ended:            func() { saveErr = saver.save() },
	})
	if saveErr == nil && result != nil && len(result.Phones) > 0 && ctx.Err() != nil {
		saveErr = saver.saveResult() // The phones have just handed in their samples, which the last checkpoint lacks.
	}
	if err == nil {
		err = saveErr
	}
	interrupted := err != nil && ctx.Err() != nil
	if result == nil || interrupted {
		return nil, err // The task shows the result of its last checkpoint.
	}
	if _, encodeErr := json.Marshal(result); encodeErr != nil { // Such a result could be neither sent nor stored.
		if err == nil {
			err = encodeErr
		}
		return nil, err
	}
	return result, err
}

// loadCheckpoint turns a checkpoint of the queue into one that a run can resume from.
func loadCheckpoint(c Checkpoint, scratch string) (runner.Checkpoint, error) {
	if c.Round == 0 {
		return runner.Checkpoint{}, nil
	}
	loaded := runner.Checkpoint{Rounds: c.Result.Rounds, Phones: c.Result.Phones, Usage: c.Result.Usage}
	files, err := tensor.NewFolder(filepath.Join(scratch, "resumed-tensors"))
	if err != nil {
		return loaded, err
	}
	stored, err := os.Open(c.ModelFile)
	if err != nil {
		return loaded, err
	}
	defer stored.Close()
	err = loaded.ReadModel(stored, files)
	return loaded, err
}

// A checkpointSaver logs a run's rounds, and saves its checkpoints. When rounds are short it skips some
// checkpoints, so that saving takes at most a fifth of the task's time.
type checkpointSaver struct {
	job    Job
	log    *slog.Logger
	runner *runner.Runner

	last     runner.Checkpoint
	written  bool      // The model file has the model of the last checkpoint.
	unsaved  bool      // The store lacks the last checkpoint.
	nextSave time.Time // Checkpoints before this time are skipped.
}

func (s *checkpointSaver) roundFinished(c runner.Checkpoint) error {
	round := c.Rounds[len(c.Rounds)-1]
	for _, failure := range round.Failures {
		s.log.Warn("a device failed", "device", failure.Device, "error", failure.Error)
	}
	s.log.Info(round.String())
	s.last = c
	s.written, s.unsaved = false, true
	if time.Now().Before(s.nextSave) {
		return nil
	}
	return s.save()
}

// save hands the last checkpoint to the job, unless that has been done.
func (s *checkpointSaver) save() error {
	if !s.unsaved {
		return nil
	}
	return s.saveResult()
}

// saveResult hands the last checkpoint to the job, with the phones' samples until now.
func (s *checkpointSaver) saveResult() error {
	began := time.Now()
	c := Checkpoint{
		Round:     len(s.last.Rounds),
		Result:    s.runner.ResultAt(s.last),
		ModelFile: filepath.Join(s.job.Scratch, "checkpoint"),
	}
	result, err := json.Marshal(c.Result)
	if err != nil {
		return err
	}
	if !s.written {
		if err := writeFile(c.ModelFile, s.last.WriteModel); err != nil {
			return fmt.Errorf("store round %d: %w", c.Round, err)
		}
		s.written = true
	}
	modelSize, err := storedModelSize(c.ModelFile)
	if err != nil {
		return err
	}
	if size := int64(len(result)) + modelSize; size > maxCheckpoint {
		return fmt.Errorf("after round %d its model and result take %d MiB, and a server stores at most %d MiB",
			c.Round, size>>20, maxCheckpoint>>20)
	}
	s.job.Save(c)
	s.unsaved = false
	s.nextSave = time.Now().Add(4 * time.Since(began))
	return nil
}

// storedModelSize returns the bytes of the model in a checkpoint's file, without its state.
func storedModelSize(path string) (int64, error) {
	stored, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	model, err := runner.StoredModel(stored)
	if err != nil {
		return 0, err
	}
	return io.Copy(io.Discard, model)
}

// An operatorLog logs each line that operators' programs print. It is safe for concurrent use.
type operatorLog struct {
	log *slog.Logger

	mu sync.Mutex
	// partial is the start of a line whose end has not come yet.
	partial []byte
}

func (w *operatorLog) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text := slices.Concat(w.partial, p)
	w.partial = nil
	for line := range bytes.Lines(text) {
		if bytes.HasSuffix(line, []byte("\n")) || len(line) > maxLineSize {
			w.log.Info("operator", "says", string(bytes.TrimRight(line, "\r\n")))
		} else {
			w.partial = bytes.Clone(line)
		}
	}
	return len(p), nil
}
