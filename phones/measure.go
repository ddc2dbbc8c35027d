package phones

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/meter"
)

// A Trial is an app or a command to measure. With both, the app is measured while the command drives it.
type Trial struct {
	App     string   // PACKAGE or PACKAGE/ACTIVITY
	APK     string   // to install first
	Command []string // runs on the phone, in a folder of its own
	Files   []string // go into that folder
	// For ends the training stage. The default is when the command ends, or a stage's least time.
	For time.Duration
}

// Measure takes phones through the five stages, all at once. It returns what was sampled even with an error.
func (c *Cluster) Measure(ctx context.Context, ids []string, trial Trial) ([]meter.Recording, error) {
	recordings, failures := make([][]meter.Recording, len(ids)), make([]error, len(ids))
	var all sync.WaitGroup
	for i, id := range ids {
		all.Go(func() {
			recordings[i], failures[i] = c.measure(ctx, id, trial)
			if _, named := errors.AsType[*LostError](failures[i]); failures[i] != nil && !named {
				failures[i] = fmt.Errorf("phone %s: %w", id, failures[i])
			}
		})
	}
	all.Wait()
	return slices.Concat(recordings...), cmp.Or(context.Cause(ctx), errors.Join(failures...))
}

func (c *Cluster) measure(ctx context.Context, id string, trial Trial) ([]meter.Recording, error) {
	phone, ok := c.take("", func(p Phone) int { return score(p.ID == id) })
	if !ok {
		for _, p := range c.List() {
			if p.ID == id {
				return nil, fmt.Errorf("it is %s: %s", p.State, cmp.Or(p.Remedy, "wait for its task"))
			}
		}
		return nil, errors.New("there is no such phone; `deviceflow phones list` shows those that there are")
	}
	s, err := c.open(ctx, phone)
	if err != nil {
		return nil, err
	}
	defer s.close()
	ctx, done := s.during(ctx)
	defer done()
	err = s.try(ctx, trial)
	recordings := s.recording(ctx)
	if err != nil && len(recordings) > 0 {
		recordings[0].Error = err.Error()
	}
	return recordings, err
}

func (s *session) try(ctx context.Context, trial Trial) (err error) {
	for _, file := range trial.Files {
		if err := s.push(ctx, file); err != nil {
			return err
		}
	}
	kind, a := meter.Shell, (*app)(nil)
	if trial.App != "" {
		if a, err = s.app(ctx, trial.App, trial.APK); err != nil {
			return err
		}
		kind = meter.App
	}
	if err := s.measure(ctx, kind); err != nil {
		return err
	}
	command, stop, err := s.launch(ctx, a, trial.Command)
	defer stop()
	if err == nil {
		err = s.train(ctx, command, trial)
	}
	if err != nil {
		return err
	}
	return s.windDown(ctx, stop)
}

// launch goes through the launch stage. The command waits in its shell, which also outlasts it,
// so that the time of a command that has ended can still be read.
func (s *session) launch(ctx context.Context, a *app, args []string) (command *program, stop func(), err error) {
	var target meter.Target
	stopCommand, stopApp := func() {}, func() {}
	stop = func() { stopCommand(); stopApp() }
	if err := s.enter(ctx, meter.Launch, 0); err != nil {
		return nil, stop, err
	}
	if len(args) > 0 {
		if command, err = s.start(ctx, "read -r go; "+adb.Quote(args...)+" >.output 2>&1 </dev/null; echo $?; read -r end", nil); err != nil {
			return nil, stop, err
		}
		target, stopCommand = meter.Target{Groups: []int{command.group}}, command.stop
	}
	if a != nil {
		var stopIt func()
		if target, stopIt, err = a.launch(ctx); err != nil {
			return nil, stop, err
		}
		stopApp = stopIt
	}
	s.aim(target)
	return command, stop, s.dwell(ctx)
}

// train goes through the training stage, and enters the next.
func (s *session) train(ctx context.Context, command *program, trial Trial) error {
	if err := s.enter(ctx, meter.Training, 1); err != nil {
		return err
	}
	if command == nil {
		_ = sleep(ctx, cmp.Or(trial.For, time.Duration(s.cluster.config.Stage))) // enter meets the same error
		return s.enter(ctx, meter.After, 1)
	}
	ended := make(chan error, 1)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() { ended <- awaitStatus(ctx, command) })
	var timeUp <-chan time.Time // not Ask's own limit, which would end the shell before the stage's last sample
	if trial.For > 0 {
		timeUp = time.After(trial.For)
	}
	select {
	case <-timeUp:
		defer func() {
			if trial.App == "" {
				s.aim(meter.Target{}) // what it uses before it is killed belongs to no stage
			}
			command.stop()
		}()
	case err := <-ended:
		if err != nil {
			output, _ := s.run(ctx, 0, "tail -n 5 .output")
			return s.blame(ctx, fmt.Errorf("%w: %s", err, cmp.Or(child.LastLine(output), "it printed nothing")))
		}
	}
	return s.enter(ctx, meter.After, 1)
}

// awaitStatus lets a command begin, and waits for its end.
func awaitStatus(ctx context.Context, command *program) error {
	status, err := command.Ask(ctx, nil, 0)
	if err == nil && len(status) == 0 { // the echo of an old phone's terminal
		status, err = command.ReadLine(ctx, 0)
	}
	if err == nil && string(status) != "0" {
		return fmt.Errorf("the command ended with status %s", status)
	}
	return err
}
