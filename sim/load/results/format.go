package results

import (
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// formatInt writes a number with thousands separators.
func formatInt(n int) string { return humanize.Comma(int64(n)) }

// formatCount writes a number and its noun, as in "1 message" or "2,000 messages".
func formatCount(n int, thing string) string {
	return formatInt(n) + " " + english.PluralWord(n, thing, "")
}

// absent stands for a figure that there is nothing to compute from.
const absent = "–"

func formatRate(perSecond float64) string {
	if perSecond == 0 || math.IsNaN(perSecond) {
		return absent
	}
	if perSecond < 100 {
		return fmt.Sprintf("%.3g", perSecond)
	}
	return formatInt(int(math.Round(perSecond)))
}

// formatShare writes a percentage. It never rounds a few down to none, nor nearly all up to all.
func formatShare(part, of int) string {
	if of == 0 {
		return absent
	}
	hundredths := math.Round(10_000 * float64(part) / float64(of))
	if 0 < part && part < of {
		hundredths = min(max(hundredths, 1), 9999)
	}
	return strconv.FormatFloat(hundredths/100, 'f', -1, 64) + "%"
}

// formatMillis writes a time that is given in milliseconds, to three digits.
func formatMillis(ms float64) string {
	switch {
	case math.IsNaN(ms):
		return absent
	case ms < 999.5:
		return fmt.Sprintf("%.3g ms", ms)
	case ms < 999_500:
		return fmt.Sprintf("%.3g s", ms/1000)
	}
	return formatInt(int(time.Duration(ms*1e6).Seconds())) + " s"
}

// capitalize makes a word or a Go error fit to begin a sentence.
func capitalize(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}
