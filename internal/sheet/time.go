package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

// A TimeForm is one way in which a table can write its times.
type TimeForm string

// The forms of time.
const (
	AsSeconds   TimeForm = "a number of seconds"
	AsTimestamp TimeForm = "a timestamp"
	AsClock     TimeForm = "a time of day"
)

// ErrTimeUnit is part of the errors that knowing the unit of time would settle.
var ErrTimeUnit = errors.New("has no clear unit")

const (
	// Unix time is told from a number of seconds by its size: it lies between 1980 and 2096, in any of its units.
	leastUnix, mostUnix = 10 * 365 * 24 * 60 * 60, 4e9
	// mostSeconds is about as many as a Duration holds.
	mostSeconds = 9e9
	// Timestamps lie within these years, whose span fits a Duration.
	firstYear, lastYear = 1970, 2199
)

var unixUnits = []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}

// Times reads the times of one table, which keeps to one form.
type Times struct {
	Timestamps units.TimestampParser
	Numbers    Numbers
	// Unit is that of a bare number. If it is zero, a small number is seconds, and a large one is Unix time.
	Unit time.Duration

	// Form is that of the times so far. UnixUnit is set if one of them was Unix time.
	Form     TimeForm
	UnixUnit time.Duration
	// dated is set if the last cell was a date, and not a number. Millions may follow, so that form is tried first.
	dated bool
}

// Parse returns a cell's time: since zero, since 1970 or since midnight, as its form is.
func (t *Times) Parse(text string) (time.Duration, error) {
	since, form, err := t.parse(text)
	switch {
	case err != nil:
		return 0, err
	case t.Form != "" && t.Form != form:
		return 0, fmt.Errorf("%.40q is %s, and an earlier time is %s", text, form, t.Form)
	}
	t.Form = form
	return since, nil
}

// parse reads a cell in whichever form it has.
func (t *Times) parse(text string) (time.Duration, TimeForm, error) {
	if t.dated {
		if since, form, err := t.timestamp(text); err == nil {
			return since, form, nil
		}
	}
	if IsBareNumber(text) {
		if t.Form == "" && t.Unit == 0 && units.IsTimestamp(text) { // as 20270314 is
			return t.timestamp(text)
		}
		return t.number(text)
	}
	if since, ok := units.ParseClock(text); ok {
		return since, AsClock, nil
	}
	var length units.Duration
	if length.UnmarshalText([]byte(text)) == nil {
		return time.Duration(length), AsSeconds, nil
	}
	if units.IsTimestamp(text) {
		return t.timestamp(text)
	}
	return t.number(text)
}

// IsBareNumber reports whether text is digits, with one decimal mark at most.
func IsBareNumber(text string) bool {
	marks := 0
	for i := range len(text) {
		if c := text[i]; c == '.' || c == ',' {
			marks++
		} else if c < '0' || c > '9' {
			return false
		}
	}
	return marks <= 1
}

// number reads a cell as a number of the unit or, if it is too large for seconds, as Unix time.
func (t *Times) number(text string) (time.Duration, TimeForm, error) {
	x, err := t.Numbers.Parse(text)
	if err != nil && text != "" && !errors.Is(err, ErrThousands) {
		err = fmt.Errorf("%.40q is not a number of seconds such as 1234.5, a timestamp such as 2027-03-14 09:30:00, or a time of day", text)
	}
	if err == nil && t.Form == "" && t.Unit == 0 {
		err = checkFirstNumber(text, x)
	}
	if err != nil {
		return 0, "", err
	}
	unit := cmp.Or(t.Unit, UnixUnit(x), time.Second)
	seconds := x * unit.Seconds()
	switch {
	case math.Abs(seconds) > mostUnix && (t.Unit == 0 || math.Abs(seconds) > mostSeconds):
		return 0, "", fmt.Errorf("%.40q %w: it is too large for %s, and is no Unix time", text, ErrTimeUnit, units.TimeUnitName(unit))
	case t.Unit != 0 || seconds <= leastUnix:
		return scale(text, x, unit), AsSeconds, nil
	case isRounded(text):
		return 0, "", fmt.Errorf("%.40q is a Unix time that a spreadsheet has rounded; use the file as it was first written", text)
	}
	t.UnixUnit = unit
	return scale(text, x, unit), AsTimestamp, nil
}

// checkFirstNumber refuses the numbers that are more likely dates than seconds.
func checkFirstNumber(text string, x float64) error {
	// Such a number is a day between 1995 and 2064 to a spreadsheet, and a time of day would follow its point.
	if x > 35_000 && x < 60_000 && x != math.Trunc(x) {
		return fmt.Errorf("%.40q %w: it looks like a spreadsheet's date number, which counts days", text, ErrTimeUnit)
	}
	if _, err := time.Parse("2006010215", text); err == nil && len(text) == 10 && x > 1990e6 && x < 2100e6 {
		return fmt.Errorf("%.40q %w: it could be Unix seconds, or a date and an hour", text, ErrTimeUnit)
	}
	return nil
}

// UnixUnit returns the unit in which a number is a likely Unix time, or zero if there is none.
func UnixUnit(x float64) time.Duration {
	for _, unit := range unixUnits {
		if seconds := x * unit.Seconds(); seconds > leastUnix && seconds <= mostUnix {
			return unit
		}
	}
	return 0
}

// isRounded reports whether a large number is written as in 1.809E+12, with too few digits to tell seconds apart.
func isRounded(text string) bool {
	exponent := strings.IndexAny(text, "eE")
	return exponent >= 0 && exponent < len("1.8090000")
}

// scale returns x units, where text is how x was written. A float64 has no room for the nanoseconds of a Unix time.
func scale(text string, x float64, unit time.Duration) time.Duration {
	nanoseconds := x * float64(unit)
	if math.Abs(nanoseconds) < 1<<52 {
		return time.Duration(math.Round(nanoseconds))
	}
	if x == math.Trunc(x) {
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return time.Duration(whole) * unit
		}
	}
	precision := time.Microsecond
	if unit > time.Hour { // A spreadsheet keeps its days to the millisecond.
		precision = time.Millisecond
	}
	return time.Duration(math.Round(x*(float64(unit)/float64(precision)))) * precision
}

func (t *Times) timestamp(text string) (time.Duration, TimeForm, error) {
	at, err := t.Timestamps.Parse(text)
	if err == nil {
		err = CheckYear(at)
	}
	t.dated = err == nil
	return time.Duration(at.UnixNano()), AsTimestamp, err
}

// CheckYear refuses a time that is too early or too late to be counted in nanoseconds since 1970.
func CheckYear(t time.Time) error {
	if year := t.Year(); year < firstYear || year > lastYear {
		return fmt.Errorf("the year %d is not between %d and %d", year, firstYear, lastYear)
	}
	return nil
}

// IsTime reports whether a cell looks like a date or a time of day, well formed or not.
func IsTime(text string) bool {
	_, isClock := units.ParseClock(text)
	return isClock || units.IsTimestamp(text)
}
