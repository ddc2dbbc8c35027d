//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

const callPath = "/bench.Sink/Call"

func (l *lab) callURL(address string) string {
	if l.tls {
		return "https://" + address + callPath
	}
	return "http://" + address + callPath
}

// call makes n gRPC calls as fast as they are answered, and returns how many that was a second.
// It goes by a count and not by the clock, so that no call is cut off and every total must be exact.
func (w calls) call(ctx context.Context, l *lab, address string, message []byte, n int) (float64, error) {
	body := filepath.Join(l.root, "messages")
	if err := os.WriteFile(body, bytes.Repeat(message, w.messages), 0o600); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout+time.Duration(l.seconds)*time.Second)
	defer cancel()
	out, err := l.pinned(ctx, l.loadCore, h2load, "--requests", strconv.Itoa(n),
		"--clients", strconv.Itoa(w.connections), "--max-concurrent-streams", strconv.Itoa(w.streams),
		"--connection-inactivity-timeout", "30", "--data", body,
		"--npn-list", "h2", "--tls13-ciphers", "TLS_AES_128_GCM_SHA256", // as gRPC's clients do, it offers only HTTP/2
		"--header", "content-type: "+grpcType, "--header", "te: trailers", l.callURL(address)).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("h2load: %w\n%s", err, out)
	}
	return parseCalls(string(out), n, w.messages*len(message))
}

var callTotals = regexp.MustCompile(`(?s)finished in \S+ ([\d.]+) req/s.* (\d+) succeeded.*\((\d+)\) data`)

// parseCalls returns the rate, if all n calls brought size bytes. h2load reads no gRPC status, and a proxy
// refuses a call with a 200. But a refusal has no message, so the bytes of data give it away.
func parseCalls(out string, n, size int) (rate float64, err error) {
	totals := callTotals.FindStringSubmatch(out)
	switch {
	case totals == nil:
		return 0, fmt.Errorf("no totals from h2load:\n%s", out)
	case totals[2] != strconv.Itoa(n) || totals[3] != strconv.Itoa(n*size):
		return 0, fmt.Errorf("not all of %d calls were answered with %d bytes:\n%s", n, size, out)
	}
	return strconv.ParseFloat(totals[1], 64)
}
