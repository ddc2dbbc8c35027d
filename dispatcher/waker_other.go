//go:build !linux

package dispatcher

// Other systems' pollers take time-outs finer than a millisecond.
func newKernelTimer() kernelTimer { return nil }
