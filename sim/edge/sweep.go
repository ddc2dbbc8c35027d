package edge

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// Options say how to run a scenario. None changes its results.
type Options struct {
	// Workers is how many runs are simulated at once. The default is one for each core.
	Workers int
	// Progress is called with the share of the work that is done, from several goroutines at once.
	Progress func(share float64)
	// Arrivals gets a CSV of the times at which work reaches the cloud in the first repeat, in
	// seconds from the start and warm-up included. The scenario must have just one case.
	Arrivals io.Writer
}

// ErrSeveralCases says that arrivals were asked of a sweep.
var ErrSeveralCases = errors.New("arrivals come from one case")

// A sweep is one call of Run.
type sweep struct {
	Options
	// shared has the options that all runs have in common.
	shared engine.Options
	// total is the size of the work: the sum of the devices over all runs.
	total float64
	// done is the work that has been simulated, in millionths of total's unit.
	done     atomic.Int64
	arrivals *arrivalWriter
}

// Run plays every case of the scenario, as often as it says. Repeat k of every case has the same
// seed, so cases are compared on the same load. Results do not depend on the number of workers.
func (s *Scenario) Run(ctx context.Context, o Options) (*Results, error) {
	cases, err := s.cases()
	if err != nil {
		return nil, err
	}
	all := s.newResults(len(cases))
	defaultSample := (s.Duration + 99) / 100
	w := &sweep{Options: o, shared: engine.Options{
		Duration: time.Duration(s.Duration),
		WarmUp:   time.Duration(s.WarmUp),
		Sample:   time.Duration(cmp.Or(s.Sample, defaultSample)),
		Seed:     all.Seed,
	}}
	if o.Arrivals != nil {
		if len(cases) > 1 {
			return nil, fmt.Errorf("%w, and the scenario has %d", ErrSeveralCases, len(cases))
		}
		w.arrivals = newArrivalWriter(o.Arrivals)
	}
	for _, c := range cases {
		w.total += float64(c.Devices) * float64(all.Repeats)
	}

	workers, running := errgroup.WithContext(ctx)
	if o.Workers <= 0 {
		o.Workers = runtime.GOMAXPROCS(0)
	}
	workers.SetLimit(o.Workers)
	for i, c := range cases {
		records := make([]*engine.Record, all.Repeats)
		var finished atomic.Int32
		for repeat := 0; repeat < all.Repeats && running.Err() == nil; repeat++ {
			workers.Go(func() error {
				record, err := w.run(running, c, repeat)
				if err != nil {
					return err
				}
				records[repeat] = record
				// The last repeat to finish sums the case up, so that its records can be freed.
				if int(finished.Add(1)) == all.Repeats {
					all.Results[i] = summarise(c, records)
				}
				return nil
			})
		}
	}
	err = workers.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // An interruption is no fault of the case that met it.
	}
	if err != nil {
		return nil, err
	}
	if w.arrivals != nil {
		all.Arrivals = &w.arrivals.count
		err = w.arrivals.Flush()
	}
	return all, err
}

// run simulates one repeat of one case.
func (w *sweep) run(ctx context.Context, c engine.Case, repeat int) (*engine.Record, error) {
	o := w.shared
	o.Repeat = repeat
	if repeat == 0 && w.arrivals != nil {
		o.Arrival = w.arrivals.add
	}
	if w.Progress != nil {
		o.Progress = func(elapsed time.Duration) {
			more := 1e6 * float64(c.Devices) * float64(elapsed) / float64(o.Duration)
			w.Progress(float64(w.done.Add(int64(more))) / 1e6 / w.total)
		}
	}
	record, err := c.Run(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", describe(c.Scenario, c.Policy, c.Devices), err)
	}
	return record, nil
}

func describe(scenario, policy string, devices int) string {
	return fmt.Sprintf("%s, %s, %s", scenario, policy, counted(devices, "device"))
}

// An arrivalWriter writes the times of arrivals as CSV. Its bufio.Writer keeps the first error for Flush.
type arrivalWriter struct {
	*bufio.Writer
	count int
}

func newArrivalWriter(to io.Writer) *arrivalWriter {
	t := &arrivalWriter{Writer: bufio.NewWriter(to)}
	_, _ = t.WriteString("time\n")
	return t
}

func (t *arrivalWriter) add(at time.Duration) {
	t.count++
	_, _ = t.Write(append(strconv.AppendFloat(t.AvailableBuffer(), at.Seconds(), 'f', 6, 64), '\n'))
}
