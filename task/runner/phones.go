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

// LocalPhones is PhonesFrom for a cluster that no server watches. On first use it finds the cluster's phones,
// and then watches them until the caller calls stop.
func LocalPhones(ctx context.Context, openCluster func() (*phones.Cluster, error)) (source PhoneSource, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	openAndWatch := sync.OnceValues(func() (*phones.Cluster, error) {
		cluster, err := openCluster()
		if err != nil {
			return nil, err
		}
		_ = cluster.Find(ctx) // If the phones are too few, the task's error names the adb server that did not answer.
		watching.Go(func() { cluster.Watch(ctx, func(map[string]int) {}) })
		return cluster, nil
	})
	return PhonesFrom(openAndWatch), func() {
		cancel()
		watching.Wait()
	}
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
		if len(r.phonePools) == 0 { // These are the run's first phones.
			if r.options.Granted == nil { // A server grants only phones that exist.
				if err := checkEnoughPhones(r.task, cluster); err != nil {
					return nil, err
				}
			}
			r.Defer(func() { r.releasePhones(ctx) })
		}

		pool := newPhonePool(ctx, cluster, phones.Request{Task: r.task.ID, Grade: grade, Phones: n, Measured: measured}, work)
		r.phonePools = append(r.phonePools, pool)
		if measured {
			return pool, nil // awaitPhones takes the benchmark phones of all grades through their first stages together.
		}
		_, err = pool.ready()
		return pool, err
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
	errs := make([]error, len(r.phonePools))
	r.eachPhonePool(func(i int, pool *phonePool) { _, errs[i] = pool.ready() })
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// eachPhonePool calls do for all pools at once, and waits for those calls.
func (r *Runner) eachPhonePool(do func(index int, pool *phonePool)) {
	var calls sync.WaitGroup
	for i, pool := range r.phonePools {
		calls.Go(func() { do(i, pool) })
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
	r.eachPhonePool(func(_ int, pool *phonePool) { pool.close(ctx) })
	r.result.Phones = r.phoneUses()
	r.phonePools = nil
}

// phoneUses returns what phones have done so far, also in earlier runs. It must not be called while devices play.
func (r *Runner) phoneUses() []PhoneUse {
	uses := make([]PhoneUse, len(r.phonePools))
	r.eachPhonePool(func(i int, pool *phonePool) { uses[i] = pool.usage() })
	idle := func(use PhoneUse) bool { return use.Played == 0 && len(use.Losses) == 0 && len(use.Recordings) == 0 }
	return slices.Concat(r.result.Phones, slices.DeleteFunc(uses, idle))
}

// A phonePool is the executor that plays devices on phones.
type phonePool struct {
	call phones.Request
	// ready waits until the phones are ready. The first call starts them, and all calls return the same pool.
	ready func() (*phones.Pool, error)
	// cancelGather ends that wait.
	cancelGather context.CancelFunc
	// played counts the devices of real rounds, and not those of a trial.
	played atomic.Int64
}

func newPhonePool(ctx context.Context, cluster *phones.Cluster, call phones.Request, work phones.Work) *phonePool {
	ctx, cancel := context.WithCancel(ctx)
	gather := sync.OnceValues(func() (*phones.Pool, error) { return cluster.StartPool(ctx, call, work) })
	return &phonePool{call: call, ready: gather, cancelGather: cancel}
}

// Play implements [fleet.Executor].
func (p *phonePool) Play(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
	pool, err := p.ready()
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
	return pool.Play(ctx, phones.Round{Devices: job.Devices, Prepare: job.Prepare, Report: reportDevice})
}

// close gives the phones back. It is safe to repeat.
func (p *phonePool) close(ctx context.Context) {
	p.cancelGather()
	if pool, err := p.ready(); err == nil {
		pool.Close(ctx)
	}
}

// usage returns what the phones have done so far.
func (p *phonePool) usage() PhoneUse {
	pool, err := p.ready()
	if err != nil {
		return PhoneUse{}
	}
	outcome := pool.Stats()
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
