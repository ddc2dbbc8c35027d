//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task/queue"
)

func init() {
	register(
		scenario{name: "platform/alloc", run: timeAllocation},
		scenario{name: "platform/start", needs: []*tool{deviceflow}, run: func(ctx context.Context, l *lab, _ scenario) error {
			return timeStarts(ctx, l, "in a folder")
		}},
		scenario{name: "platform/start-redis", needs: []*tool{deviceflow, redisServer.tool}, run: timeStartsOnRedis},
		scenario{name: "platform/replicas", needs: []*tool{deviceflow, redisServer.tool}, run: timeSharedQueue},
	)
}

func timeAllocation(_ context.Context, l *lab, _ scenario) error {
	random := rand.New(rand.NewPCG(1, 1))
	upTo := func(most time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(most))) }
	times, rows := make([]float64, sized(l.options, 21, 3)), [][]string{{"Grades", "Milliseconds"}}
	for _, n := range []int{1000, 10_000} {
		grades, alone := make([]alloc.Grade, n), map[alloc.Grade]time.Duration{}
		for i := range grades {
			grades[i] = alloc.Grade{
				Devices: 1e9, Benchmark: random.IntN(6),
				Bundles: 8 + random.IntN(10_000), PerDevice: 1 + random.IntN(8), Phones: random.IntN(1000),
				Times: alloc.Times{Logical: upTo(5 * time.Second), Phone: upTo(time.Second), Startup: upTo(20 * time.Second)},
			}
			plan, err := alloc.Best(grades[i : i+1])
			if err != nil {
				return err
			}
			alone[grades[i]] = plan.Time
		}
		slices.SortFunc(grades, func(a, b alloc.Grade) int { return int(alone[a] - alone[b]) })
		for i := range times {
			began := time.Now()
			if _, err := alloc.Best(grades); err != nil {
				return err
			}
			times[i] = milliseconds(time.Since(began))
		}
		rows = append(rows, []string{whole(n), fmt.Sprintf("%.2f", median(times))})
		if n == 1000 {
			l.report.atMost("Allocating 1,000 grades of a billion devices", "%.2f ms", 10, median(times))
		}
	}
	l.report.heading("Allocation")
	l.report.paragraph("Random grades of a billion devices each, in the worst order: each is slower than all before it. "+
		"Medians of %d calls to `alloc.Best`.", len(times))
	l.report.table(rows)
	return nil
}

// gpuTask plays for an hour, and needs the pool's only GPU.
const gpuTask = `{priority: 10, operators: [{use: payload, with: {compute: 1h}}], bundle: {gpu: 1},
datasets: {ads: {synthetic: {}}}, fleet: [{grade: any, dataset: ads, devices: 1}]}`

const probeTask = `{operators: [{use: logistic-regression}], datasets: {ads: {synthetic: {}}}, ` +
	`fleet: [{grade: any, dataset: ads, devices: 1000, bundles: 2}]}`

// startWithGPU starts a server whose pool has one GPU.
func (l *lab) startWithGPU(ctx context.Context) (*proxy, error) {
	unused, err := freeAddress()
	if err != nil {
		return nil, err
	}
	p, err := l.startProxy(ctx, unused)
	if err != nil {
		return nil, err
	}
	if err := p.api.Call(ctx, http.MethodPut, "/v1/resources", strings.NewReader("{cpu: 8, memory: 8GB, gpu: 1}"), nil); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *proxy) queueGPUTask(ctx context.Context, number int) error {
	return p.api.Call(ctx, http.MethodPost, fmt.Sprint("/v1/tasks?id=gpu", number), strings.NewReader(gpuTask), nil)
}

// timeSharedQueue has two replicas take submissions in turn, so that each must first learn of the other's.
func timeSharedQueue(ctx context.Context, l *lab, _ scenario) error {
	l, err := l.withRedis(ctx)
	if err != nil {
		return err
	}
	defer l.redis.close()
	var replicas [2]*proxy
	for i := range replicas {
		if replicas[i], err = l.startWithGPU(ctx); err != nil {
			return err
		}
		defer replicas[i].close()
	}
	times := make([]float64, sized(l.options, 10_000, 50))
	tenth, last := len(times)/10, len(times)/50
	for i := range times {
		to, began := replicas[0], time.Now()
		if i < tenth || i >= len(times)-last { // in between, one alone fills the queue sooner
			to = replicas[i%2]
		}
		if err := to.queueGPUTask(ctx, i); err != nil {
			return err
		}
		times[i] = milliseconds(time.Since(began))
	}
	l.report.heading("Submitting tasks to two replicas in turn")
	l.report.paragraph("Medians of %d submissions, on one Redis.", last)
	l.report.table([][]string{
		{"Tasks queued", "Milliseconds"},
		{whole(tenth), fmt.Sprintf("%.1f", median(times[tenth-last:tenth]))},
		{whole(len(times)), fmt.Sprintf("%.1f", median(times[len(times)-last:]))},
	})
	return nil
}

func timeStartsOnRedis(ctx context.Context, l *lab, _ scenario) error {
	l, err := l.withRedis(ctx)
	if err != nil {
		return err
	}
	defer l.redis.close()
	return timeStarts(ctx, l, "in Redis")
}

func timeStarts(ctx context.Context, l *lab, where string) error {
	p, err := l.startWithGPU(ctx)
	if err != nil {
		return err
	}
	defer p.close()
	repeats, submitted := sized(l.options, 21, 3), 0
	rows := [][]string{{"Tasks queued", "Running, ms", "Devices playing, ms", "Slowest, ms"}}
	for _, queued := range []int{0, sized(l.options, 10_000, 50)} {
		for ; submitted <= queued; submitted++ {
			if err := p.queueGPUTask(ctx, submitted); err != nil {
				return err
			}
		}
		running, playing := make([]float64, repeats), make([]float64, repeats)
		for i := range repeats {
			if running[i], playing[i], err = p.timeStart(ctx, fmt.Sprint("probe", queued, "-", i)); err != nil {
				return err
			}
		}
		rows = append(rows, []string{
			whole(queued),
			fmt.Sprintf("%.1f", median(running)), fmt.Sprintf("%.1f", median(playing)), fmt.Sprintf("%.1f", slices.Max(playing)),
		})
		l.report.atMost(fmt.Sprintf("A task's start, with %s queued %s", whole(queued), where), "%.1f ms", 50, median(playing))
	}
	l.report.heading("Starting a task, with the queue %s", where)
	l.report.paragraph("From before the submission of 1,000 devices until the API says that the task is running, "+
		"and until its data, proxy and "+
		"aggregator are ready and its devices play. The queued tasks have a higher priority, and wait for a GPU. Medians of %d.", repeats)
	l.report.table(rows)
	return nil
}

// timeStart submits a task, and returns once it has succeeded.
func (p *proxy) timeStart(ctx context.Context, id string) (running, playing float64, err error) {
	var t queue.Task
	began := time.Now()
	if err := p.api.Call(ctx, http.MethodPost, "/v1/tasks?id="+id, strings.NewReader(probeTask), &t); err != nil {
		return 0, 0, err
	}
	if t.State == queue.Queued {
		return 0, 0, fmt.Errorf("task %s did not start: %s", id, t.Waiting)
	}
	running = milliseconds(time.Since(began))
	for err == nil && t.State != queue.Succeeded {
		err = p.api.Call(ctx, http.MethodGet, "/v1/tasks/"+id, nil, &t)
		if playing == 0 && (t.Progress != nil || t.Result != nil) {
			playing = milliseconds(time.Since(began))
		}
		if t.Error != "" {
			err = fmt.Errorf("task %s: %s", id, t.Error)
		}
		time.Sleep(time.Millisecond)
	}
	return running, playing, err
}
