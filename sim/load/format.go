package load

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// formatInt writes a number with thousands separators.
func formatInt(n int) string { return humanize.Comma(int64(n)) }

// formatCount writes a number and its noun, as in "1 message" or "2,000 messages".
func formatCount(n int, thing string) string {
	return formatInt(n) + " " + english.PluralWord(n, thing, "")
}

func formatRate(perSecond float64) string {
	if perSecond == 0 {
		return "–"
	}
	if perSecond < 100 {
		return fmt.Sprintf("%.3g", perSecond)
	}
	return formatInt(int(math.Round(perSecond)))
}

// formatShare writes a percentage. It never rounds a few down to none, nor nearly all up to all.
func formatShare(part, of int) string {
	hundredths := math.Round(10_000 * float64(part) / float64(max(of, 1)))
	if 0 < part && part < of {
		hundredths = min(max(hundredths, 1), 9999)
	}
	return strconv.FormatFloat(hundredths/100, 'f', -1, 64) + "%"
}

// formatMillis writes a time that is given in milliseconds, to three digits.
func formatMillis(ms float64) string {
	switch {
	case ms < 999.5:
		return fmt.Sprintf("%.3g ms", ms)
	case ms < 999_500:
		return fmt.Sprintf("%.3g s", ms/1000)
	}
	return formatInt(int(time.Duration(ms*1e6).Seconds())) + " s"
}
