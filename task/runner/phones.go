package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task"
)

// PhoneUse is what the computing phones, or the benchmark phones, of one fleet entry did.
type PhoneUse struct {
	Grade     string `json:"grade"`
	Benchmark bool   `json:"benchmark"`
	Phones    int    `json:"phones"` // that were started, with replacements
	Simulated bool   `json:"simulated"`
	Played    int    `json:"played"` // devices
	// Times are the means that were measured, as a task file takes them.
	Times      task.Times        `json:"times"`
	Losses     []string          `json:"losses,omitempty"`
	Recordings []meter.Recording `json:"recordings,omitempty"`
}

// A phoneTeam is the executor that plays devices on phones.
type phoneTeam struct {
	call   phones.Call
	gather func() (*phones.Team, error) // waits until the phones are ready
	abort  context.CancelFunc           // ends that wait
	played atomic.Int64                 // without a trial's
}

// PhonesFrom returns the source of a cluster's phones. It calls cluster only for a task that uses one.
func PhonesFrom(cluster func() (*phones.Cluster, error)) PhoneSource {
	return func(ctx context.Context, r *Runner, grade string, n int, measured bool) (fleet.Executor, error) {
		work := phones.Work{Operators: r.task.Operators, Dir: r.task.Dir, Stderr: r.options.Stderr, Log: r.log}
		if err := work.Check(); err != nil {
			return nil, r.task.Locate(err)
		}
		c, err := cluster()
		if err == nil && len(r.teams) == 0 && r.options.Granted == nil { // otherwise a pool has seen to it
			err = checkEnoughPhones(r.task, c)
		}
		if err != nil {
			return nil, err
		}
		if len(r.teams) == 0 {
			r.Defer(func() { r.dismissPhones(ctx) })
		}
		gathering, abort := context.WithCancel(ctx)
		p := &phoneTeam{call: phones.Call{Task: r.task.ID, Grade: grade, Phones: n, Measured: measured}, abort: abort}
		p.gather = sync.OnceValues(func() (*phones.Team, error) { return c.Gather(gathering, p.call, work) })
		if r.teams = append(r.teams, p); measured {
			return p, nil // awaitPhones takes those of all grades through their first stages together
		}
		_, err = p.gather()
		return p, err
	}
}

// enoughPhones refuses a task that names more phones than there are.
func checkEnoughPhones(t *task.Task, c *phones.Cluster) error {
	have, need := c.Capacity(), map[string]int{}
	for i, e := range t.Fleet {
		if need[e.Grade] += e.Phones + e.BenchmarkPhones; need[e.Grade] > have[e.Grade] {
			advice := c.Explain()
			if len(have) > 0 && have[e.Grade] == 0 {
				advice = append(advice, "The phones' grades are spelt "+strings.Join(slices.Sorted(maps.Keys(have)), ", ")+".")
			}
			advice = append(advice, "`deviceflow phones list` shows the phones. `deviceflow alloc` needs none if the grade has its times.")
			return t.Locate(strict.Errorf(task.EntryKey(i), "too few phones of grade %s: the task needs %d, and can use %d.\n%s",
				e.Grade, need[e.Grade], have[e.Grade], strings.Join(advice, "\n")))
		}
	}
	return nil
}

// awaitPhones returns once all phones are ready for the first round.
func (r *Runner) awaitPhones() error {
	failures := make([]error, len(r.teams))
	r.eachTeam(func(i int, p *phoneTeam) { _, failures[i] = p.gather() })
	return cmp.Or(failures...)
}

func (r *Runner) eachTeam(do func(int, *phoneTeam)) {
	var all sync.WaitGroup
	for i, p := range r.teams {
		all.Go(func() { do(i, p) })
	}
	all.Wait()
}

// dismissPhones gives all phones back, and adds what they did to the result. Only a run that has
// succeeded waits for the last stages of its benchmark phones.
func (r *Runner) dismissPhones(ctx context.Context) {
	ctx, hurry := context.WithCancel(ctx)
	defer hurry()
	if r.result.Error != "" || len(r.result.Rounds) == 0 {
		hurry()
	}
	r.eachTeam(func(_ int, p *phoneTeam) { p.close(ctx) })
	r.result.Phones, r.teams = r.phoneUses(), nil
}

// phoneUses returns what phones have done so far, also in earlier runs. It must not be called while devices play.
func (r *Runner) phoneUses() []PhoneUse {
	uses := make([]PhoneUse, len(r.teams))
	r.eachTeam(func(i int, p *phoneTeam) { uses[i] = p.use() })
	return slices.Concat(r.result.Phones, slices.DeleteFunc(uses, func(use PhoneUse) bool {
		return use.Played+len(use.Losses)+len(use.Recordings) == 0
	}))
}

// Play implements [fleet.Executor].
func (p *phoneTeam) Play(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
	team, err := p.gather()
	if err != nil {
		return err
	}
	return team.Play(ctx, phones.Round{Devices: job.Devices, Prepare: job.Prepare, Report: func(device int, turn *operator.Turn, err error) {
		if job.Round > 0 {
			p.played.Add(1)
		}
		if err != nil {
			turn = nil
		}
		report(fleet.Result{Device: device, Turn: turn, Err: err})
	}})
}

// close is safe to repeat.
func (p *phoneTeam) close(ctx context.Context) {
	p.abort()
	if team, err := p.gather(); err == nil {
		team.Close(ctx)
	}
}

func (p *phoneTeam) use() PhoneUse {
	team, err := p.gather()
	if err != nil {
		return PhoneUse{}
	}
	o := team.Outcome()
	mean := func(sum time.Duration, n int) units.Duration {
		return units.Duration((sum / time.Duration(max(n, 1))).Round(time.Microsecond))
	}
	return PhoneUse{
		Grade: p.call.Grade, Benchmark: p.call.Measured, Phones: o.Started, Simulated: o.Simulated, Played: int(p.played.Load()),
		Times: task.Times{Phone: mean(o.Playing, o.Played), Startup: mean(o.Starting, o.Started)}, Losses: o.Losses, Recordings: o.Recordings,
	}
}
