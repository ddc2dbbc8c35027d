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

// A runner is one operator on one phone. Whether the operator is a binary, an app or a script, this
// machine sees a process that speaks the line protocol. It is an [operator.Peer] that can be started again.
type runner struct {
	*session
	// form says what the phone runs for the operator.
	form operator.OnPhone
	work Work
	// app is nil if the operator has no app.
	app *app

	// process is nil while the operator is stopped.
	process *child.Process
	target  meter.Target
	// stops undo what start has done. Close calls them in reverse order.
	stops []func()
}

// newRunner copies an operator's files to the phone, and installs its app. It does not start the operator.
func (s *session) newRunner(ctx context.Context, spec operator.Spec, work Work) (*runner, error) {
	form, err := s.resolveOperator(spec, work.Dir)
	if err != nil {
		return nil, err
	}
	r := &runner{session: s, form: form, work: work}
	files := slices.Clone(form.Files)
	if len(form.Binary) > 0 {
		files = append(files, form.Binary[0])
	}
	for _, file := range files {
		if err := s.push(ctx, file); err != nil {
			return nil, err
		}
	}
	if form.App != "" {
		r.app, err = s.prepareApp(ctx, form.App, form.APK)
	}
	return r, err
}

// start starts an operator that is stopped.
func (r *runner) start(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	var script string
	if r.app != nil {
		if script, err = r.launchApp(ctx); err != nil {
			return err
		}
	}
	if len(r.form.Script) > 0 {
		return r.startLocalScript()
	}
	if binary := r.form.Binary; len(binary) > 0 {
		script = "exec " + adb.Quote(slices.Concat([]string{"./" + filepath.Base(binary[0])}, binary[1:])...)
	}
	p, err := r.startProgram(ctx, script, r.work.Stderr)
	if err != nil {
		return err
	}
	r.process = p.Process
	r.stops = append(r.stops, p.stop)
	if r.app == nil {
		r.target = meter.Target{Groups: []int{p.group}}
	}
	return nil
}

// startLocalScript starts the operator's script on this machine, from where it drives the phone with adb.
func (r *runner) startLocalScript() (err error) {
	r.process, err = child.Start(child.Command{
		Args:   r.form.Script,
		Dir:    r.work.Dir,
		Env:    append(r.adb.Environment(), "DEVICEFLOW_PHONE_DIR="+r.dir),
		Stderr: r.work.Stderr,
	})
	if err != nil {
		return err
	}
	r.stops = append(r.stops, r.process.Close)
	return nil
}

// Ask implements [operator.Peer]. Its error is a *LostError if the phone is to blame.
func (r *runner) Ask(ctx context.Context, question []byte, timeout time.Duration) ([]byte, error) {
	answer, err := r.process.Ask(ctx, question, timeout)
	if len(r.form.Script) > 0 { // A script runs on this machine, and what it sends to the phone is not seen.
		r.countADB(android.Missing())
	} else {
		r.countADB(meter.Value(len(question) + len(answer)))
	}
	if failure, ok := errors.AsType[*child.Error](err); ok {
		failure.Program = r.name() + " on phone " + r.ID
	}
	return answer, r.diagnose(ctx, err)
}

// name returns what error messages call the operator.
func (r *runner) name() string {
	switch {
	case len(r.form.Binary) > 0:
		return filepath.Base(r.form.Binary[0])
	case len(r.form.Script) > 0:
		return filepath.Base(r.form.Script[0])
	default:
		return filepath.Base(r.form.App)
	}
}

// Close implements [operator.Peer].
func (r *runner) Close() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
	r.process = nil
	r.stops = nil
}
