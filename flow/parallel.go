package flow

import (
	"cmp"
	"sync"
	"sync/atomic"
)

// storeCalls is how many flows deal with the store at once, so that their round trips overlap.
const storeCalls = 32

// inParallel calls do for 0 to n-1, several at once, and begins no more after a failure. It returns the
// error that a plain loop would.
func inParallel(n, atOnce int, do func(i int) error) error {
	var (
		next    atomic.Int64
		failed  atomic.Bool
		workers sync.WaitGroup
	)
	errs := make([]error, n)
	for range min(n, atOnce) {
		workers.Go(func() {
			for !failed.Load() {
				i := int(next.Add(1) - 1)
				if i >= n {
					return
				}
				if errs[i] = do(i); errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
