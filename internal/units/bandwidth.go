package units

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A Bandwidth is a speed of transfer, in the unit in which it was written.
type Bandwidth struct {
	perSecond float64 // bits or bytes
	inBits    bool
}

// bandwidthText captures a number, its prefix, and a unit of bytes if there is one.
// It tells bits from bytes by the case of the b, as network engineers do.
var bandwidthText = regexp.MustCompile(`^([\d.]+(?:[eE][-+]?\d+)?) *((?i:[kmgt]i?)?)(?:(B/s|Bps)|b/s|bps|(?i:bits?/s))$`)

// prefixes has the factor of each prefix, in lower case.
var prefixes = map[string]float64{
	"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
}

// ParseBandwidth reads text such as 25MB/s, 1.5 MiB/s, 200Mbit/s or 200Mbps.
// It reports whether the text is a bandwidth above zero.
func ParseBandwidth(text string) (Bandwidth, bool) {
	parts := bandwidthText.FindStringSubmatch(text)
	if parts == nil {
		return Bandwidth{}, false
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	if err != nil {
		return Bandwidth{}, false
	}
	b := Bandwidth{perSecond: number * prefixes[strings.ToLower(parts[2])], inBits: parts[3] == ""}
	return b, b.BytesPerSecond() > 0
}

// BytesPerSecond returns the bandwidth in bytes a second.
func (b Bandwidth) BytesPerSecond() float64 {
	if b.inBits {
		return b.perSecond / 8
	}
	return b.perSecond
}

// Truncate rounds the bandwidth down to whole bits or bytes a second, whichever it was written in.
func (b Bandwidth) Truncate() Bandwidth {
	b.perSecond = math.Trunc(b.perSecond)
	return b
}
