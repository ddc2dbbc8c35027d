package dashboards

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// An Outcome is the line that opens a run's summary in the terminal, its report and its view on the web page.
// [Run.Outcome] is the one place that decides it.
type Outcome struct {
	// Line says whether the run finished, and how much failed.
	Line     string   `json:"line"`
	Severity Severity `json:"severity"`
}

// Severity is how good or bad an outcome should look.
type Severity string

// Only a run that finished without a failure is Good.
const (
	Good    Severity = "good"
	Pending Severity = "pending"
	Warning Severity = "warning"
	Bad     Severity = "bad"
)

// An Ending is how a run ended, or that it has not.
type Ending int

const (
	// EndingUnknown is for a results file that does not say how its run ended.
	EndingUnknown Ending = iota
	// Queued is for a run that waits to start or to go on.
	Queued
	// Running is for a run that is under way.
	Running
	// Finished is for a run that reached the end of its plan.
	Finished
	// Stopped is for a run that a user ended through the control API.
	Stopped
	// Interrupted is for a run that a signal ended, or whose process died.
	Interrupted
	// Aborted is for a run that an error ended.
	Aborted
)

// A Count is N out of a total, such as 3 of 10 rounds.
type Count struct {
	N, Of int
	// Unit is a plural noun that is made singular by taking off its last "s". A Count without one is not shown.
	Unit string
}

// Run holds the facts that decide an outcome.
type Run struct {
	Ending Ending
	// Progress is how much of the plan was carried out. Its Of is zero if the plan had no set size.
	Progress Count
	// Failures is how much failed, out of what was tried. What a strategy drops on purpose is no failure.
	Failures Count
	// Problem, if any, makes the outcome bad. It is the error that ended the run, or a condition that it missed.
	Problem string
	// Caveat, if any, keeps the outcome from looking good.
	Caveat string
}

// Outcome returns the run's opening line, such as "Interrupted after 98 of 1,000 requests. 2 of 98 requests failed (2%)."
func (r Run) Outcome() Outcome {
	sentences := []string{r.endingSentence()}
	if r.Failures.Unit != "" && (r.Failures.Of > 0 || r.Ending == Finished) {
		sentences = append(sentences, r.failureSentence())
	}
	for _, remark := range []string{r.Problem, r.Caveat} {
		if remark != "" {
			firstLine, _, _ := strings.Cut(remark, "\n")
			sentences = append(sentences, strings.TrimRight(plain(firstLine), ".: ")+".")
		}
	}
	return Outcome{Line: strings.Join(sentences, " "), Severity: r.severity()}
}

func (r Run) severity() Severity {
	failures := r.Failures
	halfFailed := failures.N > 0 && 2*failures.N >= failures.Of
	nothingTried := failures.Unit != "" && failures.Of == 0
	switch {
	case r.Ending == Aborted, r.Problem != "", halfFailed:
		return Bad
	case r.Ending == Queued, r.Ending == Running:
		return Pending
	case r.Ending != Finished, failures.N > 0, nothingTried, r.Caveat != "":
		return Warning
	}
	return Good
}

func (r Run) endingSentence() string {
	word := map[Ending]string{
		EndingUnknown: "No ending is recorded",
		Queued:        "Queued",
		Running:       "Still running",
		Finished:      "Finished",
		Stopped:       "Stopped",
		Interrupted:   "Interrupted",
		Aborted:       "Failed",
	}[r.Ending]
	done := r.Progress
	switch {
	case done.Unit == "", r.Ending == Queued && done.N == 0:
		return word + "."
	case r.Ending == Finished:
		return fmt.Sprintf("Finished %s.", done.withUnit(done.N))
	case done.Of == 0:
		return fmt.Sprintf("%s after %s.", word, done.withUnit(done.N))
	}
	return fmt.Sprintf("%s after %s.", word, done.outOfTotal())
}

func (r Run) failureSentence() string {
	failed := r.Failures
	switch {
	case failed.Of == 0:
		return fmt.Sprintf("There were no %s.", failed.Unit)
	case failed.N == 0:
		return fmt.Sprintf("No %s failed.", failed.Unit)
	case failed.N == failed.Of && failed.N > 1:
		return fmt.Sprintf("All %s failed.", failed.withUnit(failed.N))
	}
	return fmt.Sprintf("%s failed (%s).", failed.outOfTotal(), failed.percent())
}

func (c Count) withUnit(n int) string {
	if n == 1 {
		return "1 " + strings.TrimSuffix(c.Unit, "s")
	}
	return humanize.Comma(int64(n)) + " " + c.Unit
}

func (c Count) outOfTotal() string { return humanize.Comma(int64(c.N)) + " of " + c.withUnit(c.Of) }

// percent never rounds a share that is neither none nor all to 0% or 100%.
func (c Count) percent() string {
	percent := 100 * float64(c.N) / float64(c.Of)
	switch {
	case percent < 0.1:
		return "under 0.1%"
	case percent > 99.9 && c.N < c.Of:
		return "over 99.9%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", percent), ".0") + "%"
}
