package trace

import (
	"bytes"
	"strconv"

	"github.com/simdc/deviceflow/internal/sheet"
)

// The only names that flows of format 4 and earlier knew. They passed over all other columns.
var (
	storedTime  = sheet.Column{"time", "timestamp", "seconds", "t", "at", "datetime", "time_(s)", "time_s"}
	storedRate  = sheet.Column{"rate", "rps", "qps", "per_second"}
	storedCount = sheet.Column{"count", "messages", "requests"}
)

// ReadAsStored reads a trace as those flows did, guesses included. It is for a stored flow whose trace Read refuses,
// since that flow may have messages on its shelf.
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
	for _, s.decimal = range []byte{0, '.'} {
		if t, err = f.read(s); err == nil {
			t.Reading += " That is the guess of the version that stored the flow; `deviceflow plan` says what is in doubt."
			return t, nil
		}
	}
	return nil, err
}
