package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/simdc/deviceflow/task/runner"
)

const (
	// publishInterval is how often an attempt stores its view for other replicas.
	publishInterval = time.Second

	// The view set has these records, besides roundRecord and resultRecord.
	progressRecord = "progress"
	logRecord      = "log"
	// runTimeRecord has the whole seconds for which the task has run. After a crash, nothing else tells.
	runTimeRecord = "ran"
)

// A view is what users see of a task's work. Its parts can take megabytes, so each is made only if it is wanted.
type view interface {
	// lastRound returns the last round that has finished.
	lastRound() int
	log() Log
	// progress says how the present round is going. It returns nil if that is not known.
	progress() (*runner.Snapshot, error)
	// resultSoFar returns nil if there is no result yet. The caller must not change the result.
	resultSoFar() (*runner.Result, error)
}

// viewOf returns a task's view: as it is now if the task runs here, and otherwise as it was last stored.
func (m *Manager) viewOf(ctx context.Context, r *record) (view, error) {
	m.mu.Lock()
	a := m.attempts[r.Key]
	m.mu.Unlock()
	if a != nil && a.owns(r) {
		// Until the attempt has a log, it has not taken over from the earlier ones.
		if live := a.currentView(); live.lines.Next > 0 {
			return live, nil
		}
	}
	records, err := m.recordsOf(r.Key).read(ctx, viewSet)
	return storedView(records), err
}

// A storedView is the records of a task's view set.
type storedView map[string][]byte

func (v storedView) lastRound() int { return decodeNumber(v[roundRecord]) }

func (v storedView) runTime() time.Duration {
	return time.Duration(decodeNumber(v[runTimeRecord])) * time.Second
}

func (v storedView) log() Log {
	var log Log
	_ = json.Unmarshal(v[logRecord], &log) // There may be no log yet.
	return log
}

func (v storedView) progress() (*runner.Snapshot, error) {
	return decodeOptional[runner.Snapshot](v[progressRecord])
}

func (v storedView) resultSoFar() (*runner.Result, error) {
	return decodeOptional[runner.Result](v[resultRecord])
}

// A liveView is the view of a task that runs on this replica.
type liveView struct {
	round  int
	lines  Log
	result *runner.Result
	// snapshot is nil unless devices are playing.
	snapshot func() runner.Snapshot
}

func (v liveView) lastRound() int                       { return v.round }
func (v liveView) log() Log                             { return v.lines }
func (v liveView) resultSoFar() (*runner.Result, error) { return v.result, nil }

func (v liveView) progress() (*runner.Snapshot, error) {
	if v.snapshot == nil {
		return nil, nil
	}
	return new(v.snapshot()), nil
}

func (a *attempt) currentView() liveView {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.view
}

// A viewPublisher remembers what an attempt has stored of its view, so that only changes are written.
type viewPublisher struct {
	// mu is held while the store is called.
	mu     sync.Mutex
	writer fencedWriter
	// published has the records that the attempt has stored. It is nil until the attempt has taken over.
	published map[string][]byte
	// result is the result that published has, which need not be encoded again.
	result *runner.Result
}

// keepPublishing stores the attempt's view at intervals, until ctx ends.
func (a *attempt) keepPublishing(ctx context.Context) {
	tick := time.Tick(publishInterval)
	for {
		select {
		case <-tick:
			_ = a.publish(ctx) // The next tick tries again.
		case <-ctx.Done():
			return
		}
	}
}

// publish stores the parts of the attempt's view that have changed.
func (a *attempt) publish(ctx context.Context) error {
	p := &a.publisher
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.published == nil {
		return nil // The view is still empty, and would overwrite that of the earlier attempts.
	}
	v := a.currentView()
	changes, err := p.encode(v)
	if err != nil {
		return err
	}
	changes[runTimeRecord] = encodeNumber(int(a.claim.runTime(a.records.store.Now()).Seconds()))
	maps.DeleteFunc(changes, func(name string, data []byte) bool {
		last, known := p.published[name]
		return known && bytes.Equal(data, last)
	})
	if len(changes) > 0 {
		if err := p.writer.write(ctx, changes); err != nil {
			return err
		}
		maps.Copy(p.published, changes)
	}
	p.result = v.result
	return nil
}

// encode returns the records of a view.
func (p *viewPublisher) encode(v liveView) (map[string][]byte, error) {
	log, err := json.Marshal(v.lines)
	if err != nil {
		return nil, err
	}
	result := p.published[resultRecord]
	if v.result != p.result {
		if result, err = encodeOptional(v.result); err != nil {
			return nil, err
		}
	}
	var progress []byte
	if v.snapshot != nil {
		progress, _ = json.Marshal(v.snapshot()) // Progress that JSON refuses is not shown.
	}
	return map[string][]byte{roundRecord: encodeNumber(v.round), resultRecord: result, progressRecord: progress, logRecord: log}, nil
}
