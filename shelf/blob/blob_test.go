package blob_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/blob/blobtest"
)

// checkSharedStore checks a storage whose objects are the files in parent/inside.
func checkSharedStore(t *testing.T, s blob.StoreCloser, parent string) {
	defer s.Close()
	const name = "task/1/ads/a%2Fb+c.json"
	for _, text := range []string{"first", "second"} {
		if err := blob.Write(t.Context(), s, name, []byte(text)); err != nil {
			t.Fatal(err)
		}
		got, err := blob.Read(t.Context(), s, name, 6)
		onDisk, _ := os.ReadFile(filepath.Join(parent, "inside", name))
		if err != nil || string(got) != text || string(onDisk) != text {
			t.Errorf("put %q, and got %q, with %q on disk: %v", text, got, onDisk, err)
		}
	}
	outside := filepath.Join(parent, "outside")
	if err := os.WriteFile(outside, []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	if blob.Write(t.Context(), s, "../outside", []byte("y")) == nil || s.Delete(t.Context(), "../outside") == nil {
		t.Error("a name that leads outside was written or deleted")
	}
	for _, unusable := range []string{name, "missing", "../outside", outside, ""} {
		if _, err := blob.Read(t.Context(), s, unusable, 5); !errors.Is(err, blob.ErrNoObject) {
			t.Errorf("%q: %v", unusable, err)
		}
	}
}

func TestFolder(t *testing.T) {
	parent := t.TempDir()
	s, err := blob.Open(t.Context(), filepath.Join(parent, "inside"))
	if err != nil {
		t.Fatal(err)
	}
	if os.Symlink(filepath.Join("..", "outside"), filepath.Join(parent, "inside", "link")) == nil { // Windows may not allow it
		_ = os.WriteFile(filepath.Join(parent, "outside"), []byte("x"), 0o600)
		if got, err := blob.Read(t.Context(), s, "link", 5); !errors.Is(err, blob.ErrNoObject) {
			t.Errorf("a link that leads outside gave %q, %v", got, err)
		}
	}
	checkSharedStore(t, s, parent)
}

func TestEveryStoreKeepsTheContract(t *testing.T) {
	blobtest.Run(t, new(blob.Memory))

	dir := t.TempDir()
	folder := expect.Must(blob.OpenFolder(dir))
	defer folder.Close()
	blobtest.Run(t, folder)
	if left := expect.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("the folder still has %v", left)
	}
}
