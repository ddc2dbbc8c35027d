package units_test

import (
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

func TestOneInstantInTheFormsThatLogsUse(t *testing.T) {
	want := time.Date(2027, 5, 3, 21, 4, 5, 0, time.UTC)
	parser := units.TimestampParser{Zone: time.UTC} // One parser takes them all, so that it must forget each.
	for text := range strings.SplitSeq("2027-05-03T21:04:05Z|2027-05-03t23:04:05.000+02:00|2027-05-03 21:04:05,000|2027/5/3 21:04:05|"+
		"2027.05.03 21:04:05|3.5.2027 21:04:05|03.05.2027, 21:04:05|03/May/2027:16:04:05 -0500|[03/May/2027:21:04:05 +0000]|"+
		"Mon, 03 May 2027 21:04:05 GMT|Mon May  3 21:04:05 2027|Mon May 3 21:04:05 UTC 2027|Monday, May 3, 2027 at 9:04:05\u202fPM|"+
		"May 3, 2027 @ 21:04:05.000|3 MAY 2027 9:04:05 pm|03-May-2027 21:04:05|3-May-27 21:04:05|2027-May-03 21:04:05|"+
		"20270503T210405Z|20270503210405|2027-05-03_21:04:05|2027-05-03 23:04:05 +0200 CEST m=+0.01|2027-05-04 02:34:05+05:30|"+
		"Mon May 03 2027 23:04:05 GMT+0200 (Central European Summer Time)|"+
		"2027-05-03T23:04:05+02:00[Europe/Berlin]|2027-05-03 22:04:05+01", "|") {
		if got, err := parser.Parse(text); err != nil || !got.Equal(want) {
			t.Errorf("%q is read as %v (error: %v)", text, got, err)
		}
	}
	for month := time.January; month <= time.December; month++ {
		want := time.Date(2027, month, 14, 9, 30, 0, 0, time.UTC)
		for _, layout := range []string{"2 January 2006 15:04", "January 2, 2006 15:04", "Jan 02 15:04 2006", "02/Jan/2006:15:04:05"} {
			if got, err := parser.Parse(want.Format(layout)); err != nil || !got.Equal(want) {
				t.Errorf("%q is read as %v (error: %v)", want.Format(layout), got, err)
			}
		}
	}
}

func TestATimestampWithTwoReadingsOrNoneIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"03/05/2027 09:00":     "the day or the month first",
		"03-05-27 09:00":       "the day or the month first",
		"May 3 09:00:00":       "no year",
		"2027-02-30 09:00":     "no such date",
		"2027-05-03 09:00 IST": "abbreviation",
		"2027-05-03 13:00 PM":  "not a timestamp",
		"2027-05-03 25:00":     "not a timestamp",
		"2027-05-03":           "not a timestamp",
	} {
		if got, err := units.ParseTimestamp(text, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is read as %v (error: %v), want %q", text, got, err, want)
		}
	}
}
