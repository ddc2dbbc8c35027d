package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/task/runner"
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
	round   int
	details func() (*runner.Snapshot, *runner.Result, error)
	log     func() Log // a stored one can be megabytes, so it is decoded only if it is wanted
}

func decodeView(records map[string][]byte) view {
	return view{round: number(records["round"]), details: func() (progress *runner.Snapshot, result *runner.Result, err error) {
		if records["progress"] != nil {
			err = json.Unmarshal(records["progress"], &progress)
		}
		if records["result"] != nil && err == nil {
			err = json.Unmarshal(records["result"], &result)
		}
		return progress, result, err
	}, log: func() (log Log) {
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
	a.set(func() {
		lines, progress, result := a.lines, a.progress, a.result
		v = view{round: a.round, log: func() Log { return lines }, details: func() (*runner.Snapshot, *runner.Result, error) {
			if progress == nil {
				return nil, result, nil
			}
			return new(progress()), result, nil
		}}
	})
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
	var resultJSON, progressJSON []byte
	progress, result, _ := v.details()
	if progress != nil {
		progressJSON, _ = json.Marshal(progress)
	}
	if result != nil {
		resultJSON, _ = json.Marshal(result)
	}
	changes := map[string][]byte{"round": []byte(strconv.Itoa(v.round)), "result": resultJSON, "progress": progressJSON, "log": log}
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
	if r.Holder == 0 {
		records = maps.Clone(records)
		delete(records, "progress")
	}
	return decodeView(records), err
}
