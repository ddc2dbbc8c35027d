// Package units reads durations, sizes, bandwidths and timestamps as people write them in files.
package units

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is a time.Duration that reads and writes as text, such as "1m30s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. Every number but 0 needs a unit.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err == nil {
		*d = Duration(parsed)
		return nil
	}
	if _, err := strconv.ParseFloat(string(text), 64); err == nil {
		return fmt.Errorf("%.40s needs a unit: write %.40[1]ss for seconds, or use ms, m or h", text)
	}
	return fmt.Errorf("%.40q is not a duration such as 500ms, 30s or 1h30m", text)
}

// A Size is a number of bytes. As text it may have a unit, as in 64KB or 1GiB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// humanize drops commas, and would read 1,5GB as 15GB.
	if err != nil || n > math.MaxInt64/2 || bytes.ContainsRune(text, ',') {
		return fmt.Errorf("%q is not a size such as 512KiB, 1.5MB or 1GiB", text)
	}
	*s = Size(n)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String uses the largest unit that keeps the size exact.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%1024 == 0 && len(units) > 1 {
		s /= 1024
		units = units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}
