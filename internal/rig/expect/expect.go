// Package expect has the test helpers that every layer shares. Unlike package rig, it imports none of the layers.
package expect

import (
	"fmt"
	"testing"
	"time"
)

// Patience bounds every wait. It is long, because only a test that is failing reaches it.
const Patience = 45 * time.Second

// Must returns the value, and panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually polls check until it returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for gap := time.Millisecond; ; gap = min(2*gap, 20*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(gap)
	}
}

// Until polls done until it returns true. If it never does, the test fails with "still waiting until " and what.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if done() {
			return nil
		}
		return fmt.Errorf("still waiting until %s", what)
	})
}
