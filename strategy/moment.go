package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"
	_ "time/tzdata" // zones must resolve in an empty container

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// maxOffset keeps, with sheet.CheckYear, the distance between any two times of a schedule within a time.Duration.
const maxOffset = 10 * 365 * 24 * time.Hour

// moment is a compiled When: an offset from a round's timestamp or, with none, from its close.
type moment struct {
	timestamps []time.Time // by round; the last serves every later round
	offset     time.Duration
}

func (m moment) absolute() bool { return len(m.timestamps) > 0 }

func (m moment) add(d time.Duration) moment { return moment{m.timestamps, m.offset + d} }

// in returns the instant that m stands for in a round that closed at the given time.
func (m moment) in(round int, closed time.Time) time.Time {
	if !m.absolute() {
		return closed.Add(m.offset)
	}
	return m.timestamps[min(max(round, 0), len(m.timestamps)-1)].Add(m.offset)
}

// since returns how long after earlier m is in the given round. Both are absolute, or neither.
func (m moment) since(earlier moment, round int) time.Duration {
	return m.in(round, time.Time{}).Sub(earlier.in(round, time.Time{}))
}

func (m moment) String() string {
	if m.absolute() {
		return m.in(0, time.Time{}).Format(time.RFC3339)
	}
	return m.offset.String() + " after the close"
}

// startAfter compiles the start of the window that follows the earlier ones.
func startAfter(earlier []window, when When, zone *time.Location) (moment, error) {
	var end moment
	if len(earlier) > 0 {
		last := earlier[len(earlier)-1]
		end = last.start.add(last.over)
	}
	if len(when) == 0 {
		return end, nil
	}
	start, err := parseWhen(when, zone)
	if err != nil || len(earlier) == 0 {
		return start, err
	}
	if start.absolute() != end.absolute() {
		return start, errors.New("a strategy uses timestamps or times after the close, not both")
	}
	rounds := max(len(start.timestamps), len(end.timestamps), 1)
	for round := range rounds {
		if early := end.since(start, round); early > 0 {
			err := fmt.Errorf("%v too early: points and curves go in ascending order, without overlap", early)
			if rounds > 1 {
				err = fmt.Errorf("timestamp %d of %d is %w", round+1, rounds, err)
			}
			return start, err
		}
	}
	return start, nil
}

// date matches the start of a timestamp.
var date = regexp.MustCompile(`^\d{4}-`)

func parseWhen(when When, zone *time.Location) (moment, error) {
	if len(when) == 1 && !date.MatchString(when[0]) {
		var offset Duration
		if err := offset.UnmarshalText([]byte(when[0])); err != nil {
			return moment{}, err
		}
		if offset < 0 || time.Duration(offset) > maxOffset {
			return moment{}, fmt.Errorf("%v is not between the round's close and ten years later", offset)
		}
		return moment{offset: time.Duration(offset)}, nil
	}
	m := moment{timestamps: make([]time.Time, len(when))}
	for i, text := range when {
		t, err := units.ParseTimestamp(text, zone)
		if err == nil {
			err = sheet.CheckYear(t)
		}
		if err != nil && len(when) > 1 {
			err = strict.At(fmt.Sprintf("[%d]", i), err)
		}
		if err != nil {
			return moment{}, err
		}
		m.timestamps[i] = t
	}
	return m, nil
}

// loadZone returns the first zone named, or nil if none is.
func loadZone(names ...string) (*time.Location, error) {
	name := cmp.Or(names...)
	if name == "" {
		return nil, nil
	}
	// "Local" would make a stored strategy mean different things on different machines.
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, strict.Errorf("time_zone", "%.40q is not an IANA zone such as Europe/Berlin, Asia/Shanghai or UTC", name)
	}
	return zone, nil
}
