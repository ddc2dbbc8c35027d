package visit

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/replay"
	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

const (
	// interruptGrace is how long requests under way may go on after the run is told to stop.
	interruptGrace = 2 * time.Second
	// tick is how often a run lists further rounds.
	tick = 100 * time.Millisecond
	// forever is longer than any schedule with its delays. Only a rate that stays at zero puts a visit further off.
	forever = 50 * 365 * 24 * time.Hour
)

// A Run is a plan that has been checked, and is ready to be played once.
type Run struct {
	// Plan has its defaults filled in.
	Plan Plan
	// Name says what is tested, such as "POST http://127.0.0.1:9000/update". It has no query and no password.
	Name string
	// Steps names the steps that send. A plain URL is one step, whose name is empty.
	Steps []string
	// Total is how many visits the whole plan has, in all its shares. If Over ends the plan, Total may be only a bound.
	Total int
	// Length is how long the arrivals take, or zero if that is not known.
	Length time.Duration
	// Notes are sentences that the user should read before the run, such as how a recording was understood.
	Notes []string

	generator *generator
	fleet     *fleet
	shared    *target.Connections
	// scripts has the steps of each kind of visit. Only a replay has more than one.
	scripts [][]scenario.Step
	// kept is how many values a visit keeps, and endpoints is how many connections it needs.
	kept, endpoints int
	// sessions says that some step ties a connection to its device.
	sessions bool
}

// An Ending is what a run has found out besides its results.
type Ending struct {
	// RateEnded says that the rate fell to zero for good, with visits left.
	RateEnded bool
	// ServiceBound and SenderBound are for how long the service, and the sender itself, held the run up.
	ServiceBound, SenderBound time.Duration
}

// Prepare checks a plan, and sends none of its requests. It may ask gRPC servers for their types. The caller must close the run.
func Prepare(ctx context.Context, plan Plan) (_ *Run, err error) {
	r := &Run{Plan: plan, shared: target.SharedConnections()}
	defer context.AfterFunc(ctx, r.Close)()
	if err := r.prepare(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Run) prepare() (err error) {
	p := &r.Plan
	if r.fleet, r.Notes, err = readFleet(p); err != nil {
		return err
	}
	recorded, err := r.readReplay()
	if err != nil {
		return err
	}
	if p.Messages == 0 && p.Over == 0 {
		p.Messages = int(r.fleet.count) // Each device visits once.
	}
	if err := p.complete(); err != nil {
		return err
	}
	g := newGenerator(p, r.fleet)
	r.fleet.settle(int(g.roundSize), p.FirstVisit)
	if err := r.compile(recorded); err != nil {
		return err
	}

	g.scripts = uint64(len(r.scripts))
	for _, step := range r.scripts[0] {
		if step.Target != nil {
			g.size += step.Target.Size
		}
	}
	if recorded != nil && p.Workload.Replay.OwnTiming {
		g.recorded = recorded.Starts()
	}
	r.generator, r.Total, r.Length = g, g.total, max(g.begin(time.Now()), p.Over)
	if (r.ownConnections() || r.sessions) && r.fleet.count < g.end() && !r.keepsConnections() {
		r.Notes = append(r.Notes, "Each device connects anew for each visit, since the limit on open files is too low for all to stay. "+
			"Raise it with ulimit -n.")
	}
	return nil
}

// readReplay returns nil if the workload is no replay. It gives the plan a number of messages, if that follows from the file.
func (r *Run) readReplay() (*replay.Traffic, error) {
	p, file := &r.Plan, r.Plan.Workload.Replay
	if file == nil {
		return nil, nil
	}
	traffic, err := replay.Read(file.Name, file.Data)
	if err != nil {
		return nil, err
	}
	if err := traffic.Stretch(file.Over); err != nil {
		return nil, strict.At("over", err)
	}
	if file.ByDevice {
		traffic.GroupByDevice()
	}
	if p.Messages == 0 && p.Over == 0 && (r.fleet.count == 0 || !file.ByDevice || !traffic.HasSessions()) {
		p.Messages = traffic.Visits()
	}
	return traffic, nil
}

// factsOf returns what templates know of a visit. The round is counted from 0.
func (r *Run) factsOf(number uint64, round int) template.Visit {
	device := r.fleet.deviceOf(number)
	return template.Visit{
		Seed: r.Plan.Seed, Seq: number + r.Plan.FirstVisit, Round: round + 1, Device: r.fleet.name(device), Row: r.fleet.table.row(device),
	}
}

// ownConnections reports whether devices have their own connections in HTTP and gRPC.
func (r *Run) ownConnections() bool { return r.Plan.Workload.OwnConnections || r.fleet.hasLinks() }

// keepsConnections reports whether there are files enough for all devices to stay connected between their visits.
func (r *Run) keepsConnections() bool {
	return r.fleet.count/uint64(max(r.Plan.Share.Of, 1))*uint64(r.endpoints) <= uint64(connectionLimit())
}

// Close closes the run's connections.
func (r *Run) Close() { r.shared.Close() }

// Describe returns the plan in sentences.
func (r *Run) Describe() string {
	plan := "Messages leave "
	if len(r.scripts[0]) > 1 {
		plan = "Visits begin "
	}
	switch {
	case r.generator.recorded != nil:
		plan += "at their recorded times"
	case r.Plan.FlatOut && len(r.scripts[0]) > 1:
		plan += "as fast as others end, " + humanize.Comma(int64(r.Plan.Connections)) + " at a time"
	case r.Plan.FlatOut:
		plan += "as fast as they are answered, over " + count(r.Plan.Connections, "connection")
	default:
		plan += r.Plan.Strategy.Describe()
	}
	if r.Plan.Rounds > 1 {
		plan += ", in " + count(r.Plan.Rounds, "round")
	}
	sentences := []string{plan + "."}
	switch {
	case !r.ownConnections() && !r.sessions:
	case r.fleet.count < r.generator.end():
		sentences = append(sentences, "Each of "+count(int(r.fleet.count), "device")+" has its own connection.")
	default:
		sentences = append(sentences, "Each comes from a new device, which opens its own connection.")
	}
	if r.fleet.profiles != nil {
		sentences = append(sentences, r.fleet.profiles.Describe()...)
	}
	return strings.Join(sentences, " ")
}

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// Play waits for start, and returns when the last visit has ended, or soon after ctx has. It calls record with each result,
// from many goroutines at once. A result is valid only during that call.
func (r *Run) Play(ctx context.Context, start time.Time, record func(*Result)) (ending Ending, _ error) {
	select {
	case <-time.After(time.Until(start)):
	case <-ctx.Done():
		return ending, nil
	}
	s := &sender{Run: r, record: record, stopped: ctx}
	var dispatchErr error
	err := s.serve(func() {
		if r.isClosedLoop() {
			r.runClosedLoop(ctx, start, s)
		} else {
			ending.RateEnded, dispatchErr = r.dispatch(ctx, start, s)
		}
	})
	ending.ServiceBound, ending.SenderBound = s.bottleneck.service, s.bottleneck.sender
	return ending, errors.Join(err, dispatchErr)
}
