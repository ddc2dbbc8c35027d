package phones

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/phones/meter"
)

// measure begins to sample the session's phone, and lets its first stage pass.
func (s *session) measure(ctx context.Context, kind string) (err error) {
	subject := meter.Subject{Phone: s.ID, Model: s.Model, Grade: s.Grade, Simulated: s.Simulated, Kind: kind}
	s.meter, err = meter.Start(ctx, s.link, meter.Options{
		Subject: subject, Every: time.Duration(s.cluster.config.Every), Patience: s.patience,
		Cores: int(s.Cores.Or(0)), Convention: s.convention,
		Observe: func(sample meter.Sample) { s.cluster.lender.Observe(subject, sample) },
	})
	if s.entered = time.Now(); err != nil {
		return s.lose(ctx, err)
	}
	return s.dwell(ctx)
}

// enter begins a stage. Like dwell and aim, it does nothing on a phone that is not measured.
func (s *session) enter(ctx context.Context, stage meter.Stage, round int) error {
	if s.meter == nil {
		return nil
	}
	if err := s.meter.Enter(ctx, stage, round); err != nil {
		return s.lose(ctx, err)
	}
	s.entered = time.Now()
	return nil
}

// dwell waits until the stage has lasted its least time.
func (s *session) dwell(ctx context.Context) error {
	if s.meter == nil {
		return nil
	}
	return sleep(ctx, time.Until(s.entered.Add(time.Duration(s.cluster.config.Stage))))
}

func (s *session) aim(target meter.Target) {
	if s.meter != nil {
		s.meter.Aim(target)
	}
}

// windDown lets the stage after training pass, calls stop, and lets the last stage pass.
func (s *session) windDown(ctx context.Context, stop func()) error {
	err := s.dwell(ctx)
	if err == nil {
		err = s.enter(ctx, meter.Closed, 0)
	}
	if stop(); err != nil {
		return err
	}
	return s.dwell(ctx)
}

// recording ends the sampling, and returns the samples if there are any.
func (s *session) recording(ctx context.Context) []meter.Recording {
	if s.meter == nil {
		return nil
	}
	return []meter.Recording{s.meter.Stop(ctx)}
}
