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

// Since returns what was counted after an earlier reading. A fall is a reset, which hides the amount.
func (t Traffic) Since(earlier Traffic) Traffic {
	if t.Received < earlier.Received || t.Sent < earlier.Sent {
		return NoTraffic()
	}
	return Traffic{t.Received - earlier.Received, t.Sent - earlier.Sent}
}

var wifiInterface = regexp.MustCompile(`^wlan\d+$`)

// WiFi reads /proc/net/dev. That counts the whole phone since it started, under whichever PID it is read.
func WiFi(text string) Traffic {
	total, found := Traffic{}, false
	for line := range strings.Lines(text) {
		name, rest, _ := strings.Cut(line, ":") // a long number leaves no space after the colon
		if fields := strings.Fields(rest); len(fields) > 8 && wifiInterface.MatchString(strings.TrimSpace(name)) {
			total, found = total.plus(fields[0], fields[8]), true
		}
	}
	if !found {
		return NoTraffic()
	}
	return total
}

// Ledger is each app's traffic, by its user id. It is nil if it could not be read.
type Ledger map[int]Traffic

// Of returns one app's counters. An app that has no entry has had no traffic, unless none has one:
// a kernel may keep the heading of a table that it no longer fills.
func (l Ledger) Of(uid int) Traffic {
	if len(l) == 0 {
		return NoTraffic()
	}
	return l[uid]
}

func (l Ledger) add(uid, received, sent string) bool {
	number, err := strconv.Atoi(uid)
	if err == nil {
		l[number] = l[number].plus(received, sent)
	}
	return err == nil
}

// ParseQtaguid reads /proc/net/xt_qtaguid/stats, which Android has up to version 9.
func ParseQtaguid(text string) Ledger {
	if !strings.Contains(text, "acct_tag_hex") {
		return nil
	}
	ledger := Ledger{}
	for line := range strings.Lines(text) {
		// A tagged row repeats bytes of the untagged one.
		if f := strings.Fields(line); len(f) > 7 && f[1] != "lo" && f[2] == "0x0" {
			ledger.add(f[3], f[5], f[7])
		}
	}
	return ledger
}

// The same name also begins a line of status, which has no table under it.
var liveTable = regexp.MustCompile(`mAppUidStatsMap:\s+uid rxBytes rxPackets txBytes txPackets\s*\n`)

// ParseLiveStats reads the live table in `dumpsys netstats`, which recent releases have.
func ParseLiveStats(text string) Ledger {
	heading := liveTable.FindStringIndex(text)
	if heading == nil {
		return nil
	}
	ledger := Ledger{}
	for line := range strings.Lines(text[heading[1]:]) {
		if f := strings.Fields(line); len(f) != 5 || !ledger.add(f[0], f[1], f[3]) {
			break
		}
	}
	return ledger
}

var (
	historyOwner  = regexp.MustCompile(`\buid=(-?\d+) .*\btag=(0x[0-9a-f]+)`)
	historyBucket = regexp.MustCompile(`\b(?:rb|rxBytes)=(\d+) .*\b(?:tb|txBytes)=(\d+)`)
)

// ParseHistory reads `dumpsys netstats detail`.
func ParseHistory(text string) Ledger {
	_, text, ok := strings.Cut(text, "UID stats:")
	if !ok {
		return nil
	}
	text, _, _ = strings.Cut(text, "UID tag stats:")
	ledger := Ledger{}
	var owner []string
	for line := range strings.Lines(text) {
		if match := historyOwner.FindStringSubmatch(line); match != nil {
			owner = match
		} else if bucket := historyBucket.FindStringSubmatch(line); bucket != nil && owner != nil && owner[2] == "0x0" {
			ledger.add(owner[1], bucket[1], bucket[2])
		}
	}
	return ledger
}
