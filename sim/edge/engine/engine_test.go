package engine_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// The properties meet the same cases on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

type model func(kind engine.Kind, id int32)

func (m model) Handle(kind engine.Kind, id int32) { m(kind, id) }
func (model) EndWarmUp()                          {}

func newEngine(duration time.Duration) *engine.Engine {
	return engine.New(engine.Options{Duration: duration, Sample: duration / 7})
}

func TestEventsComeInOrderOfTimeAndThenOfScheduling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const end = time.Hour
		waits := rapid.OneOf(rapid.Int64Range(0, 3), rapid.Int64Range(0, int64(end)))
		e := newEngine(end)
		var due []time.Duration // by id
		var want, got []int32
		schedule := func(most int) {
			for _, wait := range rapid.SliceOfN(waits, 0, most).Draw(t, "waits") {
				id := int32(len(due))
				due = append(due, e.Now+time.Duration(wait))
				if due[id] < end {
					want = append(want, id)
				}
				e.After(time.Duration(wait), 0, id)
			}
		}
		schedule(50)
		err := e.Run(t.Context(), model(func(_ engine.Kind, id int32) {
			got = append(got, id)
			if e.Now != due[id] {
				t.Fatalf("event %d came at %v, not %v", id, e.Now, due[id])
			}
			if len(due) < 200 {
				schedule(3)
			}
		}), nil)
		slices.SortStableFunc(want, func(a, b int32) int { return cmp.Compare(due[a], due[b]) })
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v (error: %v), want %v", got, err, want)
		}
	})
}

func TestARunThatHoldsTheClockStillCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	e := newEngine(time.Second)
	e.At(1, 0, 0)
	err := e.Run(ctx, model(func(engine.Kind, int32) { cancel(); e.After(0, 0, 0) }), nil)
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestSharingAmongLanesAndJobs(t *testing.T) {
	type job struct {
		lane         int
		length, ends float64
	}
	for name, c := range map[string]struct {
		cores int
		jobs  []job
	}{
		"jobs share a lane":             {1, []job{{0, 1, 2}, {0, 3, 4}}},
		"lanes share first":             {1, []job{{0, 1, 2}, {1, 1, 3}, {1, 1, 3}}},
		"no job outruns a core":         {4, []job{{0, 1, 1}, {1, 2, 2}}},
		"a lane passes on its surplus":  {4, []job{{0, 2, 2}, {1, 1, 2}, {1, 1, 2}, {1, 1, 2}, {1, 1, 2}, {1, 1, 2}, {1, 1, 2}}},
		"a job of no length takes none": {1, []job{{0, 0, 0}, {0, 1, 1}}},
	} {
		e, group := newEngine(10*time.Second), &engine.Group{}
		machine := engine.Machine{CPU: engine.CPU{Cores: c.cores, MIPS: 1}, Price: engine.Price{PerMI: 1}}
		design, err := machine.Compile(engine.EdgePower)
		if err != nil {
			t.Fatal(err)
		}
		p := e.NewProcessor(group.Add(design), machine.CPU, 2, 0, 0)
		work, left := 0.0, len(c.jobs)
		for id, j := range c.jobs {
			p.Start(j.lane, int32(id), j.length, 1)
			work += j.length
		}
		err = e.Run(t.Context(), model(func(engine.Kind, int32) {
			for _, id := range p.Wake(nil) {
				left--
				if e.Now.Seconds() != c.jobs[id].ends {
					t.Errorf("%s: job %d ended at %v, want %g s", name, id, e.Now, c.jobs[id].ends)
				}
			}
		}), []*engine.Group{group})
		if paid := group.Usage().Cost; err != nil || left != 0 || math.Abs(paid-work) > 1e-6 {
			t.Errorf("%s: %d jobs left, %g of %g MI metered (error: %v)", name, left, paid, work, err)
		}
	}
}

func TestPower(t *testing.T) {
	table := engine.Power{Table: []float64{63.7, 78, 87, 96.5, 106, 116, 135, 158, 188, 221, 252}}
	for _, c := range []struct {
		power    engine.Power
		u, watts float64
	}{
		{table, 0, 63.7}, {table, 0.14, 78}, {table, 0.16, 87}, {table, 0.98, 252}, {table, 1, 252},
		{engine.Power{F: "100.7 + 103.6*u - 8.7*u^2"}, 0.5, 150.325},
		{engine.Power{Idle: 10, Busy: 20}, 0.25, 12.5},
		{engine.Power{}, 1, engine.CloudPower.Busy},
	} {
		design, err := engine.Machine{CPU: engine.CPU{MIPS: 1}, Power: c.power}.Compile(engine.CloudPower)
		if err != nil {
			t.Fatal(err)
		}
		if got := new(engine.Group).Add(design).Watts(c.u); math.Abs(got-c.watts) > 1e-9 {
			t.Errorf("%+v at %g gives %g W, want %g", c.power, c.u, got, c.watts)
		}
	}
}

func TestBandwidthsTellBitsFromBytes(t *testing.T) {
	for text, want := range map[string]engine.Bandwidth{
		"200Mbit/s": 25e6, "200 Mbps": 25e6, "200mbps": 25e6, "25MB/s": 25e6, "1.5 kB/s": 1500, "1e3bit/s": 125,
		"25Mb/s": 0, "25mb/s": 0, "200": 0, "0Mbps": 0, "1,5Mbps": 0, "-1Mbps": 0,
	} {
		var got engine.Bandwidth
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %g (error: %v), want %g", text, got, err, want)
		}
	}
}
