// Package blobtest checks that a store keeps the contract of package blob.
package blobtest

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"github.com/simdc/deviceflow/shelf/blob"
)

// Run checks a store, and leaves it as it was.
func Run(t *testing.T, s blob.Store) {
	t.Helper()
	const name = "0123.contract"
	large := make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(large)

	wantNone := func(when string) {
		t.Helper()
		if _, _, err := s.Open(t.Context(), name); !errors.Is(err, blob.ErrNoObject) {
			t.Fatalf("%s: Open gave %v, want %v", when, err, blob.ErrNoObject)
		}
	}
	wantNone("before the first Put")

	cut := errors.New("the sender left")
	broken := io.MultiReader(bytes.NewReader(large), iotest.ErrReader(cut))
	if _, err := s.Put(t.Context(), name, broken, blob.UnknownSize); !errors.Is(err, cut) {
		t.Fatalf("a Put that was cut short gave %v", err)
	}
	wantNone("after a Put that was cut short")

	// Each object replaces the one before, and the second is shorter than the first.
	for _, c := range []struct {
		data []byte
		size int64
	}{{large, blob.UnknownSize}, {large[:600<<10], 600 << 10}, {nil, 0}, {large[:2], 2}} {
		size, err := s.Put(t.Context(), name, iotest.HalfReader(bytes.NewReader(c.data)), c.size)
		if err != nil || size != int64(len(c.data)) {
			t.Fatalf("Put of %d bytes gave %d, %v", len(c.data), size, err)
		}
		if got, err := blob.Read(t.Context(), s, name, size); err != nil || !bytes.Equal(got, c.data) {
			t.Fatalf("put %d bytes, and read %d others: %v", size, len(got), err)
		}
	}
	if _, err := blob.Read(t.Context(), s, name, 1); !errors.Is(err, blob.ErrNoObject) {
		t.Fatalf("reading past the limit gave %v", err)
	}

	for range 2 {
		if err := s.Delete(t.Context(), name); err != nil {
			t.Fatal(err)
		}
		wantNone("after Delete")
	}
}
