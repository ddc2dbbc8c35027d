package embedded

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

const firstSegment = "shelf/segments/00000001.seg"

// withStaleMark returns a disk with 20 acknowledged messages, each in a frame of one block. A loss of power has left
// the mark from before them.
func withStaleMark(t *testing.T) *vfs.MemFS {
	disk := vfs.NewCrashableMem()
	r := openRig(t, small(disk, "shelf"))
	defer r.Close()
	f := r.flow("f")
	for serial := range uint64(20) {
		expect.Must(0, f.add(serial, 100))
	}
	return disk.CrashClone(vfs.CrashCloneCfg{})
}

func TestADamagedBodyBeyondTheMarkIsNotATornWrite(t *testing.T) {
	disk := withStaleMark(t)
	flipIn(t, disk, bodyOf(15, 100))
	r := openRig(t, small(disk, "shelf"))
	defer r.Close()
	if whole, damaged := countWhole(t, r); whole != 19 || damaged != 1 || r.Damage() == nil {
		t.Errorf("%d messages are whole and %d damaged, and the report is %v", whole, damaged, r.Damage())
	}
}

func TestAMissingSegmentBeyondTheMarkIsNotATornWrite(t *testing.T) {
	disk := withStaleMark(t)
	expect.Must(0, disk.Remove(firstSegment))
	if _, err := small(disk, "shelf").open(); !errors.Is(err, ErrNeedsRepair) || !strings.Contains(err.Error(), firstSegment) {
		t.Errorf("Open gave %v", err)
	}
}

// A badSectorDisk fails each read that includes one byte of the first segment.
type badSectorDisk struct {
	vfs.FS
	offset int64
}

func (d badSectorDisk) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := d.FS.Open(name, options...)
	if err != nil || name != firstSegment {
		return file, err
	}
	return badSectorFile{File: file, offset: d.offset}, nil
}

type badSectorFile struct {
	vfs.File
	offset int64
}

func (f badSectorFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset <= f.offset && f.offset < offset+int64(len(p)) {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(p, offset)
}

func TestARepairKeepsAllButABadSector(t *testing.T) {
	for name, test := range map[string]struct {
		offset      int64
		replayed    bool
		whole, lost int
	}{
		"a message":                     {offset: 2 << 12, replayed: true, whole: 19, lost: 1},
		"the segment's end":             {offset: 32 << 10, replayed: true, whole: 20},
		"a frame that must be replayed": {offset: 2 << 12, whole: 19},
	} {
		t.Run(name, func(t *testing.T) {
			disk := withStaleMark(t)
			l := small(disk, "shelf")
			if test.replayed {
				expect.Must(0, openRig(t, l).Close())
			}
			report := expect.Must(small(badSectorDisk{FS: disk, offset: test.offset}, "shelf").check(true))
			if found := fmt.Sprint(report.Unusable, report.Files); !strings.Contains(found, "the disk cannot read it") {
				t.Errorf("the check found %s", found)
			}
			if report.WritesLost == test.replayed {
				t.Errorf("the check says that writes are lost: %t", report.WritesLost)
			}
			r := openRig(t, l)
			defer r.Close()
			if whole, lost := countWhole(t, r); whole != test.whole || lost != test.lost {
				t.Errorf("the repair kept %d whole and %d lost messages", whole, lost)
			}
		})
	}
}

// churn passes messages through another flow until the log has moved on by more than a segment.
func churn(r *rig) {
	other := r.flow("other")
	for serial := range uint64(10) {
		expect.Must(0, other.add(serial, 30_000))
	}
	expect.Must(0, other.commit(leaveLog(expect.Must(other.log()), delivered)))
}

// repairWithoutIndex closes a store, removes its index, and opens what a repair makes of it.
func repairWithoutIndex(t *testing.T, r *rig) *rig {
	l := r.engine.location
	expect.Must(0, errors.Join(r.Close(), l.fs.RemoveAll(l.path(indexName))))
	if f := expect.Must(l.check(true)).Shelves[0]; !f.InDoubt || len(f.Damaged) > 0 {
		t.Errorf("the check found %+v", f)
	}
	repaired := openRig(t, l)
	t.Cleanup(func() { _ = repaired.Close() })
	return repaired
}

func TestARepairKeepsAMessageWhoseMoveIsNoLongerOnRecord(t *testing.T) {
	r := openRig(t, small(vfs.NewMem(), "shelf"))
	f := r.flow("f")
	expect.Must(0, f.add(1, 20_000))
	m := &expect.Must(f.log())[0]
	churn(r)
	expect.Must(0, f.commit(shelf.Commit{Moves: []shelf.Move{{Message: m, To: nextWeek}}}))
	churn(r)
	r.collect(2)
	expect.Must(0, f.commit(shelf.Commit{Pages: []shelf.Page{m.Page}}))
	wantIntact(t, repairWithoutIndex(t, r).flow("f"), 1)
}

func TestARepairKeepsABodyWhoseEndHasBeenRelocated(t *testing.T) {
	r := openRig(t, small(vfs.NewMem(), "shelf"))
	f := r.flow("f")
	expect.Must(0, f.add(1, 1<<20+5000))
	expect.Must(0, f.commit(leaveLog(expect.Must(f.log()), func(*shelf.Message) time.Time { return nextWeek })))
	churn(r)
	r.collect(6)
	wantIntact(t, repairWithoutIndex(t, r).flow("f"), 1)
}

func TestAnOldRemovalSparesTheKeysThatTheIndexStillHas(t *testing.T) {
	l := small(vfs.NewMem(), "shelf")
	r := openRig(t, l)
	expect.Must(0, errors.Join(r.Remove(t.Context(), "f", 0), r.flow("f").add(1, 100), r.Close()))

	found := expect.Must(l.examine())
	s := expect.Must(l.salvage(found, false))
	defer s.close()
	s.unread = local.Range{From: []byte("R"), To: []byte("Sf\x00m")} // The damage ends before the flow's pages.
	expect.Must(0, s.replayAll(l.segments(), found.from.Sequence))
	survey := expect.Must(local.TakeSurvey(view{index: s.index, segments: l.segments(), damage: newDamageTable(quiet)}, s.inDoubt))
	if len(survey.Shelves) != 1 || survey.Shelves[0].Messages != 1 {
		t.Errorf("the salvaged index has %+v", survey)
	}
}
