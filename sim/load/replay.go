package load

import (
	"errors"
	"fmt"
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

// A replay gathers the entries of journals.
type replay struct {
	// flow is the flow that is asked for, or empty for all. flows lists the flows that the journals have.
	flow  string
	flows []string

	tally   *tally // nil until an entry counts
	devices *deviceTally

	// torn and misdated count the lines that were left out, for being cut short or for an impossible date.
	torn, misdated int
	// precise is set once a time has had a fraction of a second.
	precise bool
}

// Replay sums up the messages of one flow in a journal, or of all if flow is empty.
func Replay(flow string, paths ...string) (*Summary, error) {
	r := &replay{flow: flow, devices: newDeviceTally()}
	for _, path := range paths {
		torn, err := journal.Read(path, r.add)
		if err != nil {
			return nil, err
		}
		r.torn += torn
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

func (r *replay) add(e *journal.Entry) {
	if len(r.flows) < maxListedFlows && !slices.Contains(r.flows, e.Flow) {
		r.flows = append(r.flows, strings.Clone(e.Flow))
	}
	if r.flow != "" && e.Flow != r.flow {
		return
	}
	if misdated(e) {
		r.misdated++
		return
	}
	if r.tally == nil {
		r.tally = newTally(e.Due, 0, 0)
	}
	r.precise = r.precise || e.Due.Nanosecond()+e.Sent.Nanosecond()+e.Done.Nanosecond() > 0
	r.tally.add(e)
	r.devices.add(e)
}

// misdated reports whether an entry has a time outside the years that are allowed. It checks only the times that a report uses.
func misdated(e *journal.Entry) bool {
	outside := func(t time.Time) bool { return t.UTC().Year() < firstYear || t.UTC().Year() > lastYear }
	return outside(e.Due) || outside(e.Sent) || outside(e.Done) || e.Device != "" && outside(e.Received)
}

func (r *replay) summary() *Summary {
	flows := r.flows
	if r.flow != "" {
		flows = []string{r.flow}
	}
	s := r.tally.summary()
	s.ByDevice = r.devices.summary()
	s.Title = fmt.Sprintf("Journal of %.200s", strings.Join(flows, ", "))
	began := r.tally.origin.Add(r.tally.first).UTC().Format(time.DateTime)
	s.Plan = "From " + began + " UTC. A message that was retried counts as sent at its last attempt."
	if !r.precise {
		s.Plan += " All times are whole seconds, as a spreadsheet may leave them, so latencies are no more exact than that."
	}
	if r.torn > 0 {
		s.Plan += fmt.Sprintf(" Left out: %s cut short.", formatCount(r.torn, "line"))
	}
	if r.misdated > 0 {
		s.Plan += fmt.Sprintf(" Left out: %s with a date outside %d to %d.",
			formatCount(r.misdated, "line"), firstYear, lastYear)
	}
	return s
}
