package units

import (
	"strings"
	"time"
)

// ParseClock reads a time of day, such as 09:30, 09:30:00,250 or 9:30 PM, as the time since midnight.
// The hour 24 is the day's end.
func ParseClock(text string) (time.Duration, bool) {
	var meridiem string
	if end := len(text) - 2; end > 0 && (strings.EqualFold(text[end:], "AM") || strings.EqualFold(text[end:], "PM")) {
		text, meridiem = strings.TrimSpace(text[:end]), strings.ToUpper(text[end:])
	}
	return parseClock(text, meridiem)
}

func parseClock(text, meridiem string) (time.Duration, bool) {
	const day = 24 * time.Hour
	var layout string
	switch strings.Count(text, ":") {
	case 1:
		layout = "15:04"
	case 2:
		layout = time.TimeOnly // It takes a fraction after a point or a comma too.
	default:
		return 0, false
	}
	if meridiem != "" {
		layout = "3" + layout[2:] + "PM"
		text += meridiem
	}
	rest, isEndOfDay := strings.CutPrefix(text, "24:")
	if isEndOfDay {
		return day, strings.Trim(rest, "0:.,") == "" && len(rest) >= 2
	}
	at, err := time.Parse(layout, text)
	return at.Sub(at.Truncate(day)), err == nil
}
