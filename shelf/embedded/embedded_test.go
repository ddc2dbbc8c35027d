package embedded

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/shelftest"
)

var quiet = slog.New(slog.DiscardHandler)

func TestContract(t *testing.T) {
	shelftest.Run(t, func(t *testing.T) shelftest.Place {
		dir := t.TempDir()
		return shelftest.Place{Lasts: true, Open: func() shelf.Store { return expect.Must(Open(dir, quiet)) }}
	})
}

func TestAScratchStoreNeverSyncs(t *testing.T) {
	noSync := errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSyncTo {
			t.Errorf("%s was synced", op.Path)
		}
		return nil
	})
	r := openRig(t, t.TempDir(), unsyncedFS{errorfs.Wrap(vfs.Default, noSync)})
	if err := errors.Join(r.add(100), r.Swap(t.Context(), "set", 0, map[string][]byte{"a": {1}}), r.Close()); err != nil {
		t.Error(err)
	}
}

type rig struct {
	shelf.Store
	shelf    shelf.Shelf
	appender *shelf.Appender
}

func openRig(t *testing.T, dir string, on vfs.FS) rig {
	store := local.New(expect.Must(open(dir, on, quiet)))
	s := expect.Must(store.Shelf(t.Context(), "flow"))
	return rig{store, s, expect.Must(shelf.NewAppender(t.Context(), s, 1<<40))}
}

func (r rig) add(size int) error {
	body := make([]byte, size)
	_, _ = rand.Read(body)
	_, err := r.appender.Append(&shelf.Message{Body: body, Size: int64(size)})
	return err
}

func TestOneUserAtATime(t *testing.T) {
	dir := t.TempDir()
	first := expect.Must(Open(dir, quiet))
	defer first.Close()
	if _, err := Open(dir, quiet); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second Open gave %v", err)
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	e := expect.Must(open(dir, vfs.Default, quiet))
	format2 := local.Op{Key: []byte("F"), Value: []byte{0, 0, 0, 0, 0, 0, 0, 2}}
	if err := errors.Join(e.Write([]local.Op{format2}, true), e.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, quiet); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("Open gave %v", err)
	}
}

func TestUnclaimedBodiesGoAtTheNextStart(t *testing.T) {
	dir, orphan := t.TempDir(), shelf.Origin{Replica: 1, Serial: 1}
	r := openRig(t, dir, vfs.Default)
	expect.Must(0, blob.Write(t.Context(), r.shelf.Bodies(), orphan.String(), []byte("the process died before the append")))
	expect.Must(0, r.Close())

	r = openRig(t, dir, vfs.Default)
	defer r.Close()
	if _, _, err := r.shelf.Bodies().Open(t.Context(), orphan.String()); !errors.Is(err, blob.ErrNoObject) {
		t.Fatalf("opening the body gave %v", err)
	}
}

// tableBytes leaves out the write-ahead logs, which are reused and never grow past four.
func tableBytes(dir string) (total int64) {
	for _, pattern := range []string{"*.sst", "*.blob"} {
		for _, name := range expect.Must(filepath.Glob(filepath.Join(dir, "pebble", pattern))) {
			if info, err := vfs.Default.Stat(name); err == nil {
				total += info.Size()
			}
		}
	}
	return total
}

func TestSpaceComesBack(t *testing.T) {
	t.Parallel()
	const size, count = 200 << 10, 300
	dir := t.TempDir()
	r := openRig(t, dir, vfs.Default)
	defer r.Close()
	for range count {
		expect.Must(0, r.add(size))
	}
	expect.Until(t, "most messages are in tables", func() bool { return tableBytes(dir) > size*count/2 })

	expect.Must(0, r.shelf.Commit(t.Context(), &shelf.Commit{
		Fence: expect.Must(r.shelf.Acquire(t.Context(), 1, nil)), Version: 1,
		Pages: expect.Must(r.shelf.Pages(t.Context(), 0, count)), Freed: size * count, Floor: count,
	}))
	expect.Until(t, "the tables have shrunk", func() bool { return tableBytes(dir) < size })

	expect.Must(0, r.add(10))
	if left := expect.Must(r.shelf.Read(t.Context(), 0, 1<<20)); len(left) != 1 || left[0].Number != count {
		t.Fatalf("after reclaiming, read %d messages", len(left))
	}
}

func TestAFailedSyncIsNeverAcknowledged(t *testing.T) {
	var failing atomic.Bool
	dir := t.TempDir()
	r := openRig(t, dir, errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileSyncData {
			return syscall.EIO
		}
		return nil
	})))
	expect.Must(0, r.add(10))

	failing.Store(true)
	if err := r.add(10); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the append gave %v", err)
	}
	failing.Store(false)
	if r.add(10) == nil || r.Check() == nil {
		t.Error("the store went on as if the disk had kept everything")
	}
	if read := expect.Must(r.shelf.Read(t.Context(), 0, 1<<20)); len(read) != 1 {
		t.Errorf("read %d messages, of which one was acknowledged", len(read))
	}
	_ = r.Close() // it repeats the failure

	r = openRig(t, dir, vfs.Default)
	defer r.Close()
	if err := r.add(10); err != nil {
		t.Fatalf("after a restart: %v", err)
	}
}

type fillingDisk struct {
	vfs.FS
	free *atomic.Uint64
}

func (d fillingDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: d.free.Load()}, nil
}

func TestANearlyFullDiskRefusesMessagesButLetsThemLeave(t *testing.T) {
	t.Parallel()
	disk := fillingDisk{vfs.Default, new(atomic.Uint64)}
	disk.free.Store(1 << 20)
	r := openRig(t, t.TempDir(), disk)
	defer r.Close()
	if err := r.add(10); err == nil || !strings.Contains(err.Error(), "less than 512 MiB free") {
		t.Fatalf("the append gave %v", err)
	}
	fence := expect.Must(r.shelf.Acquire(t.Context(), 1, nil))
	if err := r.shelf.Commit(t.Context(), &shelf.Commit{Fence: fence, Version: 1}); err != nil {
		t.Fatalf("the commit gave %v", err)
	}
	disk.free.Store(1 << 30)
	expect.Until(t, "messages are taken again", func() bool { return r.add(10) == nil })
}
