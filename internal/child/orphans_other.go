//go:build !linux

package child

// killWithParent does nothing here: only Linux can be told to end a group with this process.
func killWithParent(int) (release func()) { return func() {} }
