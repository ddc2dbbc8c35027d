package trace

import (
	"bytes"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
)

// The only names that flows of format 4 and earlier knew. They passed over all other columns.
var (
	storedTime  = sheet.Column{"time", "timestamp", "seconds", "t", "at", "datetime", "time_(s)", "time_s"}
	storedRate  = sheet.Column{"rate", "rps", "qps", "per_second"}
	storedCount = sheet.Column{"count", "messages", "requests"}
)

// ReadAsStored reads a trace as those flows did, guesses included. Such a flow may have messages on its shelf,
// whose schedule must stay as it is.
func (f File) ReadAsStored() (t *Trace, err error) {
	r, err := sheet.Read(f.Name, bytes.NewReader(f.Data), storedTime)
	if err != nil {
		return nil, err
	}
	number := func(c sheet.Column) []string { return []string{strconv.Itoa(r.Index(c) + 1)} }
	s := settings{time: number(storedTime), kind: events, literal: true}
	if r.Index(storedRate) >= 0 {
		s.value, s.kind = number(storedRate), rates
	} else if r.Index(storedCount) >= 0 {
		s.value, s.kind = number(storedCount), counts
	}
	// They took every bare number for seconds, and 1.500 for a fraction.
	for _, s.unit = range []time.Duration{time.Second, 0} {
		for _, s.decimal = range []byte{0, '.'} {
			if t, err = f.read(s); err == nil {
				t.Reading += " That is how the version that stored the flow read it."
				return t, nil
			}
		}
	}
	return nil, err
}
