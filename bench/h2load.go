//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

const (
	callConnections = 16
	callStreams     = 16 // on each
	callPath        = "/bench.Sink/Call"
)

// call makes n unary gRPC calls as fast as they are answered, and returns how many that was a second.
// It goes by a count and not by the clock, so that no call is cut off and every total must be exact.
func (l *lab) call(ctx context.Context, address string, n int) (float64, error) {
	body := filepath.Join(l.root, "message")
	if err := os.WriteFile(body, grpcMessage, 0o600); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout+time.Duration(l.seconds)*time.Second)
	defer cancel()
	out, err := l.pinned(ctx, l.loadCore, h2load, "--requests", strconv.Itoa(n),
		"--clients", strconv.Itoa(callConnections), "--max-concurrent-streams", strconv.Itoa(callStreams),
		"--connection-inactivity-timeout", "30", "--data", body,
		"--header", "content-type: "+grpcType, "--header", "te: trailers", "http://"+address+callPath).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("h2load: %w\n%s", err, out)
	}
	return parseCalls(string(out), n)
}

var callTotals = regexp.MustCompile(`(?s)finished in \S+ ([\d.]+) req/s.* (\d+) succeeded.*\((\d+)\) data`)

// parseCalls returns the rate, if all n calls succeeded. h2load reads no gRPC status, and a proxy
// refuses a call with a 200. But a refusal has no message, so the bytes of data give it away.
func parseCalls(out string, n int) (rate float64, err error) {
	totals := callTotals.FindStringSubmatch(out)
	switch {
	case totals == nil:
		return 0, fmt.Errorf("no totals from h2load:\n%s", out)
	case totals[2] != strconv.Itoa(n) || totals[3] != strconv.Itoa(n*len(grpcMessage)):
		return 0, fmt.Errorf("not all of %d calls were answered with %d bytes:\n%s", n, len(grpcMessage), out)
	}
	return strconv.ParseFloat(totals[1], 64)
}
