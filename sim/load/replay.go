package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/journal"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
)

// mostNamed bounds the flows that a title or an error lists.
const mostNamed = 64

// Replay sums up the messages of one flow in a journal, or of all if flow is empty.
func Replay(flow string, paths ...string) (*Summary, error) {
	var t *tally
	var flows []string
	var torn int
	for _, path := range paths {
		n, err := journal.Read(path, func(e *journal.Entry) {
			if len(flows) < mostNamed && !slices.Contains(flows, e.Flow) {
				flows = append(flows, strings.Clone(e.Flow))
			}
			if flow == "" || e.Flow == flow {
				if t == nil {
					t = newTally(e.Due, 0, 0)
				}
				t.add(e)
			}
		})
		if torn += n; err != nil {
			return nil, err
		}
	}
	if slices.Sort(flows); len(flows) == 0 {
		return nil, &sheet.Error{File: strings.Join(paths, ", "), Err: errors.New("there is no message in it yet")}
	} else if t == nil {
		return nil, strict.Errorf("flow", "the journal has no flow %q, but %.200q", flow, strings.Join(flows, ", "))
	} else if flow != "" {
		flows = []string{flow}
	}
	s := t.summary()
	s.Title = fmt.Sprintf("Journal of %.200s", strings.Join(flows, ", "))
	s.Plan = "From " + t.origin.Add(t.first).UTC().Format(time.DateTime) + " UTC. A message that was retried counts as sent at its last attempt."
	if torn > 0 {
		s.Plan += fmt.Sprintf(" Left out: %s cut short.", count(torn, "line"))
	}
	return s, nil
}
