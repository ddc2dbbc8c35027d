package strategy

import (
	"math"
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

// parseClock reads a time of day, with or without seconds. The hour 24 is the day's end.
func parseClock(text string) (time.Duration, bool) {
	var layout string
	switch strings.Count(text, ":") {
	case 1:
		layout = "15:04"
	case 2:
		layout = time.TimeOnly
	default:
		return 0, false
	}
	if strings.Contains(text, ",") {
		return 0, false
	}
	rest, isEndOfDay := strings.CutPrefix(text, "24:")
	if isEndOfDay {
		text = "00:" + rest
	}
	at, err := time.Parse(layout, text)
	if isEndOfDay {
		return day, err == nil
	}
	return at.Sub(at.Truncate(day)), err == nil
}

// A timeReader reads the times of one table, which keeps to one form.
type timeReader struct {
	*sheet.Reader
	zone *time.Location // for timestamps without an offset; may be nil
	form timeForm       // of the first time that was read
}

// at returns a cell's time: since zero, since 1970 or since midnight, as its form is.
func (t *timeReader) at(column int) (time.Duration, error) {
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

// parse reads a cell in whichever form it has.
func (t *timeReader) parse(column int) (time.Duration, timeForm, error) {
	text := t.Text(column)
	// A table may have millions of rows, so the form of the earlier ones is tried first.
	switch t.form {
	case asTimestamp:
		if strings.Contains(text, ":") { // a cell without a colon may be Unix time
			if since, form, err := t.timestamp(column); err == nil {
				return since, form, nil
			}
		}
	case asSeconds:
		if seconds, err := t.Number(column); err == nil && math.Abs(seconds) <= maxOffset.Seconds() {
			return time.Duration(math.Round(seconds * 1e9)), asSeconds, nil
		}
	}
	if since, ok := parseClock(text); ok {
		return since, asClock, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		var length Duration
		if length.UnmarshalText([]byte(text)) == nil {
			return time.Duration(length), asSeconds, nil
		}
		if units.IsTimestamp(text) {
			return t.timestamp(column)
		}
	}
	return t.number(column)
}

// number reads a cell as seconds or, if it is too large for that, as Unix time.
func (t *timeReader) number(column int) (time.Duration, timeForm, error) {
	text := t.Text(column)
	seconds, err := t.Number(column)
	// Such a number is a day between 1995 and 2064 to a spreadsheet, and a time of day would follow its point.
	likeDateNumber := t.form == "" && seconds > 35_000 && seconds < 60_000 && seconds != math.Trunc(seconds)
	switch {
	case err != nil && strings.Trim(text, "0123456789.,") == "": // it is empty, or has separators
		return 0, "", err
	case err != nil:
		return 0, "", t.Errorf(column, "%.40q is not a number of seconds such as 1234.5, "+
			"a timestamp such as 2027-03-14 09:30:00, or a time of day", text)
	case likeDateNumber && t.Header[column] != "seconds":
		return 0, "", t.Errorf(column, "%.40s looks like a spreadsheet's date number; "+
			"save dates as 2027-03-14 09:30:00, or write %[1]ss for seconds", text)
	case math.Abs(seconds) > 4e9:
		return 0, "", t.Errorf(column, "%.40s is too large for seconds; if it counts milliseconds, divide by 1000", text)
	case seconds > maxOffset.Seconds(): // Unix time, for whose nanoseconds a float64 has no room
		return time.Duration(math.Round(seconds*1e6)) * time.Microsecond, asTimestamp, nil
	}
	return time.Duration(math.Round(seconds * 1e9)), asSeconds, nil
}

func (t *timeReader) timestamp(column int) (time.Duration, timeForm, error) {
	at, err := units.ParseTimestamp(t.Text(column), t.zone)
	if err == nil {
		err = checkYear(at)
	}
	if err != nil {
		return 0, "", t.Errorf(column, "%w", err)
	}
	return time.Duration(at.UnixNano()), asTimestamp, nil
}
