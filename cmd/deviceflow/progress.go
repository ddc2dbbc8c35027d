package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progressSteps is the resolution of a progressBar.
const progressSteps = 1000

// A progressBar is one line on standard error. It shows nothing unless that is a terminal.
// It is safe for concurrent use. A line that cannot be drawn is no reason to stop, so errors are dropped.
type progressBar struct {
	mu        sync.Mutex
	bar       *progressbar.ProgressBar
	lastDrawn time.Time
}

func newProgress(cmd *cobra.Command) *progressBar {
	return &progressBar{bar: progressbar.NewOptions(progressSteps,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
	)}
}

// show draws the share done/total with a text beside it, at most ten times a second.
func (p *progressBar) show(text string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastDrawn) < 100*time.Millisecond {
		return
	}
	p.lastDrawn = time.Now()
	p.bar.Describe(text)
	steps := int(progressSteps * float64(done) / float64(max(total, 1)))
	// The bar never fills, since the library would not draw it again.
	_ = p.bar.Set(min(steps, progressSteps-1))
}

// clear wipes the line, before other output or at the end.
func (p *progressBar) clear() { _ = p.bar.Clear() }
