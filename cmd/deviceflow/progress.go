package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// A progress is one line on a terminal's standard error; elsewhere it shows nothing.
// It is safe for concurrent use. A line that cannot be drawn is no reason to stop, so errors are dropped.
type progress struct {
	mu    sync.Mutex
	bar   *progressbar.ProgressBar
	shown time.Time
}

func newProgress(cmd *cobra.Command) *progress {
	return &progress{bar: progressbar.NewOptions(1000,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWidth(20), progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))}
}

// show says that done of total are done, at most ten times a second.
func (p *progress) show(text string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.shown) < 100*time.Millisecond {
		return
	}
	p.shown = time.Now()
	p.bar.Describe(text)
	_ = p.bar.Set(min(int(1000*float64(done)/float64(max(total, 1))), 999)) // a full bar draws no more
}

// clear wipes the line, before other output or at the end.
func (p *progress) clear() { _ = p.bar.Clear() }
