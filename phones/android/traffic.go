package android

import (
	"regexp"
	"strconv"
	"strings"
)

// Traffic is a pair of byte counters.
type Traffic struct{ Received, Sent Value }

// NoTraffic returns counters that could not be read.
func NoTraffic() Traffic { return Traffic{Missing(), Missing()} }

func (t Traffic) plus(received, sent string) Traffic {
	return Traffic{t.Received + Number(received), t.Sent + Number(sent)}
}

// Since returns what was counted after an earlier reading. If a counter fell, it was reset, and the result is missing.
func (t Traffic) Since(earlier Traffic) Traffic {
	if t.Received < earlier.Received || t.Sent < earlier.Sent {
		return NoTraffic()
	}
	return Traffic{t.Received - earlier.Received, t.Sent - earlier.Sent}
}

var wifiInterface = regexp.MustCompile(`^wlan\d+$`)

// WiFi reads /proc/net/dev. That counts the whole phone since it started, under whichever PID it is read.
func WiFi(text string) Traffic {
	var total Traffic
	found := false
	for line := range strings.Lines(text) {
		name, rest, _ := strings.Cut(line, ":") // a long number leaves no space after the colon
		if fields := strings.Fields(rest); len(fields) > 8 && wifiInterface.MatchString(strings.TrimSpace(name)) {
			total = total.plus(fields[0], fields[8])
			found = true
		}
	}
	if !found {
		return NoTraffic()
	}
	return total
}

// AppTraffic is each app's traffic, by the app's user id. It is nil if it could not be read.
type AppTraffic map[int]Traffic

// Of returns one app's counters. An app that has no entry has had no traffic. If the whole table is empty
// the counters are missing, since a kernel may keep the heading of a table that it no longer fills.
func (a AppTraffic) Of(uid int) Traffic {
	if len(a) == 0 {
		return NoTraffic()
	}
	return a[uid]
}

// add adds one row of a table, and reports whether uid is a number.
func (a AppTraffic) add(uid, received, sent string) bool {
	number, err := strconv.Atoi(uid)
	if err == nil {
		a[number] = a[number].plus(received, sent)
	}
	return err == nil
}

// ParseQtaguid reads /proc/net/xt_qtaguid/stats, which Android has up to version 9.
func ParseQtaguid(text string) AppTraffic {
	if !strings.Contains(text, "acct_tag_hex") {
		return nil
	}
	apps := AppTraffic{}
	for line := range strings.Lines(text) {
		// A tagged row repeats bytes of the untagged one.
		if f := strings.Fields(line); len(f) > 7 && f[1] != "lo" && f[2] == "0x0" {
			apps.add(f[3], f[5], f[7])
		}
	}
	return apps
}

// liveTable includes the column names, because the table's name also begins a line of status.
var liveTable = regexp.MustCompile(`mAppUidStatsMap:\s+uid rxBytes rxPackets txBytes txPackets\s*\n`)

// ParseLiveStats reads the live table in `dumpsys netstats`, which recent releases have.
func ParseLiveStats(text string) AppTraffic {
	heading := liveTable.FindStringIndex(text)
	if heading == nil {
		return nil
	}
	apps := AppTraffic{}
	for line := range strings.Lines(text[heading[1]:]) {
		if f := strings.Fields(line); len(f) != 5 || !apps.add(f[0], f[1], f[3]) {
			break
		}
	}
	return apps
}

var (
	historyOwner  = regexp.MustCompile(`\buid=(-?\d+) .*\btag=(0x[0-9a-f]+)`)
	historyBucket = regexp.MustCompile(`\b(?:rb|rxBytes)=(\d+) .*\b(?:tb|txBytes)=(\d+)`)
)

// ParseHistory reads `dumpsys netstats detail`.
func ParseHistory(text string) AppTraffic {
	_, text, ok := strings.Cut(text, "UID stats:")
	if !ok {
		return nil
	}
	text, _, _ = strings.Cut(text, "UID tag stats:")
	apps := AppTraffic{}
	var uid, tag string // from the heading above the current buckets
	for line := range strings.Lines(text) {
		if owner := historyOwner.FindStringSubmatch(line); owner != nil {
			uid, tag = owner[1], owner[2]
			continue
		}
		if bucket := historyBucket.FindStringSubmatch(line); bucket != nil && tag == "0x0" {
			apps.add(uid, bucket[1], bucket[2])
		}
	}
	return apps
}
