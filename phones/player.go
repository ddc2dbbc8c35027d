package phones

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/operator"
)

// A player is a phone with a task's operators running on it.
type player struct {
	*session
	steps   []*step
	chain   operator.Chain
	turn    operator.Turn
	playing context.Context // of the device under way, for a step that must be started again
}

// setUp pushes and starts the operators, and returns how long that took without the measured stages' waits.
func (p *player) setUp(ctx context.Context, work Work, measured bool) (took time.Duration, err error) {
	ctx, done := p.during(ctx)
	defer done()
	began := time.Now()
	for _, spec := range work.Operators {
		st, err := p.newStep(ctx, spec, work)
		if err != nil {
			return 0, err
		}
		restart := func() (operator.Peer, error) { return st, p.begin(p.playing, st) }
		p.steps, p.chain = append(p.steps, st), append(p.chain, operator.NewProgram(restart, time.Duration(st.form.Timeout)))
	}
	if took = time.Since(began); measured {
		if err := p.measure(ctx, work.kind()); err != nil {
			return 0, err
		}
	}
	if err := p.enter(ctx, meter.Launch, 0); err != nil {
		return 0, err
	}
	began = time.Now()
	for _, st := range p.steps {
		if err := p.begin(ctx, st); err != nil {
			return 0, err
		}
	}
	return took + time.Since(began), p.dwell(ctx)
}

// begin starts a step, and aims the meter at all that then runs.
func (p *player) begin(ctx context.Context, st *step) error {
	if st.process != nil {
		return nil
	}
	err := st.begin(ctx)
	var all meter.Target
	for _, st := range p.steps {
		if all.Groups = append(all.Groups, st.target.Groups...); st.target.App != 0 {
			all.App, all.UID = st.target.App, st.target.UID
		}
	}
	p.aim(all)
	return err
}

// play takes p.turn through the operators. Its error is a *LostError if the device was not to blame.
func (p *player) play(ctx context.Context) (took time.Duration, err error) {
	ctx, done := p.during(ctx)
	defer done()
	if err := p.enter(ctx, meter.Training, p.turn.Round); err != nil {
		return 0, err
	}
	began := time.Now()
	p.playing = ctx
	err = p.chain.Apply(ctx, &p.turn)
	took = time.Since(began)
	_ = p.enter(ctx, meter.After, p.turn.Round) // the result stands; a loss is met in the next round
	return took, err
}

// leave stops the operators and gives the phone back. Unless ctx is done, a measured phone first
// goes through its last two stages.
func (p *player) leave(ctx context.Context) []meter.Recording {
	defer p.close()
	ctx, done := p.during(ctx)
	defer done()
	_ = p.windDown(ctx, func() { // the recording tells of a failure
		for _, st := range p.steps {
			st.Close()
		}
	})
	return p.recording(ctx)
}
