package units

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// timeUnits has the words for each unit of time.
var timeUnits = map[time.Duration]string{
	time.Nanosecond:  "ns nanos nanoseconds",
	time.Microsecond: "us µs μs usec micros microseconds",
	time.Millisecond: "ms msec millis milliseconds",
	time.Second:      "s sec secs second seconds",
	time.Minute:      "m min mins minute minutes",
	time.Hour:        "h hr hour hours",
	24 * time.Hour:   "d day days",
}

// TimeUnit returns the unit of time that a word such as ms or minutes names, or zero.
func TimeUnit(word string) time.Duration {
	for unit, words := range timeUnits {
		for known := range strings.FieldsSeq(words) {
			if strings.EqualFold(word, known) {
				return unit
			}
		}
	}
	return 0
}

// TimeUnitName returns the plural name of a unit that TimeUnit gave.
func TimeUnitName(unit time.Duration) string {
	words := timeUnits[unit]
	return words[strings.LastIndexByte(words, ' ')+1:]
}

// A Traffic is the unit of a number of messages, such as the "K req/s" of 1.5K req/s.
type Traffic struct {
	Factor float64       // 1000 for K
	Per    time.Duration // zero if the unit is not that of a rate
}

// trafficPattern has groups for a factor, and for the number and the unit of a length of time. Only words for things
// that are counted may stand between them, so that kB/s is not taken for a rate of messages.
var trafficPattern = regexp.MustCompile(`^([kK]|M|(?i:mil))? ?(?i:(?:` +
	`req|reqs|requests?|msgs?|messages?|ops?|evts?|events?|calls?|hits?|rows?|records?|rec|counts?|c|r|rd|wr|io|tx|queries` +
	`)? ?(?:(?:/|per ) ?(\d+(?:\.\d+)?)? ?(\pL+))?|(?:r|q|t|req|e|m)p([sm]))$`)

// ParseTraffic reads the unit that follows a number of messages: req/s, rps, /1m, K ops/min, K, or nothing.
func ParseTraffic(text string) (Traffic, bool) {
	m := trafficPattern.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return Traffic{}, false
	}
	t := Traffic{Factor: 1}
	if strings.EqualFold(m[1], "k") {
		t.Factor = 1e3
	} else if m[1] != "" {
		t.Factor = 1e6
	}
	word := cmp.Or(m[3], m[4])
	length, _ := strconv.ParseFloat(cmp.Or(m[2], "1"), 64) // The pattern admits only numbers.
	t.Per = time.Duration(length * float64(TimeUnit(word)))
	return t, word == "" || t.Per > 0
}

// CutNumber splits text such as 1.5K req/s after the last digit of its leading number.
func CutNumber(text string) (number, unit string) {
	end := 0
	for i, r := range text {
		isExponent := (r == 'e' || r == 'E') && i == end && i > 0
		if '0' <= r && r <= '9' {
			end = i + 1
		} else if !isExponent && !strings.ContainsRune("+-.,' \u00a0\u202f", r) {
			break
		}
	}
	return text[:end], text[end:]
}
