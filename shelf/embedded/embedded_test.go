package embedded

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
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
	l := locate(dir, quiet)
	l.fs = on
	store := expect.Must(l.openStore())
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
