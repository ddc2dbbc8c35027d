package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// A usageError is a fault in the command line. It does not unwrap, so that inFlagTerms never rewords it again.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// flagOfPath names the flag for each key path whose flag is not simply named after the path's last key.
var flagOfPath = map[string]string{
	"round":             "round-messages",
	"round.idle":        "round-idle",
	"round.manual":      "round-manual",
	"round.messages":    "round-messages",
	"round.timeout":     "round-timeout",
	"servers":           "server",
	"strategy":          "curve",
	"strategy.curves":   "curve",
	"strategy.curves.f": "curve",
	"tls.cert":          "tls-cert",
	"tls.key":           "tls-key",
	"upstream_tls":      "upstream-ca",
	"upstream_tls.ca":   "upstream-ca",
}

// compoundKeys are the keys whose flags take a value that has keys of its own.
var compoundKeys = []string{"delay", "dropout", "stages", "ack_reply", "drop_reply", "up", "down", "latency"}

// inFlagTerms is for errors about a configuration that was built from flags. Such an error names a key, as if
// there were a file. The usage error that inFlagTerms returns names the flag instead. Other errors are returned as they are.
func inFlagTerms(err error) error {
	if errors.Is(err, strategy.ErrNoRound) {
		return usagef("%w: add --round-messages N, --round-idle D, --round-timeout D or --round-manual", strategy.ErrNoRound)
	}
	fault, ok := errors.AsType[*strict.Error](err)
	if !ok {
		return err
	}
	keys := keysOf(fault.Path)
	if len(keys) > 1 && keys[0] == "flows" {
		keys = keys[1:]
	}
	last := len(keys) - 1
	if last > 0 && keys[last-1] == "trace" {
		return usagef("--trace-%s: %w", keys[last], fault.Err)
	}
	for i, key := range keys[:last] {
		if slices.Contains(compoundKeys, key) {
			return usagef("--%s: %s: %w", flagOfKey(key), strings.Join(keys[i+1:], "."), fault.Err)
		}
	}
	name, ok := flagOfPath[strings.Join(keys, ".")]
	if !ok {
		name = flagOfKey(keys[last])
	}
	return usagef("--%s: %w", name, fault.Err)
}

// keysOf returns the keys in a path such as flows[0].strategy.curves[0].f, without the list indexes. There is at least one.
func keysOf(path string) []string {
	keys := strings.Split(path, ".")
	for i, key := range keys {
		name, indexes, _ := strings.Cut(key, "[")
		if strings.Trim(indexes, "[]0123456789") == "" {
			keys[i] = name
		}
	}
	return keys
}

// flagOfKey spells a file's key as a flag's name.
func flagOfKey(key string) string { return strings.ReplaceAll(key, "_", "-") }
