package flow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/sorter"
)

const (
	// unshapedGap is how often the proxy looks for flows that take nothing while uploads pass.
	unshapedGap = 3 * time.Second
	// maxRoutineBody is the mean size past which a preset's routine calls are taken for results after all.
	maxRoutineBody = 16 << 10
	// maxUnshapedWarnings bounds the flows that one look names.
	maxUnshapedWarnings = 3
)

// Passed lists the busiest paths of the requests that no flow has taken, the busiest first. It adds up
// what each living replica has seen since it started.
func (p *Proxy) Passed(ctx context.Context) ([]sorter.Passed, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers, err := p.askOthers(ctx, question{Op: opPassed})
	if err != nil && ctx.Err() != nil { // any other error means that the replica has gone
		return nil, fmt.Errorf("ask another replica what it has passed: %w", err)
	}
	rows := p.sorter.PassedPaths()
	for _, a := range answers {
		rows = append(rows, a.Passed...)
	}
	return sorter.Busiest(rows), nil
}

// An unshapedWatch warns of each flow that has taken nothing while uploads pass beside it.
type unshapedWatch struct {
	proxy  *Proxy
	before map[sorter.Passed]sorter.Passed // at the last look, by name
	idle   map[*sorter.Matcher]bool        // of the flows that had taken nothing then; true once warned of
}

func newUnshapedWatch(p *Proxy) *unshapedWatch {
	w := &unshapedWatch{proxy: p}
	w.look()
	return w
}

// run looks from time to time, and once more when ctx ends, so that a short run is told too.
func (w *unshapedWatch) run(ctx context.Context) {
	for tick := time.Tick(unshapedGap); ; {
		select {
		case <-tick:
			w.look()
		case <-ctx.Done():
			w.look()
			return
		}
	}
}

func (w *unshapedWatch) look() {
	uploads, idle, warnings := w.newUploads(), map[*sorter.Matcher]bool{}, 0
	for _, f := range w.proxy.catalog.Load().flows {
		s := f.settings.Load()
		warned, wasIdle := w.idle[s.matcher]
		if !s.takesRequests() || f.held.Taken() {
			if warned && s.takesRequests() {
				f.log.Info("the flow is taking requests now")
			}
			continue
		}

		busiest := slices.IndexFunc(uploads, func(p sorter.Passed) bool {
			return p.Bytes > max(p.Count, 1)*maxRoutineBody || !s.routine.Fit([]byte(p.Path))
		})
		idle[s.matcher] = warned || wasIdle && busiest >= 0
		if warned || !idle[s.matcher] {
			continue
		}
		warnings++
		if warnings <= maxUnshapedWarnings {
			f.log.Warn("the flow has taken nothing so far, while other traffic passes unshaped; see `deviceflow flows passed`",
				"busiest", describePassed(uploads[busiest]), "takes", s.matcher.String())
		}
	}
	if more := warnings - maxUnshapedWarnings; more > 0 {
		w.proxy.log.Warn("more flows have taken nothing so far; see `deviceflow flows list`", "flows", more)
	}
	w.idle = idle
}

// newUploads returns the uploads and upgraded connections that have been active since the last look, with
// what they have sent since.
func (w *unshapedWatch) newUploads() (uploads []sorter.Passed) {
	now := map[sorter.Passed]sorter.Passed{}
	for _, row := range w.proxy.sorter.PassedPaths() {
		before := w.before[row.Name()]
		now[row.Name()] = row
		if row.Upload() && row != before {
			row.Count, row.Bytes = row.Count-before.Count, row.Bytes-before.Bytes
			uploads = append(uploads, row)
		}
	}
	w.before = now
	return uploads
}

func describePassed(p sorter.Passed) string {
	if p.Upgrade {
		return p.Method + " " + p.Path + " (upgraded; messages inside such a connection cannot be shaped)"
	}
	return p.Method + " " + p.Path
}
