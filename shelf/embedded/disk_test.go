package embedded

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

func TestAFailedSyncIsNeverAcknowledged(t *testing.T) {
	var failing atomic.Bool
	disk := vfs.NewCrashableMem()
	r := openRig(t, small(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileSyncData {
			return syscall.EIO
		}
		return nil
	})), "shelf"))
	f := r.flow("f")
	expect.Must(0, f.add(1, 10))

	failing.Store(true)
	if err := f.add(2, 10); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the append gave %v", err)
	}
	failing.Store(false)
	if f.add(3, 10) == nil || r.Check() == nil {
		t.Error("the store went on as if the disk had kept everything")
	}
	wantIntact(t, f, 1)
	if err := r.Close(); !errors.Is(err, syscall.EIO) {
		t.Errorf("Close gave %v", err)
	}

	r = openRig(t, small(disk.CrashClone(vfs.CrashCloneCfg{}), "shelf"))
	defer r.Close()
	f = r.flow("f")
	expect.Must(0, f.add(4, 10))
	wantIntact(t, f, 2)
}

// A fillingDisk has as much room as the test says. With none, all that needs new space fails.
type fillingDisk struct {
	vfs.FS
	free *atomic.Uint64
}

// newFillingDisk returns a disk with plenty of room. A disk that copies on write needs space even to write over a file.
func newFillingDisk(copiesOnWrite bool) fillingDisk {
	free := new(atomic.Uint64)
	free.Store(1 << 30)
	return fillingDisk{free: free, FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		needsSpace := op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFilePreallocate ||
			(copiesOnWrite && op.Kind == errorfs.OpFileWriteAt)
		if needsSpace && free.Load() == 0 {
			return syscall.ENOSPC
		}
		return nil
	}))}
}

func (d fillingDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: d.free.Load()}, nil
}

// openRunning opens a store whose background work runs.
func openRunning(t *testing.T, l location) *rig {
	return &rig{Store: local.New(expect.Must(l.open())), t: t}
}

func TestANearlyFullDiskRefusesMessagesButLetsThemLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newFillingDisk(false)
		disk.free.Store(1 << 20)
		r := openRunning(t, small(disk, "shelf"))
		defer r.Close()
		f := r.flow("f")
		if err := f.add(1, 10); err == nil || !strings.Contains(err.Error(), "less than 512 MiB free") {
			t.Fatalf("the append gave %v", err)
		}
		expect.Must(0, f.commit(shelf.Commit{}))

		disk.free.Store(1 << 30)
		time.Sleep(time.Second)
		expect.Must(0, f.add(1, 10))
	})
}

func TestAllResumesWhenAFullDiskHasRoomAgain(t *testing.T) {
	t.Parallel()
	disk := newFillingDisk(false)
	l := small(disk, "shelf")
	r := openRunning(t, l)
	f := r.flow("f")
	for serial := range uint64(100) {
		expect.Must(0, f.add(serial, 3000))
	}

	disk.free.Store(0)
	expect.Until(t, "messages are refused", func() bool { return r.Check() != nil })
	// Commits use up the segments that have their space already, and then fail without a trace.
	messages := expect.Must(f.log())
	postpone := func(i int) error {
		return f.commit(leaveLog(messages[i:i+1], func(*shelf.Message) time.Time { return nextWeek }))
	}
	moved := 0
	for moved < len(messages) && postpone(moved) == nil {
		moved++
	}
	if moved == 0 || moved == len(messages) {
		t.Fatalf("%d commits of %d went through", moved, len(messages))
	}
	time.Sleep(idleTime + 2*collectInterval) // The checkpoint of an idle store meets the full disk too.
	wantIntact(t, f, 100)

	disk.free.Store(1 << 30)
	expect.Until(t, "messages are taken again", func() bool { return r.Check() == nil })
	expect.Must(0, errors.Join(postpone(moved), f.add(100, largeSize), r.Close()))
	r = openRunning(t, l)
	defer r.Close()
	wantIntact(t, r.flow("f"), 101)
}

func TestAWriteThatFindsTheDiskFullWaitsForRoom(t *testing.T) {
	t.Parallel()
	disk := newFillingDisk(true)
	r := openRig(t, small(disk, "shelf"))
	defer r.Close()
	f := r.flow("f")

	disk.free.Store(0)
	added := make(chan error)
	go func() { added <- f.add(1, 10) }()
	expect.Until(t, "later messages are refused", func() bool { return errors.Is(r.Check(), syscall.ENOSPC) })
	disk.free.Store(1 << 30)
	expect.Must(0, <-added)
	wantIntact(t, f, 1)
}

func TestCloseDoesNotWaitForAFullDisk(t *testing.T) {
	t.Parallel()
	disk := newFillingDisk(false)
	l := small(disk, "shelf")
	r := openRig(t, l)
	expect.Must(0, r.flow("f").add(1, 10))
	disk.free.Store(0)
	if err := r.Close(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Close gave %v", err)
	}

	disk.free.Store(1 << 30)
	expect.Until(t, "the store has closed after all", func() bool {
		r, _ = tryOpenRig(t, l)
		return r != nil
	})
	defer r.Close()
	wantIntact(t, r.flow("f"), 1)
}

// A boundedDisk has room for so many bytes of segments.
type boundedDisk struct {
	vfs.FS
	size *atomic.Int64
}

func (d boundedDisk) free() int64 {
	free := d.size.Load()
	names, _ := d.List("shelf/segments")
	for _, name := range names {
		if info, err := d.Stat("shelf/segments/" + name); err == nil {
			free -= info.Size()
		}
	}
	return max(free, 0)
}

func (d boundedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: uint64(d.size.Load()), AvailBytes: uint64(d.free())}, nil
}

func (d boundedDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.Contains(name, ".seg") && d.free() == 0 {
		return nil, syscall.ENOSPC
	}
	return d.FS.Create(name, category)
}

func TestRelocationDoesNotFillTheDisk(t *testing.T) {
	disk := boundedDisk{FS: vfs.NewMem(), size: new(atomic.Int64)}
	disk.size.Store(1 << 30)
	l := small(disk, "shelf")
	r := openRig(t, l)
	defer r.Close()
	// Each segment has a little of two flows that stay, and much of one that goes.
	a, b, gone := r.flow("a"), r.flow("b"), r.flow("gone")
	for serial := range uint64(100) {
		expect.Must(0, errors.Join(a.add(serial, 7000), b.add(serial, 7000), gone.add(serial, 40_000)))
	}
	expect.Must(0, r.Remove(t.Context(), "gone", 100))
	before := int64(segmentBytes(l))
	disk.size.Store(before + 4*l.maxSegment)

	r.collect(30)
	if after := int64(segmentBytes(l)); after > before/2 {
		t.Errorf("the segments went from %d to %d bytes", before, after)
	}
	wantIntact(t, a, 100)
	wantIntact(t, b, 100)
}
