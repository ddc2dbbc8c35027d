package meter

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
)

// The kinds of [Subject].
const (
	App   = "app"
	Shell = "shell"
)

// slowEvery spaces the readings that disturb what is measured, such as `dumpsys meminfo`.
const slowEvery = 5 * time.Second

// Options say how to sample a phone.
type Options struct {
	Subject  Subject
	Every    time.Duration
	Patience time.Duration // for one reading
	Cores    int
	// Convention, if set, replaces calibration.
	Convention android.Convention
	// Observe, if set, gets each sample as it is taken.
	Observe func(Sample)
}

// A Target is the processes whose CPU and memory are measured. The zero value is none.
type Target struct {
	Groups []int // of programs that were started through a shell
	App    int   // the process of an app
	UID    int   // that app's user
}

// A Meter samples one phone, through one shell, from [Start] until [Meter.Stop].
type Meter struct {
	options Options
	shell   *adb.Shell
	cancel  context.CancelFunc
	ticking sync.WaitGroup

	counting sync.Mutex
	bytes    Value // since the last sample

	mu               sync.Mutex // held during a reading
	current, voltage source[Value]
	ledger           source[android.Ledger]
	calibration      calibration
	stage            Stage
	round            int
	target           Target
	last             counters
	lastLedger       android.Ledger
	lastSlow         time.Time
	origin           Value // the phone's uptime at the first sample
	started          time.Time
	samples          []Sample
	err              error
}

// Start finds a phone's sources, and begins to sample it in the stage [Idle].
func Start(ctx context.Context, phone adb.Phone, o Options) (*Meter, error) {
	shell, err := phone.Open("", "")
	if err != nil {
		return nil, err
	}
	m := &Meter{options: o, shell: shell, stage: Idle}
	if err = m.probe(ctx); err == nil {
		m.last, m.started = noCounters(), time.Now()
		err = m.sample(ctx, true)
	}
	if err != nil {
		shell.Close()
		return nil, err
	}
	ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	m.ticking.Go(func() { m.tick(ctx) })
	return m, nil
}

func (m *Meter) tick(ctx context.Context) {
	ticker := time.NewTicker(m.options.Every)
	defer ticker.Stop()
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		m.mu.Lock()
		err = m.sample(ctx, false)
		m.mu.Unlock()
	}
}

// Aim sets what is measured from now on.
func (m *Meter) Aim(target Target) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.target, m.lastSlow = target, time.Time{}
}

// Count adds bytes that went to or from the phone over ADB, which no counter on the phone need show.
// Missing stands for an amount that is not known.
func (m *Meter) Count(bytes Value) {
	m.counting.Lock()
	defer m.counting.Unlock()
	m.bytes += bytes
}

// Enter ends a stage with a sample, and begins another.
func (m *Meter) Enter(ctx context.Context, stage Stage, round int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.sample(ctx, true)
	if err == nil && stage == Training { // so that the slow readings just taken are not counted as training
		err = m.keep(m.readQuick(ctx))
	}
	m.stage, m.round = stage, round
	return err
}

// Stop ends the last stage with a sample, unless ctx is done, and returns all the samples.
func (m *Meter) Stop(ctx context.Context) Recording {
	forget := context.AfterFunc(ctx, m.cancel)
	defer forget()
	m.mu.Lock()
	err := m.sample(ctx, true)
	m.err = context.Canceled // a tick that waits for the lock takes no more
	m.mu.Unlock()
	m.cancel()
	m.ticking.Wait()
	m.shell.Close()

	r := m.Recording()
	if err != nil {
		r.Error = cmp.Or(context.Cause(ctx), err).Error()
	}
	return r
}

// Recording returns a copy of the samples so far.
func (m *Meter) Recording() Recording {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Recording{Format: Format, Subject: m.options.Subject, Started: m.started, Sources: m.sources(), Samples: slices.Clone(m.samples)}
	for i, s := range r.Samples { // the convention may have been learnt after these were taken
		r.Samples[i].Milliamps = s.drawn(r.Sources.Convention)
	}
	return r
}

// sample takes and keeps a sample. After one error there are no more.
func (m *Meter) sample(ctx context.Context, endOfStage bool) error {
	if m.err != nil {
		return m.err
	}
	s, err := m.readQuick(ctx)
	if err == nil && (endOfStage || time.Since(m.lastSlow) >= slowEvery) {
		m.lastSlow = time.Now()
		err = m.readSlow(ctx, &s, endOfStage)
	}
	return m.keep(s, err)
}

func (m *Meter) keep(s Sample, err error) error {
	if m.err = err; err != nil {
		return err
	}
	m.counting.Lock()
	s.ADB, m.bytes = m.bytes, 0
	m.counting.Unlock()
	m.samples = append(m.samples, s)
	if m.options.Observe != nil {
		m.options.Observe(s)
	}
	return nil
}
