package flow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/passed"
)

const (
	// unshapedInterval is how often the proxy looks for flows that take nothing while uploads pass.
	unshapedInterval = 3 * time.Second
	// maxRoutineBody is the mean size in bytes past which a preset's routine calls are taken for results after all.
	maxRoutineBody = 16 << 10
	// maxUnshapedWarnings bounds the flows that one check names.
	maxUnshapedWarnings = 3
)

// Passed lists the busiest paths of the requests that no flow has taken, the busiest first. It adds up
// what each running replica has seen since it started.
func (p *Proxy) Passed(ctx context.Context) ([]sorter.Passed, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answers, err := p.peers.callOthers(ctx, opPassed)
	// Any error but the time-out means that a replica has gone, and its counts with it.
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("ask another replica what it has passed: %w", err)
	}
	rows := p.sorter.PassedPaths()
	for _, answer := range answers {
		rows = append(rows, answer.Passed...)
	}
	return passed.Busiest(rows), nil
}

// An unshapedWatch warns of each flow that has taken nothing while uploads pass beside it.
// That usually means that the flow's match is wrong.
type unshapedWatch struct {
	*services
	catalog *catalog

	// lastRows has what had passed at the last check, by [sorter.Passed.Name].
	lastRows map[sorter.Passed]sorter.Passed
	// warned has the flows that had taken nothing at the last check, and says whether the log has warned of each.
	// A flow is known here by its matcher, so that a change of its settings starts the watch again.
	warned map[*match.Matcher]bool
}

func newUnshapedWatch(s *services, c *catalog) *unshapedWatch {
	w := &unshapedWatch{services: s, catalog: c}
	w.check()
	return w
}

// run checks from time to time, and once more when ctx ends, so that a short run gets its warning too.
func (w *unshapedWatch) run(ctx context.Context) {
	ticks := time.Tick(unshapedInterval)
	for {
		select {
		case <-ticks:
			w.check()
		case <-ctx.Done():
			w.check()
			return
		}
	}
}

// check warns, once each, of the flows that have taken nothing although uploads have passed since the last check.
func (w *unshapedWatch) check() {
	uploads := w.newUploads()
	warned := map[*match.Matcher]bool{}
	warnings := 0
	for _, f := range w.catalog.snapshot().flows {
		s := f.settings()
		if !s.takesRequests() {
			continue
		}
		alreadyWarned, wasIdle := w.warned[s.Matcher]
		if f.held.Taken() {
			if alreadyWarned {
				f.log.Info("the flow is taking requests now")
			}
			continue
		}
		warned[s.Matcher] = alreadyWarned
		// A flow that is new since the last check cannot be blamed for these uploads.
		if alreadyWarned || !wasIdle {
			continue
		}
		busiest := slices.IndexFunc(uploads, s.isUnexpected)
		if busiest < 0 {
			continue
		}
		warned[s.Matcher] = true
		warnings++
		if warnings <= maxUnshapedWarnings {
			f.log.Warn("the flow has taken nothing so far, while other traffic passes unshaped; see `deviceflow flows passed`",
				"busiest", describePassed(uploads[busiest]), "takes", s.Matcher.String())
		}
	}
	if more := warnings - maxUnshapedWarnings; more > 0 {
		w.log.Warn("more flows have taken nothing so far; see `deviceflow flows list`", "flows", more)
	}
	w.warned = warned
}

// isUnexpected reports whether uploads are anything but the small, routine calls that the flow's preset lets pass.
func (s *settings) isUnexpected(uploads sorter.Passed) bool {
	large := uploads.Bytes > max(uploads.Count, 1)*maxRoutineBody
	return large || !s.Routine.Fit([]byte(uploads.Path))
}

// newUploads returns the uploads and upgraded connections that have been active since the last check, the busiest
// first. Their counts and bytes are also those since the last check.
func (w *unshapedWatch) newUploads() []sorter.Passed {
	var uploads []sorter.Passed
	rows := map[sorter.Passed]sorter.Passed{}
	for _, row := range w.sorter.PassedPaths() {
		last := w.lastRows[row.Name()]
		rows[row.Name()] = row
		if row.Upload() && row != last {
			row.Count -= last.Count
			row.Bytes -= last.Bytes
			uploads = append(uploads, row)
		}
	}
	w.lastRows = rows
	return uploads
}

func describePassed(p sorter.Passed) string {
	if p.Upgrade {
		return p.Method + " " + p.Path + " (upgraded; to shape the messages inside, give a flow `each: message`)"
	}
	return p.Method + " " + p.Path
}
