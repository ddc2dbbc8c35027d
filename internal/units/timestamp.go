package units

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// dated splits a timestamp into its date, its time of day and its offset.
	dated = regexp.MustCompile(`^(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4})(?:[T ]+(\d[\d:.,]*) *(Z|UTC|[-+][\d:]+)?)?$`)
	// There is no layout for a date such as 3/4/2027, since either number could be the month.
	dateLayouts   = []string{"2006-1-2", "2006/1/2", "2.1.2006", "2 Jan 2006", "2-Jan-2006", "2 January 2006"}
	clockLayouts  = []string{"15:04:05", "15:04"}
	offsetLayouts = []string{"Z07:00", "Z0700", "Z07"}
)

// IsTimestamp reports whether text begins with a date, well formed or not.
func IsTimestamp(text string) bool { return dated.MatchString(strings.ToUpper(text)) }

// ParseTimestamp reads a date and a time of day. One without an offset is in zone, and an error if that is nil.
func ParseTimestamp(text string, zone *time.Location) (time.Time, error) {
	// A log may have millions of timestamps, so the usual forms are tried before the slower search below.
	if strings.Contains(text, "T") {
		if t, err := time.ParseInLocation(time.RFC3339, text, time.UTC); err == nil {
			return t, nil
		}
		if wall, err := time.Parse("2006-01-02T15:04:05", text); err == nil {
			return inZone(wall, zone)
		}
	} else if wall, err := time.Parse(time.DateTime, text); err == nil {
		return inZone(wall, zone)
	}
	if parts := dated.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		day, isDay := parseAny(dateLayouts, parts[1])
		clock, isClock := parseAny(clockLayouts, parts[2])
		offset, hasOffset := parseAny(offsetLayouts, strings.Replace(parts[3], "UTC", "Z", 1))
		at := func(zone *time.Location) time.Time {
			return time.Date(day.Year(), day.Month(), day.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
		}
		slash := strings.IndexByte(parts[1], '/')
		switch {
		case !isDay && (slash == 1 || slash == 2):
			return time.Time{}, fmt.Errorf("%.40q could have the day or the month first; "+
				"write the year first, as in 2027-03-14 09:30", text)
		case isDay && isClock && hasOffset:
			return at(offset.Location()), nil
		case isDay && isClock && parts[3] == "":
			return inZone(at(time.UTC), zone)
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a timestamp such as 2027-03-14T09:30:00+01:00, or 2027-03-14 09:30 with a time_zone", text)
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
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
