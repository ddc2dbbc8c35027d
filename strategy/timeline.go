package strategy

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

// A timeForm is one way in which a table can write its times.
type timeForm string

const (
	asSeconds   timeForm = "a number of seconds"
	asTimestamp timeForm = "a timestamp"
	asClock     timeForm = "a time of day"
)

const day = 24 * time.Hour

var clock = regexp.MustCompile(`^([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$`)

// A timeline reads the times of one table, which keeps to one form.
type timeline struct {
	*sheet.Reader
	zone *time.Location // for timestamps without an offset; may be nil
	form timeForm       // of the first that was read
}

// at returns a cell's time: since zero, since 1970 or since midnight, as its form is.
func (t *timeline) at(column int) (time.Duration, error) {
	since, form, err := t.parse(column)
	switch {
	case err != nil:
		return 0, err
	case t.form != "" && t.form != form:
		return 0, t.Errorf(column, "%.40q is %s, and an earlier time is %s", t.Text(column), form, t.form)
	}
	t.form = form
	return since, nil
}

func (t *timeline) parse(column int) (time.Duration, timeForm, error) {
	text := t.Text(column)
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		if t.form == asTimestamp { // trying the other forms first would take most of the time
			if since, form, err := t.timestamp(column); err == nil {
				return since, form, nil
			}
		}
		var length Duration
		if parts := clock.FindStringSubmatch(text); parts != nil {
			since, err := time.ParseDuration(parts[1] + "h" + parts[2] + "m0" + parts[3] + "s")
			return min(since, day), asClock, err
		} else if length.UnmarshalText([]byte(text)) == nil {
			return time.Duration(length), asSeconds, nil
		} else if units.IsTimestamp(text) {
			return t.timestamp(column)
		}
	}
	seconds, err := t.Number(column)
	// Such a number is a day between 1995 and 2064 to a spreadsheet, and a time of day would follow its point.
	serial := t.form == "" && seconds > 35_000 && seconds < 60_000 && seconds != math.Trunc(seconds)
	switch name := t.Header[column]; {
	case err != nil && strings.Trim(text, "0123456789.,") == "": // it is empty, or has separators
		return 0, "", err
	case err != nil:
		return 0, "", t.Errorf(column, "%.40q is not a number of seconds such as 1234.5, a timestamp such as 2027-03-14 09:30:00, or a time of day", text)
	case serial && name != "seconds":
		return 0, "", t.Errorf(column, "%.40s looks like a spreadsheet's date number; save dates as 2027-03-14 09:30:00, or write %[1]ss for seconds", text)
	case math.Abs(seconds) > 4e9:
		return 0, "", t.Errorf(column, "%.40s is too large for seconds; if it counts milliseconds, divide by 1000", text)
	case seconds > maxOffset.Seconds(): // Unix time, for whose nanoseconds a float64 has no room
		return time.Duration(math.Round(seconds*1e6)) * time.Microsecond, asTimestamp, nil
	}
	return time.Duration(math.Round(seconds * 1e9)), asSeconds, nil
}

func (t *timeline) timestamp(column int) (time.Duration, timeForm, error) {
	at, err := units.ParseTimestamp(t.Text(column), t.zone)
	if err == nil {
		err = checkYear(at)
	}
	if err != nil {
		return 0, "", t.Errorf(column, "%w", err)
	}
	return time.Duration(at.UnixNano()), asTimestamp, nil
}
