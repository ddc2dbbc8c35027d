package embedded

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/shelftest"
)

func TestContract(t *testing.T) {
	shelftest.Run(t, func(t *testing.T) shelftest.Place {
		dir := t.TempDir()
		return shelftest.Place{Lasts: true, Open: func() shelf.Store { return expect.Must(Open(dir, quiet)) }}
	})
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSyncTo
}

func TestAScratchStoreNeverSyncs(t *testing.T) {
	noSync := errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isSync(op) {
			t.Errorf("%s was synced", op.Path)
		}
		return nil
	})
	r := openRig(t, small(errorfs.Wrap(vfs.Default, noSync), t.TempDir()).asScratch())
	if err := errors.Join(r.flow("f").add(1, 100), r.Swap(t.Context(), "set", 0, map[string][]byte{"a": {1}}), r.Close()); err != nil {
		t.Error(err)
	}
}

func TestDirectAndPlainWritesGiveTheSameFormat(t *testing.T) {
	l := small(vfs.Default, t.TempDir())
	for i, plain := range []bool{false, true, false} {
		l.plain = plain
		r := openRig(t, l)
		f := r.flow("f")
		expect.Must(0, errors.Join(f.add(uint64(2*i), 40_000), f.add(uint64(2*i+1), largeSize)))
		wantIntact(t, f, 2*i+2)
		expect.Must(0, r.Close())
	}
}

// wantIntact checks that a shelf has so many messages, all of them whole.
func wantIntact(t *testing.T, f *flowRig, count int) {
	t.Helper()
	messages := expect.Must(f.messages())
	if len(messages) != count {
		t.Fatalf("the shelf has %d messages, want %d", len(messages), count)
	}
	for i := range messages {
		if damaged, err := f.verify(&messages[i]); damaged || err != nil {
			t.Fatalf("message %d: damaged is %t, error %v", messages[i].Number, damaged, err)
		}
	}
}

func TestOneUserAtATime(t *testing.T) {
	dir := t.TempDir()
	first := expect.Must(Open(dir, quiet))
	defer first.Close()
	if _, err := Open(dir, quiet); !errors.Is(err, ErrLocked) {
		t.Errorf("a second Open gave %v", err)
	}
	if _, err := Repair(dir, quiet); !errors.Is(err, ErrLocked) {
		t.Errorf("Repair gave %v", err)
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	l := small(vfs.NewMem(), "shelf")
	r := openRig(t, l)
	expect.Must(0, errors.Join(r.engine.db.Set([]byte(formatKey), []byte{0, 0, 0, 0, 0, 0, 0, 3}, pebble.NoSync), r.Close()))
	if _, err := l.open(); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Fatalf("Open gave %v", err)
	}
}

func TestUnclaimedBodiesGoAtTheNextStart(t *testing.T) {
	l, orphan := small(vfs.NewMem(), "shelf"), shelf.Origin{Replica: 1, Serial: 1}
	r := openRig(t, l)
	expect.Must(0, blob.Write(t.Context(), r.flow("f").Bodies(), orphan.String(), []byte("the process died before the append")))
	expect.Must(0, r.Close())

	r = openRig(t, l)
	defer r.Close()
	if _, _, err := r.flow("f").Bodies().Open(t.Context(), orphan.String()); !errors.Is(err, blob.ErrNoObject) {
		t.Fatalf("opening the body gave %v", err)
	}
}

// A meteredDisk counts the bytes that are written to segments, and their syncs.
type meteredDisk struct {
	vfs.FS
	written, syncs *atomic.Int64
	// beforeSync is called before each sync of a frame.
	beforeSync func()
}

func newMeteredDisk(beforeSync func()) meteredDisk {
	return meteredDisk{FS: vfs.NewMem(), written: new(atomic.Int64), syncs: new(atomic.Int64), beforeSync: beforeSync}
}

func (d meteredDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.Create(name, category)
	if err != nil || !strings.Contains(name, ".seg") {
		return file, err
	}
	return meteredFile{File: file, disk: d}, nil
}

type meteredFile struct {
	vfs.File
	disk meteredDisk
}

func (f meteredFile) WriteAt(p []byte, offset int64) (int, error) {
	f.disk.written.Add(int64(len(p)))
	return f.File.WriteAt(p, offset)
}

func (f meteredFile) SyncData() error {
	f.disk.beforeSync()
	f.disk.syncs.Add(1)
	return f.File.SyncData()
}

func TestFlowsShareOneSync(t *testing.T) {
	const flows = 50
	release := make(chan struct{})
	disk := newMeteredDisk(func() { <-release })
	l := locate("shelf", quiet)
	l.fs = disk
	r := openRig(t, l)
	defer r.Close()

	var adding sync.WaitGroup
	for i := range flows {
		f := r.flow(fmt.Sprint("f", i))
		adding.Go(func() { expect.Must(0, f.add(1, 100)) })
	}
	expect.Until(t, "all flows have written", func() bool {
		r.engine.writeMu.Lock()
		defer r.engine.writeMu.Unlock()
		return r.engine.writes == flows
	})
	close(release)
	adding.Wait()
	if syncs := disk.syncs.Load(); syncs > 2 {
		t.Errorf("%d syncs, where one was under way and one could serve the rest", syncs)
	}
}

func TestABodyIsWrittenOnceWithOneSync(t *testing.T) {
	disk := newMeteredDisk(func() {})
	l := locate("shelf", quiet)
	l.fs = disk
	r := openRig(t, l)
	defer r.Close()
	f := r.flow("f")
	expect.Must(0, errors.Join(f.add(1, 200_000), f.add(2, 800_000)))
	if syncs := disk.syncs.Load(); syncs != 2 {
		t.Errorf("two messages took %d syncs", syncs)
	}

	expect.Must(0, f.commit(leaveLog(expect.Must(f.log()), func(*shelf.Message) time.Time { return nextWeek })))
	for _, e := range expect.Must(f.index()) {
		expect.Must(0, f.commit(shelf.Commit{Moves: []shelf.Move{{Message: &e.Message, From: e.Due, To: shelf.Never}}}))
	}
	if written := disk.written.Load(); written > 1_050_000 {
		t.Errorf("a megabyte that was delayed and then failed took %d bytes of writes", written)
	}
	wantIntact(t, f, 2)
}

func TestMessagesThatWaitLongPinNoSegment(t *testing.T) {
	l := small(vfs.NewMem(), "shelf")
	r := openRig(t, l)
	f := r.flow("f")
	for serial := range uint64(400) {
		expect.Must(0, f.add(serial, 3000))
	}
	expect.Must(0, f.commit(leaveLog(expect.Must(f.log()), func(m *shelf.Message) time.Time {
		if m.Number%20 == 0 {
			return nextWeek
		}
		return time.Time{}
	})))
	before := segmentBytes(l)
	r.collect(8)
	if after := segmentBytes(l); before < 400*3000 || after > 20*3000*sparseShare+2*int(l.minSegment) {
		t.Errorf("the segments went from %d to %d bytes, for 20 messages of 3,000", before, after)
	}

	// An idle store comes to rest.
	writes := r.engine.writes
	r.collect(8)
	if r.engine.writes != writes {
		t.Error("the collector goes on relocating")
	}
	expect.Must(0, r.Close())
	r = openRig(t, l)
	defer r.Close()
	wantIntact(t, r.flow("f"), 20)
}

func TestSpaceComesBackByItself(t *testing.T) {
	t.Parallel()
	l := small(vfs.Default, t.TempDir())
	store := expect.Must(l.open())
	defer store.Close()
	f := (&rig{Store: local.New(store), t: t}).flow("f")
	for serial := range uint64(10) {
		expect.Must(0, f.add(serial, largeSize))
	}
	expect.Must(0, f.commit(leaveLog(expect.Must(f.log()), delivered)))
	expect.Until(t, "only a head and a spare are left", func() bool { return len(expect.Must(l.segments().List())) <= 2 })

	expect.Must(0, f.add(10, 10))
	if left := expect.Must(f.log()); len(left) != 1 || left[0].Number != 10 {
		t.Fatalf("after reclaiming, read %d messages", len(left))
	}
}
