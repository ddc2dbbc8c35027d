package runner

import (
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

// A PhoneSource starts a run's operators on a number of phones of one grade, which then play as one executor.
// Phones that are measured play one device each in a round. The source gives the phones back through [Runner.Defer].
type PhoneSource func(ctx context.Context, r *Runner, grade string, phones int, measured bool) (fleet.Executor, error)

// PhoneUse is what the computing phones, or the benchmark phones, of one fleet entry did.
type PhoneUse struct {
	Grade     string `json:"grade"`
	Benchmark bool   `json:"benchmark"`
	// Phones counts the phones that were started, including replacements for lost ones.
	Phones    int  `json:"phones"`
	Simulated bool `json:"simulated"`
	// Played counts the devices that the phones played.
	Played int `json:"played"`
	// Times are the means that were measured, as a task file takes them.
	Times      task.Times        `json:"times"`
	Losses     []string          `json:"losses,omitempty"`
	Recordings []meter.Recording `json:"recordings,omitempty"`
}

// PhonesFrom returns the source of a cluster's phones. It calls openCluster only for a task that uses a phone.
func PhonesFrom(openCluster func() (*phones.Cluster, error)) PhoneSource {
	return func(ctx context.Context, r *Runner, grade string, n int, measured bool) (fleet.Executor, error) {
		work := phones.Work{Operators: r.task.Operators, Dir: r.task.Dir, Stderr: r.options.Stderr, Log: r.log}
		if err := work.Check(); err != nil {
			return nil, r.task.Locate(err)
		}
		cluster, err := openCluster()
		if err != nil {
			return nil, err
		}
		if len(r.phoneTeams) == 0 { // These are the run's first phones.
			if r.options.Granted == nil { // A pool grants only phones that exist.
				if err := checkEnoughPhones(r.task, cluster); err != nil {
					return nil, err
				}
			}
			r.Defer(func() { r.releasePhones(ctx) })
		}

		team := newPhoneTeam(ctx, cluster, phones.Call{Task: r.task.ID, Grade: grade, Phones: n, Measured: measured}, work)
		r.phoneTeams = append(r.phoneTeams, team)
		if measured {
			return team, nil // awaitPhones takes the benchmark phones of all grades through their first stages together.
		}
		_, err = team.gather()
		return team, err
	}
}

// checkEnoughPhones refuses a task that names more phones than the cluster has.
func checkEnoughPhones(t *task.Task, cluster *phones.Cluster) error {
	have := cluster.Capacity()
	need := map[string]int{}
	for i, e := range t.Fleet {
		need[e.Grade] += e.Phones + e.BenchmarkPhones
		if need[e.Grade] <= have[e.Grade] {
			continue
		}
		advice := cluster.Explain()
		if len(have) > 0 && have[e.Grade] == 0 {
			advice = append(advice, "The phones' grades are spelt "+strings.Join(slices.Sorted(maps.Keys(have)), ", ")+".")
		}
		advice = append(advice, "`deviceflow phones list` shows the phones. `deviceflow alloc` needs none if the grade has its times.")
		return t.Locate(strict.Errorf(task.EntryKey(i), "too few phones of grade %s: the task needs %d, and can use %d.\n%s",
			e.Grade, need[e.Grade], have[e.Grade], strings.Join(advice, "\n")))
	}
	return nil
}

// awaitPhones returns once all phones are ready for the first round.
func (r *Runner) awaitPhones() error {
	errs := make([]error, len(r.phoneTeams))
	r.eachPhoneTeam(func(i int, team *phoneTeam) { _, errs[i] = team.gather() })
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// eachPhoneTeam calls do for all teams at once, and waits for those calls.
func (r *Runner) eachPhoneTeam(do func(index int, team *phoneTeam)) {
	var calls sync.WaitGroup
	for i, team := range r.phoneTeams {
		calls.Go(func() { do(i, team) })
	}
	calls.Wait()
}

// releasePhones gives all phones back, and adds what they did to the result. Only a run that has
// succeeded waits for the last stages of its benchmark phones.
func (r *Runner) releasePhones(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.result.Error != "" || len(r.result.Rounds) == 0 {
		cancel()
	}
	r.eachPhoneTeam(func(_ int, team *phoneTeam) { team.close(ctx) })
	r.result.Phones = r.phoneUses()
	r.phoneTeams = nil
}

// phoneUses returns what phones have done so far, also in earlier runs. It must not be called while devices play.
func (r *Runner) phoneUses() []PhoneUse {
	uses := make([]PhoneUse, len(r.phoneTeams))
	r.eachPhoneTeam(func(i int, team *phoneTeam) { uses[i] = team.use() })
	idle := func(use PhoneUse) bool { return use.Played == 0 && len(use.Losses) == 0 && len(use.Recordings) == 0 }
	return slices.Concat(r.result.Phones, slices.DeleteFunc(uses, idle))
}

// A phoneTeam is the executor that plays devices on phones.
type phoneTeam struct {
	call phones.Call
	// gather waits until the phones are ready. The first call starts them, and all calls return the same team.
	gather func() (*phones.Team, error)
	// cancelGather ends that wait.
	cancelGather context.CancelFunc
	// played counts the devices of real rounds, and not those of a trial.
	played atomic.Int64
}

func newPhoneTeam(ctx context.Context, cluster *phones.Cluster, call phones.Call, work phones.Work) *phoneTeam {
	ctx, cancel := context.WithCancel(ctx)
	gather := sync.OnceValues(func() (*phones.Team, error) { return cluster.Gather(ctx, call, work) })
	return &phoneTeam{call: call, gather: gather, cancelGather: cancel}
}

// Play implements [fleet.Executor].
func (p *phoneTeam) Play(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
	team, err := p.gather()
	if err != nil {
		return err
	}
	reportDevice := func(device int, turn *operator.Turn, err error) {
		if job.Round > 0 {
			p.played.Add(1)
		}
		if err != nil {
			turn = nil
		}
		report(fleet.Result{Device: device, Turn: turn, Err: err})
	}
	return team.Play(ctx, phones.Round{Devices: job.Devices, Prepare: job.Prepare, Report: reportDevice})
}

// close gives the phones back. It is safe to repeat.
func (p *phoneTeam) close(ctx context.Context) {
	p.cancelGather()
	if team, err := p.gather(); err == nil {
		team.Close(ctx)
	}
}

// use returns what the phones have done so far.
func (p *phoneTeam) use() PhoneUse {
	team, err := p.gather()
	if err != nil {
		return PhoneUse{}
	}
	outcome := team.Outcome()
	mean := func(sum time.Duration, n int) units.Duration {
		return units.Duration((sum / time.Duration(max(n, 1))).Round(time.Microsecond))
	}
	return PhoneUse{
		Grade:      p.call.Grade,
		Benchmark:  p.call.Measured,
		Phones:     outcome.Started,
		Simulated:  outcome.Simulated,
		Played:     int(p.played.Load()),
		Times:      task.Times{Phone: mean(outcome.Playing, outcome.Played), Startup: mean(outcome.Starting, outcome.Started)},
		Losses:     outcome.Losses,
		Recordings: outcome.Recordings,
	}
}
