// Package adb drives Google's adb program. Every call ends with its context, and has a deadline.
//
// The goadb library is not used. It cuts replies at 255 bytes, does not check whether a push succeeded, has no exit codes or
// time-outs, and needs the adb program anyway.
//
// It serves the deviceflow command, and its names may change in any release.
package adb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/child"
)

// defaultTimeout bounds a call that sets no time of its own. `adb connect` alone may take ten seconds.
const defaultTimeout = 30 * time.Second

// A Server is an adb server. The zero value is the one that adb uses, and starts, by itself.
type Server struct {
	Program string // default: adb, on the PATH
	Address string // HOST:PORT
}

func (s Server) command(args ...string) child.Command {
	line := []string{cmp.Or(s.Program, "adb")}
	if s.Address != "" {
		line = append(line, "-L", "tcp:"+s.Address)
	}
	return child.Command{Args: append(line, args...)}
}

// call runs adb to its end. Its error has adb's own words, which may be on either output.
func (s Server) call(ctx context.Context, limit time.Duration, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("adb gave no answer within %v", limit))
	defer cancel()
	output, err := child.Run(ctx, s.command(args...))
	text := strings.ReplaceAll(string(output), "\r\n", "\n")
	failure, ran := errors.AsType[*child.Error](err)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%w; install Android's platform tools (on Debian, the package adb)", err)
	case !ran:
		return text, err
	case ctx.Err() != nil:
		return text, context.Cause(ctx)
	}
	if reason := failureReason(text + "\n" + failure.Stderr); reason != "" {
		return text, errors.New(reason)
	}
	return text, errors.New(err.Error())
}

var errorLine = regexp.MustCompile(`(?m)^(?:adb: |error: )+(.*)`)

// failureReason picks the reason out of what a failed adb printed.
func failureReason(said string) string {
	if match := errorLine.FindStringSubmatch(said); match != nil {
		return match[1]
	}
	return child.LastLine(said)
}

// States that an [Entry] may have, among others.
const (
	Usable        = "device"
	Unauthorized  = "unauthorized"
	Offline       = "offline"
	NoPermissions = "no permissions"
)

// An Entry is a phone as its server lists it.
type Entry struct {
	Serial, State, Model string
	// Transport is a number that changes each time that the phone is plugged in.
	Transport string
}

// List returns the phones that the server knows, usable or not.
func (s Server) List(ctx context.Context) ([]Entry, error) {
	text, err := s.call(ctx, defaultTimeout, "devices", "-l")
	if err != nil {
		return nil, err
	}
	return ParseList(text), nil
}

var entryLine = regexp.MustCompile(`^(\S.*?)\s+(device|unauthorized|offline|no permissions|authorizing|connecting|` +
	`bootloader|recovery|rescue|sideload|detached|host|unknown)(\s.*|)$`)

// ParseList reads the output of `adb devices -l`.
func ParseList(text string) (entries []Entry) {
	for line := range strings.Lines(text) {
		match := entryLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			continue
		}
		entry := Entry{Serial: match[1], State: match[2]}
		for field := range strings.FieldsSeq(match[3]) {
			switch key, value, _ := strings.Cut(field, ":"); key {
			case "model":
				entry.Model = strings.ReplaceAll(value, "_", " ")
			case "transport_id":
				entry.Transport = value
			}
		}
		entries = append(entries, entry)
	}
	return entries
}

// Connect has the server connect to a phone that listens at HOST:PORT.
func (s Server) Connect(ctx context.Context, address string) error {
	text, err := s.call(ctx, defaultTimeout, "connect", address)
	if err != nil {
		return err
	}
	// adb exits with 0 even if it could not connect.
	said := child.LastLine(text)
	if !strings.HasPrefix(strings.TrimPrefix(said, "already "), "connected to") {
		return errors.New(said)
	}
	return nil
}
