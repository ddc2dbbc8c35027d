//go:build !linux

package child

// Only Linux can be told to end a group with this process.
func tether(int) (cut func()) { return func() {} }
