package phones

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/operator"
)

// A worker is a phone with a task's operators running on it.
type worker struct {
	*session
	runners []*runner
	chain   operator.Chain
	// turn is reused for each device that the worker plays.
	turn operator.Turn
	// turnCtx is the context of the current turn. An operator that must be restarted is started under it.
	turnCtx context.Context
}

// setUp pushes and starts the operators. The time that it returns leaves out the waits of measured stages.
func (w *worker) setUp(ctx context.Context, work Work, measured bool) (took time.Duration, err error) {
	ctx, done := w.whileAlive(ctx)
	defer done()
	began := time.Now()
	for _, spec := range work.Operators {
		r, err := w.newRunner(ctx, spec, work)
		if err != nil {
			return 0, err
		}
		restart := func() (operator.Peer, error) { return r, w.startOperator(w.turnCtx, r) }
		w.runners = append(w.runners, r)
		w.chain = append(w.chain, operator.NewProgram(restart, time.Duration(r.form.Timeout)))
	}
	took = time.Since(began)
	if measured {
		if err := w.startMeter(ctx, work.kind()); err != nil {
			return 0, err
		}
	}
	if err := w.enterStage(ctx, meter.Launch, 0); err != nil {
		return 0, err
	}
	began = time.Now()
	for _, r := range w.runners {
		if err := w.startOperator(ctx, r); err != nil {
			return 0, err
		}
	}
	return took + time.Since(began), w.waitOutStage(ctx)
}

// startOperator starts an operator unless it runs, and points the meter at the processes of all the operators.
func (w *worker) startOperator(ctx context.Context, r *runner) error {
	if r.process != nil {
		return nil
	}
	err := r.start(ctx)
	var all meter.Target
	for _, r := range w.runners {
		all.Groups = append(all.Groups, r.target.Groups...)
		if r.target.App != 0 {
			all.App, all.UID = r.target.App, r.target.UID
		}
	}
	w.setTarget(all)
	return err
}

// play takes the worker's turn through the operators. The error is a *LostError if the phone failed.
func (w *worker) play(ctx context.Context) (took time.Duration, err error) {
	ctx, done := w.whileAlive(ctx)
	defer done()
	if err := w.enterStage(ctx, meter.Training, w.turn.Round); err != nil {
		return 0, err
	}
	began := time.Now()
	w.turnCtx = ctx
	err = w.chain.Apply(ctx, &w.turn)
	took = time.Since(began)
	_ = w.enterStage(ctx, meter.After, w.turn.Round) // The result stands. If the phone is lost, the next round finds out.
	return took, err
}

// shutDown stops the operators and gives the phone back. Unless ctx is done, a measured phone first
// goes through its last two stages.
func (w *worker) shutDown(ctx context.Context) []meter.Recording {
	defer w.close()
	ctx, done := w.whileAlive(ctx)
	defer done()
	_ = w.finishStages(ctx, func() { // The recording has any error.
		for _, r := range w.runners {
			r.Close()
		}
	})
	return w.stopMeter(ctx)
}
