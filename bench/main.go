//go:build linux

// Command bench measures DeviceFlow beside nginx, HAProxy, Toxiproxy and NATS JetStream, on loopback, and prints
// Markdown. It exits with 1 if a scenario fails or a target is missed.
//
//	go run ./bench
//	go run ./bench -quick
//	go run ./bench -only '256B/(nginx|haproxy|pass)' -repeats 3
//
// Each scenario_*.go file registers what it measures, so a new scenario is one more such file.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

type options struct {
	only    *regexp.Regexp
	repeats int
	seconds int
	quick   bool
	binary  string
	dir     string
	// drainSize is the size of the cold shelf, in bytes.
	drainSize uint64
	// probe is set if this process is only a probe, which a benchmark has started.
	probe string
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	// SIGPIPE is here so that `bench | head` cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err = run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (o options, err error) {
	only := flag.String("only", "", "run only what this `regexp` matches, of:\n"+strings.Join(names(), "\n"))
	flag.IntVar(&o.repeats, "repeats", 0, "measure each contender `N` times (default 5)")
	flag.IntVar(&o.seconds, "seconds", 0, "for `N` seconds each time (default 5)")
	flag.BoolVar(&o.quick, "quick", false, "make everything tiny: a smoke test that judges nothing")
	flag.StringVar(&o.binary, "binary", "", "measure the deviceflow at this `path` (default: build it)")
	flag.StringVar(&o.dir, "dir", "/var/tmp", "keep shelves in this `folder`, which must be on a real disk")
	flag.Func("drain", "fill the cold shelf of disk/drain to this `size` (default 10GB)", func(size string) (err error) {
		o.drainSize, err = humanize.ParseBytes(size)
		return err
	})
	flag.StringVar(&o.probe, "probe", "", "only print the stalls of a bare `loop`, sleep or sync; curves/peak runs these")
	flag.Parse()

	if o.repeats == 0 {
		o.repeats = sized(o, 5, 1)
	}
	if o.seconds == 0 {
		o.seconds = sized(o, 5, 1)
	}
	if o.drainSize == 0 {
		o.drainSize = sized[uint64](o, 10e9, 50e6)
	}
	o.only, err = regexp.Compile(*only)
	switch {
	case err != nil:
		return o, fmt.Errorf("-only: %w", err)
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected %q; choose scenarios with -only", flag.Arg(0))
	case o.repeats < 0 || o.seconds < 0:
		return o, errors.New("-repeats and -seconds must be positive")
	case o.probe != "" && o.probe != "sleep" && o.probe != "sync":
		return o, errors.New("-probe must be sleep or sync")
	case len(choose(o.only)) == 0:
		return o, fmt.Errorf("-only %q matches nothing; -help lists the names", *only)
	}
	return o, nil
}

// sized returns full, or tiny in a quick run.
func sized[T any](o options, full, tiny T) T {
	if o.quick {
		return tiny
	}
	return full
}

func run(ctx context.Context, o options) (err error) {
	if o.probe != "" {
		return runProbe(ctx, o.probe)
	}
	chosen := choose(o.only)
	l, err := newLab(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	if err := l.prepare(ctx, chosen); err != nil {
		return err
	}

	// A whole run takes minutes, so one failure does not cost the other scenarios' figures.
	var failures []error
	for _, s := range chosen {
		log.Print(s.name)
		s.contenders = slices.DeleteFunc(slices.Clone(s.contenders), l.lacksTools)
		err := s.run(ctx, l, s)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			log.Printf("%s failed", s.name)
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	return errors.Join(append(failures, l.report.conclude())...)
}
