//go:build linux

package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const (
	connections = 256
	smallBody   = 256
	largeBody   = 33_000
	floodID     = "flood" // the flow that wrk's requests are for
)

//go:embed wrk.lua
var wrkScript []byte

// A flood is the outcome of one run of wrk.
type flood struct {
	Answered     uint64 `json:"answered"`
	Microseconds int64  `json:"microseconds"`
	Refused      uint64 `json:"refused"` // answers with an error status
	Broken       uint64 `json:"broken"`  // socket errors and time-outs

	connections uint64
}

// flood POSTs bodies of the given size as fast as they are answered. Any failed request is an error.
func (l *lab) flood(ctx context.Context, address string, size, seconds int) (flood, error) {
	script := filepath.Join(l.root, "wrk.lua")
	if err := os.WriteFile(script, wrkScript, 0o600); err != nil {
		return flood{}, err
	}
	scheme, connection := "http://", "keep-alive"
	if l.tls {
		scheme = "https://"
	}
	if l.reconnect {
		connection = "close"
	}
	out, err := l.pinned(ctx, l.loadCore, wrk, "--threads", "1", "--connections", strconv.Itoa(l.connectionCount()),
		"--duration", strconv.Itoa(seconds), "--timeout", "30", "--script", script,
		scheme+address+pathOf(floodID), "--", strconv.Itoa(size), strconv.Itoa(l.flows), connection).CombinedOutput()
	if err != nil {
		return flood{}, fmt.Errorf("wrk: %w\n%s", err, out)
	}
	f, err := parseFlood(out)
	f.connections = uint64(l.connectionCount())
	return f, err
}

func parseFlood(out []byte) (f flood, err error) {
	out = bytes.TrimSpace(out)
	lastLine := out[bytes.LastIndexByte(out, '\n')+1:]
	err = json.Unmarshal(lastLine, &f)
	switch {
	case err != nil:
		return f, fmt.Errorf("read wrk's totals: %w\n%s", err, out)
	case f.Refused+f.Broken > 0:
		return f, fmt.Errorf("wrk met %d error statuses and %d socket errors, in %d answers", f.Refused, f.Broken, f.Answered)
	case f.Answered == 0:
		return f, errors.New("wrk got no answer")
	}
	return f, nil
}

func (f flood) duration() time.Duration { return time.Duration(f.Microseconds) * time.Microsecond }

// accountsFor checks somebody else's count of the flood. wrk hangs up on one request a connection,
// so the count may be higher by those, and by any that a stalled disk held over from the flood before.
func (f flood) accountsFor(who string, count uint64) error {
	if count < f.Answered || count > f.Answered+2*f.connections {
		return fmt.Errorf("wrk got %d answers, but %s counts %d", f.Answered, who, count)
	}
	return nil
}
