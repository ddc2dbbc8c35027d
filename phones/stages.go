package phones

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/phones/meter"
)

// startMeter begins to sample the session's phone, and waits out the idle stage.
// On a phone for which it is not called, the other methods in this file do not measure or wait.
func (s *session) startMeter(ctx context.Context, kind string) (err error) {
	subject := meter.Subject{Phone: s.ID, Model: s.Model, Grade: s.Grade, Simulated: s.Simulated, Kind: kind}
	s.meter, err = meter.Start(ctx, s.adb, meter.Options{
		Subject:    subject,
		Every:      time.Duration(s.cluster.config.Every),
		Timeout:    s.timeout,
		Cores:      int(s.Cores.Or(0)),
		Convention: s.convention,
		Observe:    func(sample meter.Sample) { s.cluster.lender.Observe(subject, sample) },
	})
	s.stageBegan = time.Now()
	if err != nil {
		return s.markLost(ctx, err)
	}
	return s.waitOutStage(ctx)
}

// enterStage ends the current stage, and begins another.
func (s *session) enterStage(ctx context.Context, stage meter.Stage, round int) error {
	if s.meter == nil {
		return nil
	}
	if err := s.meter.Enter(ctx, stage, round); err != nil {
		return s.markLost(ctx, err)
	}
	s.stageBegan = time.Now()
	return nil
}

// waitOutStage waits until the current stage has lasted for [Config.Stage].
func (s *session) waitOutStage(ctx context.Context) error {
	if s.meter == nil {
		return nil
	}
	return sleep(ctx, time.Until(s.stageBegan.Add(time.Duration(s.cluster.config.Stage))))
}

func (s *session) setTarget(target meter.Target) {
	if s.meter != nil {
		s.meter.SetTarget(target)
	}
}

func (s *session) countADB(bytes meter.Value) {
	if s.meter != nil {
		s.meter.CountADB(bytes)
	}
}

// finishStages waits out the stage after training, calls stop, and waits out the last stage. It calls stop even after an error.
func (s *session) finishStages(ctx context.Context, stop func()) error {
	err := s.waitOutStage(ctx)
	if err == nil {
		err = s.enterStage(ctx, meter.Closed, 0)
	}
	stop()
	if err != nil {
		return err
	}
	return s.waitOutStage(ctx)
}

// stopMeter ends the sampling, and returns the samples if there are any.
func (s *session) stopMeter(ctx context.Context) []meter.Recording {
	if s.meter == nil {
		return nil
	}
	return []meter.Recording{s.meter.Stop(ctx)}
}
