package workers_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/internal/workers"
)

// A bubble fails its test if a goroutine outlasts it, so each test also shows that Close ends all workers.

func TestNoTaskWaitsForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool workers.Pool
		defer pool.Close()
		for range 3 { // The later rounds find idle workers, though too few.
			began := time.Now()
			var running sync.WaitGroup
			for range 1500 {
				running.Add(1)
				pool.Go(workers.Func(func() {
					time.Sleep(time.Second)
					running.Done()
				}))
			}
			running.Wait()
			if took := time.Since(began); took != time.Second {
				t.Fatalf("tasks of a second each took %v together", took)
			}
		}
	})
}

func TestEachTaskRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool workers.Pool
		defer pool.Close()
		runs := make([]atomic.Int32, 10_000)
		// Each task queues two more, so the queue grows and is taken from at once.
		var queue func(i int)
		queue = func(i int) {
			if i >= len(runs) {
				return
			}
			pool.Go(workers.Func(func() {
				runs[i].Add(1)
				queue(2*i + 1)
				queue(2*i + 2)
			}))
		}
		queue(0)
		synctest.Wait()
		for i := range runs {
			if n := runs[i].Load(); n != 1 {
				t.Fatalf("task %d ran %d times", i, n)
			}
		}
	})
}

func TestATaskAfterCloseStillRuns(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		var pool workers.Pool
		pool.Close()
		ran := make(chan struct{})
		pool.Go(workers.Func(func() { close(ran) }))
		<-ran
	})
}
