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

// A Measurement is an app or a command to measure. With both, the app is measured while the command drives it.
type Measurement struct {
	// App is PACKAGE or PACKAGE/ACTIVITY.
	App string
	// APK, if set, is installed first.
	APK string
	// Command runs on the phone, in a folder of its own.
	Command []string
	// Files are copied into that folder.
	Files []string
	// For limits the training stage. By default the stage ends with the command, or after [Config.Stage] if there is none.
	For time.Duration
}

// Measure takes phones through the five stages, all at once. It returns what was sampled even with an error.
func (c *Cluster) Measure(ctx context.Context, ids []string, trial Measurement) ([]meter.Recording, error) {
	recordings := make([][]meter.Recording, len(ids))
	failures := make([]error, len(ids))
	var all sync.WaitGroup
	for i, id := range ids {
		all.Go(func() {
			var err error
			recordings[i], err = c.measureOne(ctx, id, trial)
			_, namesPhone := errors.AsType[*LostError](err)
			if err != nil && !namesPhone {
				err = fmt.Errorf("phone %s: %w", id, err)
			}
			failures[i] = err
		})
	}
	all.Wait()
	if ctx.Err() != nil {
		return slices.Concat(recordings...), context.Cause(ctx)
	}
	return slices.Concat(recordings...), errors.Join(failures...)
}

func (c *Cluster) measureOne(ctx context.Context, id string, trial Measurement) ([]meter.Recording, error) {
	phone, ok := c.reserve("", func(p Phone) bool { return p.ID == id }, nil)
	if !ok {
		for _, p := range c.List() {
			if p.ID == id {
				return nil, fmt.Errorf("it is %s: %s", p.State, cmp.Or(p.Remedy, "wait for its task"))
			}
		}
		return nil, errors.New("there is no such phone; `deviceflow phones list` shows those that there are")
	}
	s, err := c.openSession(ctx, phone)
	if err != nil {
		return nil, err
	}
	defer s.close()
	ctx, done := s.whileAlive(ctx)
	defer done()
	err = s.runStages(ctx, trial)
	recordings := s.stopMeter(ctx)
	if err != nil && len(recordings) > 0 {
		recordings[0].Error = err.Error()
	}
	return recordings, err
}

// runStages copies the files to the phone, and takes it through the five stages.
func (s *session) runStages(ctx context.Context, trial Measurement) (err error) {
	for _, file := range trial.Files {
		if err := s.push(ctx, file); err != nil {
			return err
		}
	}
	kind := meter.Shell
	var a *app
	if trial.App != "" {
		if a, err = s.prepareApp(ctx, trial.App, trial.APK); err != nil {
			return err
		}
		kind = meter.App
	}
	if err := s.startMeter(ctx, kind); err != nil {
		return err
	}
	command, stop, err := s.launchStage(ctx, a, trial.Command)
	defer stop()
	if err != nil {
		return err
	}
	if err := s.trainingStage(ctx, command, trial); err != nil {
		return err
	}
	return s.finishStages(ctx, stop)
}

// launchStage starts the app, and a shell that waits to run the command. Either may be absent. The shell
// outlasts the command, so that the CPU time of a command that has ended can still be read.
// The caller must call stop, even after an error.
func (s *session) launchStage(ctx context.Context, a *app, args []string) (command *program, stop func(), err error) {
	var target meter.Target
	var stops []func()
	stop = func() {
		for _, stopOne := range stops {
			stopOne()
		}
	}
	if err := s.enterStage(ctx, meter.Launch, 0); err != nil {
		return nil, stop, err
	}
	if len(args) > 0 {
		script := "read -r go; " + adb.Quote(args...) + " >.output 2>&1 </dev/null; echo $?; read -r end"
		if command, err = s.startProgram(ctx, script, nil); err != nil {
			return nil, stop, err
		}
		target = meter.Target{Groups: []int{command.group}}
		stops = append(stops, command.stop)
	}
	if a != nil {
		var stopApp func()
		if target, stopApp, err = a.launch(ctx); err != nil {
			return nil, stop, err
		}
		stops = append(stops, stopApp)
	}
	s.setTarget(target)
	return command, stop, s.waitOutStage(ctx)
}

// trainingStage goes through the training stage, and enters the next stage.
func (s *session) trainingStage(ctx context.Context, command *program, trial Measurement) error {
	if err := s.enterStage(ctx, meter.Training, 1); err != nil {
		return err
	}
	if command == nil {
		duration := trial.For
		if duration == 0 {
			duration = time.Duration(s.cluster.config.Stage)
		}
		_ = sleep(ctx, duration) // enterStage meets the same error
		return s.enterStage(ctx, meter.After, 1)
	}
	ended := make(chan error, 1)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() { ended <- runCommand(ctx, command) })
	// Ask's own time limit will not do here, since it would end the shell before the stage's last sample.
	var timeUp <-chan time.Time
	if trial.For > 0 {
		timeUp = time.After(trial.For)
	}
	select {
	case <-timeUp:
		defer func() {
			if trial.App == "" {
				s.setTarget(meter.Target{}) // What the command uses until it is killed belongs to no stage.
			}
			command.stop()
		}()
	case err := <-ended:
		if err != nil {
			output, _ := s.run(ctx, 0, "tail -n 5 .output")
			return s.diagnose(ctx, fmt.Errorf("%w: %s", err, cmp.Or(child.LastLine(output), "it printed nothing")))
		}
	}
	return s.enterStage(ctx, meter.After, 1)
}

// runCommand tells the shell of launchStage to run its command, and waits for the exit status.
func runCommand(ctx context.Context, command *program) error {
	status, err := command.Ask(ctx, nil, 0)
	if err == nil && len(status) == 0 { // An old phone's terminal echoes the empty line.
		status, err = command.ReadLine(ctx, 0)
	}
	if err == nil && string(status) != "0" {
		return fmt.Errorf("the command ended with status %s", status)
	}
	return err
}
