package engine

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// Duration reads and writes as text, such as 1m30s.
type Duration = units.Duration

// Size is a number of bytes that reads and writes as text, such as 25KB.
type Size = units.Size

// MaxDuration limits every time in a scenario.
const MaxDuration = Duration(365 * 24 * time.Hour)

// huge limits other numbers, so that no product of a few of them overflows.
const huge = 1e18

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

// Only the letter case tells Mb/s from MB/s, and people mix them up, so the first is not taken.
var bandwidthText = regexp.MustCompile(`^([\d.]+(?:[eE][-+]?\d+)?) *((?i)[kmgt]?)((?i:bit/s|bits/s)|bps|B/s)$`)

// MarshalText implements encoding.TextMarshaler.
func (b Bandwidth) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%gMbit/s", float64(b/Mbit)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	if parts := bandwidthText.FindStringSubmatch(string(text)); parts != nil {
		x, err := strconv.ParseFloat(parts[1], 64)
		x *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}[strings.ToLower(parts[2])]
		if parts[3] != "B/s" {
			x /= 8
		}
		if err == nil && x > 0 {
			*b = Bandwidth(x)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a bandwidth above zero, such as 200Mbit/s or 25MB/s", text)
}

// Within refuses a value outside a range, as the fault of the given key.
func Within[T cmp.Ordered](key string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return strict.Errorf(key, "must be from %v to %v, not %v", least, most, value)
}

// Lasting refuses a time that is too short, or longer than MaxDuration.
func Lasting(key string, d Duration, least time.Duration) error {
	return Within(key, d, Duration(least), MaxDuration)
}

// NotNegative refuses a number below zero, or beyond all reason.
func NotNegative(key string, x float64) error { return Within(key, x, 0, huge) }

// Positive is NotNegative for a number that must be given.
func Positive(key string, x float64) error {
	if x == 0 {
		return strict.Errorf(key, "give a number above zero")
	}
	return Within(key, x, 1/huge, huge)
}

// Choose returns the place of word among the known ones, whatever its letter case and its use of
// hyphens or underscores.
func Choose(word string, known ...string) (int, error) {
	for i, candidate := range known {
		if Same(word, candidate) {
			return i, nil
		}
	}
	return 0, fmt.Errorf("%.60q is unknown; did you mean %s? (known: %.300s)", word, strict.Nearest(word, known), strings.Join(known, ", "))
}

// Same reports whether two names are spellings of one.
func Same(a, b string) bool { return fold(a) == fold(b) }

func fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "-", "_"))
}

// Names numbers the things of one kind that a scenario declares.
type Names struct {
	List   []string
	number map[string]int
}

// Declare adds a name, which must be new.
func (n *Names) Declare(name string) error {
	if name == "" {
		return errors.New("give a name")
	}
	if _, taken := n.Find(name); taken {
		return fmt.Errorf("the name %.60q is given twice", name)
	}
	if n.number == nil {
		n.number = map[string]int{}
	}
	n.number[fold(name)] = len(n.List)
	n.List = append(n.List, name)
	return nil
}

// Find returns the number of a name, if it was declared.
func (n *Names) Find(name string) (int, bool) {
	i, ok := n.number[fold(name)]
	return i, ok
}

// Need is Find with an error that suggests the nearest name.
func (n *Names) Need(name string) (int, error) {
	if i, ok := n.Find(name); ok {
		return i, nil
	}
	return Choose(name, n.List...)
}

// Each checks the items of a list, and places the first error under key.
func Each[T any](key string, items []T, check func(item T) error) error {
	for i, item := range items {
		if err := check(item); err != nil {
			return strict.At(fmt.Sprintf("%s[%d]", key, i), err)
		}
	}
	return nil
}
