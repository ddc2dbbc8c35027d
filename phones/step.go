package phones

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/operator"
)

// A step is one operator on one phone. Whatever its form, this side sees a process that speaks the
// line protocol, so it is an [operator.Peer] that can be started again.
type step struct {
	*session
	form operator.OnPhone
	work Work
	app  *app // nil if the form has none

	process *child.Process // nil while it is stopped
	target  meter.Target
	stops   []func()
}

// newStep puts on the phone all that an operator needs.
func (s *session) newStep(ctx context.Context, spec operator.Spec, work Work) (*step, error) {
	form, err := s.form(spec, work.Dir)
	if err != nil {
		return nil, err
	}
	st := &step{session: s, form: form, work: work}
	for _, file := range slices.Concat(form.Files, form.Binary[:min(1, len(form.Binary))]) {
		if err := s.push(ctx, file); err != nil {
			return nil, err
		}
	}
	if form.App != "" {
		st.app, err = s.app(ctx, form.App, form.APK)
	}
	return st, err
}

// begin starts the step, unless it runs.
func (st *step) begin(ctx context.Context) (err error) {
	if st.process != nil {
		return nil
	}
	defer func() {
		if err != nil {
			st.Close()
		}
	}()
	var script string
	if st.app != nil {
		if script, err = st.launchApp(ctx); err != nil {
			return err
		}
	}
	if len(st.form.Script) > 0 {
		environment := append(st.link.Environment(), "DEVICEFLOW_PHONE_DIR="+st.dir)
		if st.process, err = child.Start(child.Command{Args: st.form.Script, Dir: st.work.Dir, Env: environment, Stderr: st.work.Stderr}); err == nil {
			st.stops = append(st.stops, st.process.Close)
		}
		return err
	}
	if binary := st.form.Binary; len(binary) > 0 {
		script = "exec " + adb.Quote(slices.Concat([]string{"./" + filepath.Base(binary[0])}, binary[1:])...)
	}
	p, err := st.start(ctx, script, st.work.Stderr)
	if err != nil {
		return err
	}
	if st.process, st.stops = p.Process, append(st.stops, p.stop); st.app == nil {
		st.target = meter.Target{Groups: []int{p.group}}
	}
	return nil
}

// Ask implements [operator.Peer]. Its error is a *LostError if the phone is to blame.
func (st *step) Ask(ctx context.Context, question []byte, timeout time.Duration) ([]byte, error) {
	answer, err := st.process.Ask(ctx, question, timeout)
	if len(st.form.Script) > 0 { // it is asked on this machine, and what it sends the phone is not seen
		st.count(android.Missing())
	} else {
		st.count(meter.Value(len(question) + len(answer)))
	}
	if failure, ok := errors.AsType[*child.Error](err); ok {
		failure.Program = st.name() + " on phone " + st.ID
	}
	return answer, st.blame(ctx, err)
}

func (st *step) name() string {
	return filepath.Base(slices.Concat(st.form.Binary, st.form.Script, []string{st.form.App})[0])
}

// Close implements [operator.Peer].
func (st *step) Close() {
	for _, stop := range slices.Backward(st.stops) {
		stop()
	}
	st.process, st.stops = nil, nil
}
