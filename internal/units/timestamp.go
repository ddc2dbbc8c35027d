package units

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ErrZoneName is part of the error about a zone's abbreviation, which alone does not give an offset.
var ErrZoneName = errors.New("names its zone by an abbreviation")

var errNoTimestamp = errors.New("is not a timestamp such as 2027-03-14T09:30:00+01:00, or 2027-03-14 09:30 with a time_zone")

// A TimestampParser reads the timestamps of one column. Rows mostly share their date and their offset with
// the row before, so it remembers those. It is not safe for concurrent use.
type TimestampParser struct {
	// Zone is for timestamps without an offset. If it is nil, those are an error, unless Relative is set.
	Zone *time.Location
	// Relative says that only the distances between timestamps matter. Then a date alone means its midnight.
	Relative bool
	// Order is for dates such as 03/05/2027. If it is empty, those are an error.
	Order DateOrder

	// date and suffix are the texts before and after the last time of day. day and ending are what they mean.
	date, suffix string
	day          time.Time
	ending       ending
	// zoneName is the first abbreviation that was met.
	zoneName string
}

// An ending is what may follow a time of day.
type ending struct {
	meridiem string         // AM, PM or empty
	offset   *time.Location // nil if there is none
	zoneName string
	year     string // as in Mon May 3 09:00:00 2027
}

// endingPattern has a group for each of AM or PM, a zone's name, an offset and a year. The rest is what Go and JavaScript add.
var endingPattern = regexp.MustCompile(
	`^ *([AP]M\b)? *([A-Z]{1,5})? *([-+]\d\d(?::?\d\d)?)?(?: [A-Z]{3,5})?(?: (\d{4}))?(?: \(.*\)|\[.*\]| M=[-+][\d.]+)?$`)

// basicFormat is ISO 8601 without separators, as in 20270314T093000Z.
var basicFormat = regexp.MustCompile(`^(\d{8})[T_ -]?(\d\d)(\d\d)(\d\d)?(\D.*)?$`)

// IsTimestamp reports whether text begins with a date, well formed or not.
func IsTimestamp(text string) bool {
	date, _, _ := splitTimestamp(text)
	return date != "" && datePattern.MatchString(bareDate(date))
}

// DateOf returns a timestamp without its time of day.
func DateOf(text string) string {
	date, _, _ := splitTimestamp(text)
	return date
}

// HasClock reports whether a timestamp has a time of day other than midnight.
func HasClock(text string) bool {
	_, clock, suffix := splitTimestamp(text)
	since, ok := ParseClock(clock + suffix)
	return strings.Trim(clock, "0:.,") != "" && (!ok || since != 0)
}

// ParseTimestamp reads a date and a time of day. One without an offset is in zone, and an error if that is nil.
func ParseTimestamp(text string, zone *time.Location) (time.Time, error) {
	return (&TimestampParser{Zone: zone}).Parse(text)
}

// Parse reads a date and a time of day, as logs, spreadsheets and people write them.
func (p *TimestampParser) Parse(text string) (time.Time, error) {
	date, clockText, suffix := splitTimestamp(text)
	if date != p.date || suffix != p.suffix || p.day.IsZero() {
		if err := p.remember(date, suffix); err != nil {
			return time.Time{}, fmt.Errorf("%.40q %w", text, err)
		}
	}
	clock, ok := parseClock(clockText, p.ending.meridiem)
	if !ok && (clockText != "" || !p.Relative) {
		return time.Time{}, fmt.Errorf("%.40q %w", text, errNoTimestamp)
	}
	wall := p.day.Add(clock)
	switch {
	case p.ending.offset != nil:
		_, seconds := wall.In(p.ending.offset).Zone()
		return wall.Add(-time.Duration(seconds) * time.Second).In(p.ending.offset), nil
	case p.ending.zoneName != "":
		return p.inNamedZone(wall, text)
	case p.Relative:
		return inZone(wall, cmp.Or(p.Zone, time.UTC))
	}
	return inZone(wall, p.Zone)
}

// remember works out the texts before and after a time of day.
func (p *TimestampParser) remember(date, suffix string) error {
	end, ok := parseEnding(suffix)
	if !ok {
		return errNoTimestamp
	}
	day, err := parseDate(strings.TrimSpace(bareDate(date)+" "+end.year), p.Order)
	if err != nil {
		return err
	}
	p.date, p.suffix = date, suffix
	p.day, p.ending = day, end
	return nil
}

// inNamedZone places a timestamp whose zone is an abbreviation. Several zones share some of those, so it needs p.Zone,
// unless only distances matter and the abbreviation never changes.
func (p *TimestampParser) inNamedZone(wall time.Time, text string) (time.Time, error) {
	const layout = "2006-01-02 15:04:05.999999999 "
	name := p.ending.zoneName
	p.zoneName = cmp.Or(p.zoneName, name)
	if p.Zone != nil {
		t, err := time.ParseInLocation(layout+"MST", wall.Format(layout)+name, p.Zone)
		if err == nil && t.Location() == p.Zone {
			return t, nil
		}
	} else if p.Relative && name == p.zoneName {
		return wall, nil
	}
	return time.Time{}, fmt.Errorf("%.40q %w; give its offset, or a time_zone that uses it", text, ErrZoneName)
}

// splitTimestamp returns the time of day within a timestamp, and the texts before and after it. A date alone has no clock.
func splitTimestamp(text string) (date, clock, suffix string) {
	if strings.HasPrefix(text, "[") {
		text = strings.TrimSuffix(text[1:], "]")
	}
	colon := strings.IndexByte(text, ':')
	if colon < 0 {
		if len(text) < len("202703140930") {
			return text, "", ""
		}
		if m := basicFormat.FindStringSubmatch(text); m != nil {
			return m[1], m[2] + ":" + m[3] + ":" + cmp.Or(m[4], "00"), m[5]
		}
		return text, "", ""
	}
	from := colon
	for from > 0 && isDigit(text[from-1]) {
		from--
	}
	if colon-from == 4 { // An access log has a colon between the year and the hour.
		from = colon + 1
	}
	to := colon
	for to < len(text) && (isDigit(text[to]) || strings.IndexByte(":.,", text[to]) >= 0) {
		to++
	}
	return text[:from], text[from:to], text[to:]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func parseEnding(suffix string) (end ending, ok bool) {
	// Recent systems put a narrow space before AM and PM.
	m := endingPattern.FindStringSubmatch(strings.Join(strings.Fields(strings.ToUpper("."+suffix)), " ")[1:])
	if m == nil {
		return end, false
	}
	end = ending{meridiem: m[1], year: m[4]}
	switch name, offset := m[2], strings.Replace(m[3], ":", "", 1); {
	case offset != "":
		t, err := time.ParseInLocation("-0700"[:len(offset)], offset, time.UTC)
		end.offset = t.Location()
		return end, err == nil
	case name == "Z" || name == "UTC" || name == "GMT":
		end.offset = time.UTC
	default:
		end.zoneName = name
	}
	return end, end.zoneName == "" || len(end.zoneName) >= 3
}

// inZone returns the one instant at which the zone's clocks show what wall shows in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == time.UTC {
		return wall, nil
	}
	const layout = "2006-01-02T15:04:05"
	if zone == nil {
		return time.Time{}, fmt.Errorf("%s could be anywhere: give its offset, as in %[1]sZ or %[1]s+01:00, "+
			"or a time_zone such as Europe/Berlin", wall.Format(layout))
	}
	// Any change of the clocks that bears on wall lies between the day before and the day after.
	var found []time.Time
	before, after := wall.AddDate(0, 0, -1).In(zone), wall.AddDate(0, 0, 1).In(zone)
	for _, near := range []time.Time{before, after} {
		_, offset := near.Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == offset {
			found = append(found, t)
		}
	}
	fault := "never happens"
	if len(found) > 0 {
		if found[0].Equal(found[len(found)-1]) {
			return found[0], nil
		}
		fault = "happens twice"
	}
	return time.Time{}, fmt.Errorf("%s %s in %v, as daylight saving moves the clocks; give the offset: %[1]s%[4]s or %[1]s%[5]s",
		wall.Format(layout), fault, zone, before.Format("Z07:00"), after.Format("Z07:00"))
}
