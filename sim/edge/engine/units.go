package engine

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/units"
)

// Duration reads and writes as text, such as 1m30s.
type Duration = units.Duration

// Size is a number of bytes that reads and writes as text, such as 25KB.
type Size = units.Size

// Share is a part of a whole, from 0 to 1. A file gives it as 30% or 0.3.
type Share float64

func (s Share) String() string { return strconv.FormatFloat(100*float64(s), 'g', 12, 64) + "%" }

// MarshalText implements encoding.TextMarshaler.
func (s Share) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Share) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(string(text), "%")
	x, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		x /= 100
	}
	if err != nil || !(x >= 0 && x <= 1) {
		return fmt.Errorf("%.40q is not a share from 0%% to 100%%, written as 30%% or 0.3", text)
	}
	*s = Share(x)
	return nil
}

// Bandwidth is in bytes a second. A file gives it as 200Mbit/s, 200Mbps or 25MB/s.
type Bandwidth float64

// Mbit is one megabit a second.
const Mbit Bandwidth = 1e6 / 8

// bandwidthText does not take Mb/s: only the letter case tells it from MB/s, and people mix them up.
var bandwidthText = regexp.MustCompile(`^([\d.]+(?:[eE][-+]?\d+)?) *((?i)[kmgt]?)((?i:bit/s|bits/s)|bps|B/s)$`)

var prefixFactors = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}

// MarshalText implements encoding.TextMarshaler.
func (b Bandwidth) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%gMbit/s", float64(b/Mbit)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	if parts := bandwidthText.FindStringSubmatch(string(text)); parts != nil {
		x, err := strconv.ParseFloat(parts[1], 64)
		x *= prefixFactors[strings.ToLower(parts[2])]
		if unit := parts[3]; unit != "B/s" {
			x /= 8
		}
		if err == nil && x > 0 {
			*b = Bandwidth(x)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a bandwidth above zero, such as 200Mbit/s or 25MB/s", text)
}
