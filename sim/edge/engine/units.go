package engine

import (
	"fmt"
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

// MarshalText implements encoding.TextMarshaler.
func (b Bandwidth) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%gMbit/s", float64(b/Mbit)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	parsed, ok := units.ParseBandwidth(string(text))
	// A scenario does not take Mb/s: only the letter case tells it from MB/s, and people mix them up.
	if !ok || strings.HasSuffix(string(text), "b/s") {
		return fmt.Errorf("%.40q is not a bandwidth above zero, such as 200Mbit/s or 25MB/s", text)
	}
	*b = Bandwidth(parsed.BytesPerSecond())
	return nil
}
