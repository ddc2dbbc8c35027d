// Package android reads what Android's files and tools print. It is pure.
//
// Vendors and releases differ in layout, units and what they allow. Whatever cannot be read comes
// back as [Missing], never as zero.
//
// It serves the deviceflow command, and its names may change in any release.
package android

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A Value is a number that may be missing. A missing value is NaN: arithmetic on it gives a missing
// value, no comparison with it holds, and JSON has it as null.
type Value float64

// Missing returns the value of what could not be read.
func Missing() Value { return Value(math.NaN()) }

// Known reports whether v is a number.
func (v Value) Known() bool { return !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) }

// Or returns v, or other if v is missing.
func (v Value) Or(other Value) Value {
	if v.Known() {
		return v
	}
	return other
}

// Plus adds two values. If one is missing it returns the other.
func (v Value) Plus(other Value) Value { return (v + other).Or(v).Or(other) }

// MarshalJSON keeps ten digits, which is more than any gauge has.
func (v Value) MarshalJSON() ([]byte, error) {
	if !v.Known() {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(v), 'g', 10, 64), nil
}

// UnmarshalJSON reads null as missing.
func (v *Value) UnmarshalJSON(data []byte) error {
	*v = Missing()
	return json.Unmarshal(data, (*float64)(v))
}

// Number reads text that is one number and nothing else, as a file in sysfs is. An error message gives a missing value.
func Number(text string) Value {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return Missing()
	}
	return Value(number)
}

// find reads the first group of the first of the patterns that matches.
func find(text string, patterns ...*regexp.Regexp) Value {
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatch(text); match != nil {
			return Number(match[1])
		}
	}
	return Missing()
}

// parseKeyValues reads lines of `key: value`. Keys are put in lower case, and the first line with each key counts.
func parseKeyValues(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, ok := strings.Cut(line, ":")
		key = strings.ToLower(strings.TrimSpace(key))
		if _, seen := values[key]; ok && !seen {
			values[key] = strings.TrimSpace(value)
		}
	}
	return values
}
