package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
)

// maxListedFlows bounds the flows that a title or an error lists.
const maxListedFlows = 64

// A strategy's timestamps lie within these years, so a time outside them is damage. Their span fits a Duration.
const firstYear, lastYear = 1970, 2199

// A reader gathers the entries of results files and journals.
type reader struct {
	// flow is the flow that is asked for, or empty for all. flows lists the flows that the files have.
	flow  string
	flows []string

	tally   *tally // nil until an entry counts
	devices *deviceTally
	tests   tests

	// torn and misdated count the lines that were left out, for being cut short or for an impossible date.
	torn, misdated int
	// precise is set once a time has had a fraction of a second.
	precise bool
}

// Read sums up results files or a proxy's journals as one: the lines of one flow, or of all if flow is empty.
func Read(flow string, paths ...string) (*Summary, error) {
	if err := checkDistinct(paths); err != nil {
		return nil, err
	}
	r := &reader{flow: flow, devices: newDeviceTally()}
	for _, path := range paths {
		if err := r.read(path); err != nil {
			return nil, err
		}
	}
	slices.Sort(r.flows)
	files := strings.Join(paths, ", ")
	switch {
	case r.tally != nil:
		return r.summary(), nil
	case r.misdated > 0:
		err := fmt.Errorf("every message has a date outside %d to %d", firstYear, lastYear)
		return nil, &sheet.Error{File: files, Err: err}
	case len(r.flows) == 0:
		return nil, &sheet.Error{File: files, Err: errors.New("there is no message in it yet")}
	}
	return nil, strict.Errorf("flow", "the journal has no flow %q, but %.200q", flow, strings.Join(r.flows, ", "))
}

// checkDistinct refuses a file that is named twice, since that would double the rate.
func checkDistinct(paths []string) error {
	var seen []os.FileInfo
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue // Reading it gives the error.
		}
		if slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return &sheet.Error{File: path, Err: errors.New("it is named twice, and its lines would count twice")}
		}
		seen = append(seen, info)
	}
	return nil
}

func (r *reader) read(path string) error {
	plansBefore, visits := len(r.tests.plans), 0
	torn, err := journal.Read(path, func(e *journal.Entry) {
		if r.add(e) && e.EndsVisit() {
			visits++
		}
	})
	r.torn += torn
	if len(r.tests.plans) == plansBefore {
		r.tests.unplanned += visits
	}
	return err
}

// add reports whether the entry counts.
func (r *reader) add(e *journal.Entry) bool {
	if len(r.flows) < maxListedFlows && !slices.Contains(r.flows, e.Flow) {
		r.flows = append(r.flows, strings.Clone(e.Flow))
	}
	if r.flow != "" && e.Flow != r.flow {
		return false
	}
	var field testField
	if e.Test != "" && json.Unmarshal([]byte(e.Test), &field) != nil {
		r.torn++
		return false
	}
	if misdated(e, field.Plan) {
		r.misdated++
		return false
	}
	if r.tally == nil {
		r.tally = newTally(e.Due)
		if field.Plan != nil {
			r.tally.origin = field.Plan.Start
		}
	}
	if field.Plan != nil {
		r.tests.plans = append(r.tests.plans, *field.Plan)
	}
	if field.Ending != nil {
		r.tests.endings = append(r.tests.endings, *field.Ending)
	}
	r.precise = r.precise || e.Due.Nanosecond()+e.Sent.Nanosecond()+e.Done.Nanosecond() > 0
	r.tally.add(e)
	r.devices.add(e)
	return true
}

// misdated reports whether a line has a time outside the years that are allowed. It checks only the times that a report uses.
// The line's plan may be nil.
func misdated(e *journal.Entry, plan *Plan) bool {
	outside := func(t time.Time) bool { return t.UTC().Year() < firstYear || t.UTC().Year() > lastYear }
	if plan != nil && (outside(plan.Start) || plan.Seconds < 0 || outside(plan.Start.Add(plan.Length()))) {
		return true
	}
	usesReceived := e.Device != "" || e.Part != ""
	return outside(e.Due) || outside(e.Sent) || outside(e.Done.Add(-e.Waited)) || usesReceived && outside(e.Received)
}

func (r *reader) summary() *Summary {
	s := summarize(r.tally, r.tests)
	s.ByDevice = r.devices.summary()
	began := "From " + r.tally.origin.Add(r.tally.first).UTC().Format(time.DateTime) + " UTC."
	if plans := r.tests.plans; len(plans) > 0 {
		s.Title = distinct(plans, func(p Plan) string { return p.Title }, "; ")
		s.Plan = distinct(plans, func(p Plan) string { return p.Description }, " ") + " " + began
		if len(plans) > 1 {
			s.Plan += fmt.Sprintf(" %d tests count as one.", len(plans))
		}
	} else {
		flows := r.flows
		if r.flow != "" {
			flows = []string{r.flow}
		}
		s.Title = fmt.Sprintf("Journal of %.200s", strings.Join(flows, ", "))
		s.Plan = began + " A message that was retried counts as sent at its last attempt."
	}
	if !r.precise {
		s.Plan += " All times are whole seconds, as a spreadsheet may leave them, so latencies are no more exact than that."
	}
	if r.torn > 0 {
		s.Plan += fmt.Sprintf(" Left out: %s cut short.", formatCount(r.torn, "line"))
	}
	if r.misdated > 0 {
		s.Plan += fmt.Sprintf(" Left out: %s with a date outside %d to %d.", formatCount(r.misdated, "line"), firstYear, lastYear)
	}
	return s
}

// distinct joins the different texts that the plans have, up to a length that suits a heading.
func distinct(plans []Plan, text func(Plan) string, separator string) string {
	var texts []string
	for _, p := range plans {
		texts = append(texts, text(p))
	}
	slices.Sort(texts)
	return fmt.Sprintf("%.500s", strings.Join(slices.Compact(texts), separator))
}
