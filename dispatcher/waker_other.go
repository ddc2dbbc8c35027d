//go:build !linux

package dispatcher

// newKernelTimer returns nil. A waker is needed only on Linux, because the pollers of other systems
// take time-outs finer than a millisecond.
func newKernelTimer() kernelTimer { return nil }
