package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

func copyOf(t *testing.T, sample string) string {
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, os.DirFS(sample)))
	return dir
}

// testdata/format2 is what fillSample left in format 2 when it was killed. It must open for ever, so never make it again.
func TestFormat2StillOpens(t *testing.T) {
	r := openRig(t, small(vfs.Default, copyOf(t, "testdata/format2")))
	defer r.Close()
	f := r.flow("f")
	wantIntact(t, f, sampleMessages)
	state, _, stateErr := f.State(t.Context())
	records, _, recordsErr := r.Records(t.Context(), "set", 0)
	model, modelErr := blob.Read(t.Context(), r.Blobs(), "model", 5000)
	expect.Must(0, errors.Join(stateErr, recordsErr, modelErr, r.Damage()))
	if string(state) != "state" || string(records["name"]) != "value" || !slices.Equal(model, bodyOf(0, 5000)) {
		t.Errorf("the state is %q, the records are %q, and the blob has %d bytes", state, records, len(model))
	}
}

// format1Sample returns a folder of format 1, with four waiting messages, a large one that has failed, and a blob.
// The tests of package flow show what the proxy makes of such a folder.
func format1Sample(t *testing.T) string {
	dir := copyOf(t, "../../flow/testdata/format1/folder")
	expect.Must(0, os.MkdirAll(filepath.Join(dir, blobsName, "task"), 0o700))
	expect.Must(0, os.WriteFile(filepath.Join(dir, blobsName, "task", "model"), bodyOf(1, largeSize), 0o600))
	return dir
}

// contentsOf opens a store, and returns all its keys with all that they have.
func contentsOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	r := openRig(t, small(vfs.Default, dir).asScratch())
	defer r.Close()
	items, _, err := r.engine.Load([]local.Range{local.AllKeys()}, 1<<30, nil)
	contents := map[string]string{}
	for _, item := range expect.Must(items, err) {
		var all strings.Builder
		all.Write(item.Value)
		for _, part := range item.Parts {
			all.Write(expect.Must(part.Data, part.Err))
		}
		contents[string(item.Key)] = all.String()
	}
	return contents
}

// killedCopies runs work on a folder, and returns copies of the folder from before each step that changes a directory.
func killedCopies(t *testing.T, dir string, work func(location)) (copies []string) {
	var mu sync.Mutex
	steps := []errorfs.OpKind{errorfs.OpRename, errorfs.OpMkdirAll, errorfs.OpRemove, errorfs.OpRemoveAll}
	copyFolder := errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for slices.Contains(steps, op.Kind) {
			killed := t.TempDir()
			// Another goroutine's step may take a file away during the copy.
			if err := os.CopyFS(killed, os.DirFS(dir)); !errors.Is(err, fs.ErrNotExist) {
				copies = append(copies, killed)
				return err
			}
		}
		return nil
	})
	work(small(errorfs.Wrap(vfs.Default, copyFolder), dir).asScratch())
	return copies
}

func TestAMigrationCanBeKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	dir := format1Sample(t)
	copies := killedCopies(t, dir, func(l location) { expect.Must(0, openRig(t, l).Close()) })

	survey := expect.Must(Check(dir, quiet)).Survey
	var found []string
	for _, s := range survey.Shelves {
		found = append(found, fmt.Sprintf("%s has %d, of which %d failed and %d are damaged", s.Flow, s.Messages, s.Failed, len(s.Damaged)))
	}
	want := []string{"curve has 4, of which 0 failed and 0 are damaged", "failed has 1, of which 1 failed and 0 are damaged"}
	if !slices.Equal(found, want) || survey.Records != 2 || survey.Blobs != 1 || len(copies) < 10 {
		t.Fatalf("after %d steps, the store has %+v", len(copies), survey)
	}
	migrated := contentsOf(t, dir)
	for i, killed := range copies {
		if !maps.Equal(contentsOf(t, killed), migrated) {
			t.Errorf("a kill at step %d changes the result", i)
		}
		if left := expect.Must(vfs.Default.List(killed)); len(left) != 3 {
			t.Errorf("a kill at step %d leaves %q", i, left)
		}
	}
}

func TestARepairCanBeKilledAtAnyStep(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	dir := copyOf(t, "testdata/format2")
	expect.Must(0, os.Remove(filepath.Join(dir, segmentsName, "mark")))
	copies := killedCopies(t, dir, func(l location) { expect.Must(l.check(true)) })
	repaired := contentsOf(t, dir)
	if len(repaired) < sampleMessages || len(copies) < 10 {
		t.Fatalf("after %d steps, the store has %d keys", len(copies), len(repaired))
	}
	for i, killed := range copies {
		if !maps.Equal(contentsOf(t, killed), repaired) {
			t.Errorf("a kill at step %d changes the result", i)
		}
	}
}

func TestAMessageWhoseOldFileWasCutFailsAfterTheMigration(t *testing.T) {
	dir := format1Sample(t)
	expect.Must(0, os.Truncate(expect.Must(filepath.Glob(filepath.Join(dir, bodiesName, "*")))[0], 1000))
	r := openRig(t, small(vfs.Default, dir))
	defer r.Close()
	f := r.flow("failed")
	m := &expect.Must(f.index())[0].Message
	if _, err := m.OpenBody(t.Context(), f.Bodies()); !errors.Is(err, blob.ErrNoObject) || m.Kind != shelf.Large {
		t.Errorf("opening the body gave %v", err)
	}
}

func TestAFormat1FolderWithoutItsIndexIsNotAnEmptyShelf(t *testing.T) {
	dir := format1Sample(t)
	expect.Must(0, os.RemoveAll(filepath.Join(dir, indexName)))
	if _, err := Open(dir, quiet); !errors.Is(err, ErrNeedsRepair) {
		t.Errorf("Open gave %v", err)
	}
}
