//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A report prints Markdown as figures come in, and keeps the targets for a table at the end.
type report struct {
	out     io.Writer
	smoke   bool // the sizes are not those that the targets are for
	targets [][]string
	missed  int
}

func (r *report) heading(format string, args ...any) { r.paragraph("## "+format, args...) }

func (r *report) paragraph(format string, args ...any) { fmt.Fprintf(r.out, format+"\n\n", args...) }

// table takes the first row as the head. All columns but the first are aligned as numbers.
func (r *report) table(rows [][]string) {
	rule := append([]string{"---"}, slices.Repeat([]string{"---:"}, len(rows[0])-1)...)
	for _, row := range slices.Concat(rows[:1], [][]string{rule}, rows[1:]) {
		fmt.Fprintf(r.out, "| %s |\n", strings.Join(row, " | "))
	}
	fmt.Fprintln(r.out)
}

// atLeast and atMost judge a figure, which format prints with its unit. NaN meets neither.
func (r *report) atLeast(what, format string, target, measured float64) {
	r.judge(what, "≥ "+fmt.Sprintf(format, target), fmt.Sprintf(format, measured), measured >= target)
}

func (r *report) atMost(what, format string, target, measured float64) {
	r.judge(what, "≤ "+fmt.Sprintf(format, target), fmt.Sprintf(format, measured), measured <= target)
}

func (r *report) judge(what, target, measured string, met bool) {
	verdict := "met"
	switch {
	case r.smoke:
		verdict = "not judged"
	case !met:
		verdict = "**missed**"
		r.missed++
	}
	r.targets = append(r.targets, []string{what, target, measured, verdict})
}

// conclude prints the targets, and returns an error if any was missed.
func (r *report) conclude() error {
	if len(r.targets) == 0 {
		return nil
	}
	r.heading("Targets")
	r.table(append([][]string{{"Figure", "Target", "Measured", "Verdict"}}, r.targets...))
	if r.missed > 0 {
		return fmt.Errorf("missed %d of %d targets", r.missed, len(r.targets))
	}
	return nil
}

func whole[T int | uint64 | float64](n T) string {
	return humanize.Comma(int64(math.Round(float64(n))))
}

func megabytes(bytes float64) string { return fmt.Sprintf("%.0f MB", bytes/1e6) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
