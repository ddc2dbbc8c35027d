package meter

import (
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
	Subject Subject
	// Every is the time between two samples.
	Every time.Duration
	// Timeout limits one reading.
	Timeout time.Duration
	Cores   int
	// Convention, if set, replaces calibration.
	Convention android.Convention
	// Observe, if set, gets each sample as it is taken.
	Observe func(Sample)
}

// A Target is the processes whose CPU and memory are measured. The zero value is none.
type Target struct {
	// Groups are the process groups of programs that were started through a shell.
	Groups []int
	// App is the PID of an app, and UID is that app's user id.
	App int
	UID int
}

// A Meter samples one phone, through one shell, from [Start] until [Meter.Stop].
type Meter struct {
	options Options
	shell   *adb.Shell
	cancel  context.CancelFunc
	ticking sync.WaitGroup

	// adbMu guards adbBytes, which counts the bytes over ADB since the last sample.
	adbMu    sync.Mutex
	adbBytes Value

	// mu guards the fields below, and is held during a reading.
	mu               sync.Mutex
	current, voltage source[Value]
	appTraffic       source[android.AppTraffic]
	calibration      calibration
	stage            Stage
	round            int
	target           Target
	last             counters
	lastAppTraffic   android.AppTraffic
	// lastSlow is the time of the last slow reading.
	lastSlow time.Time
	// origin is the phone's uptime at the first sample.
	origin  Value
	started time.Time
	samples []Sample
	// err is the error that has ended the sampling.
	err error
}

// Start finds a phone's sources, and begins to sample it in the stage [Idle].
func Start(ctx context.Context, phone adb.Phone, o Options) (*Meter, error) {
	shell, err := phone.Open("", "")
	if err != nil {
		return nil, err
	}
	m := &Meter{options: o, shell: shell, stage: Idle}
	if err = m.probe(ctx); err == nil {
		m.last = noCounters()
		m.started = time.Now()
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

// tick takes a sample at each interval, until ctx is done or a reading fails.
func (m *Meter) tick(ctx context.Context) {
	ticker := time.NewTicker(m.options.Every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		m.mu.Lock()
		err := m.sample(ctx, false)
		m.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// SetTarget sets what is measured from now on.
func (m *Meter) SetTarget(target Target) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.target = target
	m.lastSlow = time.Time{} // The next sample includes the slow readings.
}

// CountADB adds bytes that went to or from the phone over ADB, which no counter on the phone need show.
// Missing stands for an amount that is not known.
func (m *Meter) CountADB(bytes Value) {
	m.adbMu.Lock()
	defer m.adbMu.Unlock()
	m.adbBytes += bytes
}

// Enter ends a stage with a sample, and begins another.
func (m *Meter) Enter(ctx context.Context, stage Stage, round int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.sample(ctx, true)
	if err == nil && stage == Training { // One more sample keeps the cost of the slow readings out of the training stage.
		err = m.keep(m.readQuick(ctx))
	}
	m.stage, m.round = stage, round
	return err
}

// Stop ends the last stage with a sample, unless ctx is done, and returns all the samples.
func (m *Meter) Stop(ctx context.Context) Recording {
	stopWatching := context.AfterFunc(ctx, m.cancel)
	defer stopWatching()
	m.mu.Lock()
	err := m.sample(ctx, true)
	m.err = context.Canceled // A tick that is waiting for the lock must take no sample.
	m.mu.Unlock()
	m.cancel()
	m.ticking.Wait()
	m.shell.Close()

	r := m.Recording()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		r.Error = err.Error()
	}
	return r
}

// Recording returns a copy of the samples so far.
func (m *Meter) Recording() Recording {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Recording{Format: Format, Subject: m.options.Subject, Started: m.started, Sources: m.sources(), Samples: slices.Clone(m.samples)}
	for i, s := range r.Samples { // The convention may have been learnt after these samples were taken.
		r.Samples[i].Milliamps = s.drawn(r.Sources.Convention)
	}
	return r
}

// sample takes and keeps a sample. After one error it takes no more. The caller holds m.mu.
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

// keep stores the result of a reading: the sample, or else the error.
func (m *Meter) keep(s Sample, err error) error {
	m.err = err
	if err != nil {
		return err
	}
	m.adbMu.Lock()
	s.ADB = m.adbBytes
	m.adbBytes = 0
	m.adbMu.Unlock()
	m.samples = append(m.samples, s)
	if m.options.Observe != nil {
		m.options.Observe(s)
	}
	return nil
}
