// Package parallel runs the turns of a loop at the same time.
package parallel

import (
	"cmp"
	"sync"
	"sync/atomic"
)

// For calls do for each i from 0 to n-1, with at most limit calls under way, and begins no more after a failure.
// It returns the error of the lowest i, as a plain loop would.
func For(n, limit int, do func(i int) error) error {
	var (
		next    atomic.Int64
		failed  atomic.Bool
		workers sync.WaitGroup
	)
	errs := make([]error, n)
	for range min(n, limit) {
		workers.Go(func() {
			for !failed.Load() {
				i := int(next.Add(1) - 1)
				if i >= n {
					return
				}
				errs[i] = do(i)
				if errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
