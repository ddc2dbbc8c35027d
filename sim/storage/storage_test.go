package storage_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/sim/storage"
)

// keepsTheContract checks a storage whose objects are the files in parent/inside.
func keepsTheContract(t *testing.T, s storage.Storage, parent string) {
	defer s.Close()
	const name = "task/1/ads/a%2Fb+c.json"
	for _, text := range []string{"first", "second"} {
		if err := s.Put(t.Context(), name, []byte(text)); err != nil {
			t.Fatal(err)
		}
		got, err := s.Get(t.Context(), name, 6)
		onDisk, _ := os.ReadFile(filepath.Join(parent, "inside", name))
		if err != nil || string(got) != text || string(onDisk) != text {
			t.Errorf("put %q, and got %q, with %q on disk: %v", text, got, onDisk, err)
		}
	}
	outside := filepath.Join(parent, "outside")
	if err := os.WriteFile(outside, []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, unusable := range []string{name, "missing", "../outside", outside, ""} {
		if _, err := s.Get(t.Context(), unusable, 5); !errors.Is(err, storage.ErrNoObject) {
			t.Errorf("%q: %v", unusable, err)
		}
	}
}

func TestFolder(t *testing.T) {
	parent := t.TempDir()
	s, err := storage.Open(t.Context(), filepath.Join(parent, "inside"))
	if err != nil {
		t.Fatal(err)
	}
	if os.Symlink(filepath.Join("..", "outside"), filepath.Join(parent, "inside", "link")) == nil { // Windows may not allow it
		_ = os.WriteFile(filepath.Join(parent, "outside"), []byte("x"), 0o600)
		if got, err := s.Get(t.Context(), "link", 5); !errors.Is(err, storage.ErrNoObject) {
			t.Errorf("a link that leads outside gave %q, %v", got, err)
		}
	}
	keepsTheContract(t, s, parent)
}
