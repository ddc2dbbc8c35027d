package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
)

// A task's log keeps its last lines, and of each the beginning.
const (
	maxLines    = 1000
	maxLineSize = 4000
)

// A Log is the end of what a task has logged.
type Log struct {
	Lines []string `json:"lines"`
	Next  int      `json:"next"`  // the number of the line after these, counted from 0
	Ended bool     `json:"ended"` // no more will come
}

// A view is what users see of a task's work.
type view struct {
	round            int
	result, progress json.RawMessage
	log              func() Log // a stored one can be megabytes, so it is decoded only if it is wanted
}

func decodeView(records map[string][]byte) view {
	return view{round: number(records["round"]), result: records["result"], progress: records["progress"], log: func() (log Log) {
		_ = json.Unmarshal(records["log"], &log) // there may be none yet
		return log
	}}
}

func clip(text string) string {
	if len(text) <= maxLineSize {
		return text
	}
	return strings.ToValidUTF8(text[:maxLineSize], "") + "…"
}

// Write takes one line from the attempt's logger.
func (a *attempt) Write(line []byte) (int, error) {
	a.set(func() {
		kept := a.lines.Lines[max(0, len(a.lines.Lines)-maxLines+1):]
		a.lines = Log{Lines: append(kept, clip(strings.TrimSuffix(string(line), "\n"))), Next: a.lines.Next + 1}
	})
	return len(line), nil
}

func (a *attempt) look() (v view) {
	var progress func() any
	a.set(func() {
		lines := a.lines
		v, progress = view{round: a.round, result: a.result, log: func() Log { return lines }}, a.progress
	})
	if progress != nil {
		v.progress, _ = json.Marshal(progress()) // one that JSON refuses is not shown
	}
	return v
}

// publish stores the parts of the attempt's view that have changed.
func (a *attempt) publish(ctx context.Context) error {
	a.publishing.Lock()
	defer a.publishing.Unlock()
	if a.published == nil {
		return nil // it would overwrite what it has not recalled
	}
	v := a.look()
	log, _ := json.Marshal(v.log())
	changes := map[string][]byte{"round": []byte(strconv.Itoa(v.round)), "result": v.result, "progress": v.progress, "log": log}
	maps.DeleteFunc(changes, func(name string, data []byte) bool {
		last, known := a.published[name]
		return known && bytes.Equal(data, last)
	})
	if len(changes) == 0 {
		return nil
	}
	err := a.view.write(ctx, changes)
	if err == nil {
		maps.Copy(a.published, changes)
	}
	return err
}

// look returns a task's view: as it is if the task runs here, and otherwise as it was last stored.
func (m *Manager) look(ctx context.Context, r *record) (view, error) {
	m.mu.Lock()
	a := m.attempts[r.Key]
	m.mu.Unlock()
	if a != nil && a.has(r) {
		if v := a.look(); v.log().Next > 0 {
			return v, nil
		}
	}
	records, err := locker{m.store, r.Key}.read(ctx, viewSet)
	v := decodeView(records)
	if r.Holder == 0 {
		v.progress = nil
	}
	return v, err
}
