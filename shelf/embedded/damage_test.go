package embedded

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// sampleMessages is how many messages fillSample leaves in flow f. Their serial numbers are the first so many.
const sampleMessages = 60

// fillSample leaves messages in the log, in the index and among the failed, with a record and a blob. Some of that is
// written after the last checkpoint, and the segments of the first writes have been deleted.
func fillSample(t *testing.T, r *rig) {
	t.Helper()
	other := r.flow("other")
	for serial := range uint64(12) {
		expect.Must(0, other.add(1000+serial, 9000))
	}
	expect.Must(0, other.commit(leaveLog(expect.Must(other.log()), delivered)))
	r.collect(2)

	f := r.flow("f")
	add := func(from, to uint64) {
		for serial := from; serial < to; serial++ {
			size := int64(100 * (serial + 1))
			if serial == 5 {
				size = largeSize
			}
			expect.Must(0, f.add(serial, size))
		}
	}
	add(0, 40)
	expect.Must(0, r.Swap(t.Context(), "set", 0, map[string][]byte{"name": []byte("value")}))
	expect.Must(0, blob.Write(t.Context(), r.Blobs(), "model", bodyOf(0, 5000)))
	c := leaveLog(expect.Must(f.log())[:20], func(m *shelf.Message) time.Time { return []time.Time{nextWeek, shelf.Never}[m.Number%2] })
	c.State = []byte("state")
	expect.Must(0, errors.Join(f.commit(c), r.engine.checkpoint()))
	add(40, sampleMessages)
}

// sampleDisks returns the sample as a clean stop leaves it, and as a kill does.
func sampleDisks(t *testing.T) (stopped, killed *vfs.MemFS) {
	disk := vfs.NewCrashableMem()
	r := openRig(t, small(disk, "shelf"))
	fillSample(t, r)
	killed = cloneOf(disk)
	expect.Must(0, r.Close())
	return disk, killed
}

// harms returns ways to damage a file, by their names. A way that gives nil removes the file.
func harms(contents string, flips int) map[string]*string {
	ways := map[string]*string{"remove": nil}
	// Most of a segment is zeros, which say nothing.
	var used []int
	for i := range len(contents) {
		if contents[i] != 0 {
			used = append(used, i)
		}
	}
	if len(used) == 0 {
		return ways
	}
	for _, size := range []int{0, used[len(used)/2], len(contents) - 1} {
		ways[fmt.Sprint("cut at ", size)] = new(contents[:size])
	}
	for i := range flips {
		at := used[i*(len(used)-1)/(flips-1)]
		flipped := []byte(contents)
		flipped[at] ^= 1 << (i % 8)
		ways[fmt.Sprint("flip at ", at)] = new(string(flipped))
	}
	return ways
}

func TestDamageToAnyFileIsLoud(t *testing.T) {
	t.Parallel()
	damageEachFile(t, 2, false)
}

func TestDamageToAnyFileIsLoudWhereverItIs(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	damageEachFile(t, 8, true)
}

func damageEachFile(t *testing.T, flips int, alsoStopped bool) {
	stopped, killed := sampleDisks(t)
	disks := map[string]*vfs.MemFS{"killed": killed}
	if alsoStopped {
		disks["stopped"] = stopped
	}
	for state, disk := range disks {
		for name, contents := range filesOf(disk, "shelf") {
			for way, harmed := range harms(contents, flips) {
				t.Run(fmt.Sprintf("%s/%s/%s", state, path.Base(name), way), func(t *testing.T) {
					damaged := cloneOf(disk)
					expect.Must(0, damaged.Remove(name))
					if harmed != nil {
						writeFile(damaged, name, *harmed)
					}
					expect.Must(0, segment.SyncDir(damaged, path.Dir(name)))
					isLoud := wantNothingLostSilently(t, cloneOf(damaged))
					wantRepaired(t, damaged, isLoud, path.Ext(name) != ".seg")
				})
			}
		}
	}
}

// countWhole returns how many of the sample's messages a store gives back whole, and how many it says are damaged.
func countWhole(t *testing.T, r *rig) (whole, damaged int) {
	t.Helper()
	f := r.flow("f")
	messages := expect.Must(f.messages())
	var weight int64
	for i := range messages {
		weight += messages[i].Weight()
		if expect.Must(f.verify(&messages[i])) {
			damaged++
		} else {
			whole++
		}
	}
	if tail := expect.Must(f.Tail(t.Context())); tail != (shelf.Tail{Next: uint64(len(messages)), Bytes: weight}) {
		t.Errorf("the tail is %+v, for %d messages that weigh %d", tail, len(messages), weight)
	}
	return whole, damaged
}

// wantNothingLostSilently opens a damaged sample, and reports whether the store has said that it is damaged.
func wantNothingLostSilently(t *testing.T, disk *vfs.MemFS) (isLoud bool) {
	t.Helper()
	before := filesOf(disk, "shelf")
	r, err := tryOpenRig(t, small(disk, "shelf"))
	if errors.Is(err, ErrNeedsRepair) {
		after := filesOf(disk, "shelf")
		for name, contents := range before {
			if after[name] != contents {
				t.Errorf("the store was refused, but %s has been changed or deleted", name)
			}
		}
		return true
	}
	expect.Must(0, err)
	defer r.Close()

	isLoud = r.Damage() != nil
	whole, damaged := countWhole(t, r)
	model, modelErr := blob.Read(t.Context(), r.Blobs(), "model", 5000)
	records, _, err := r.Records(t.Context(), "set", 0)
	switch {
	case whole+damaged != sampleMessages || string(records["name"]) != "value" || err != nil:
		t.Errorf("the store has %d whole and %d damaged messages, and the records %q (%v)", whole, damaged, records, err)
	case modelErr == nil && !slices.Equal(model, bodyOf(0, 5000)):
		t.Error("the blob has wrong bytes")
	case (damaged > 0 || modelErr != nil) && !isLoud:
		t.Errorf("the start did not report %d damaged messages, or the blob's error %v", damaged, modelErr)
	}
	return isLoud
}

// wantRepaired repairs a damaged sample, and checks that the result is sound.
func wantRepaired(t *testing.T, disk *vfs.MemFS, isLoud, segmentsAreWhole bool) {
	t.Helper()
	l := small(disk, "shelf")
	before := filesOf(disk, "shelf")
	report := expect.Must(l.check(true))
	if report.Sound() == isLoud {
		t.Fatalf("the start reported damage: %t; the check found %v and %v", isLoud, report.Unusable, report.Files)
	}
	if !report.Sound() {
		kept := slices.Collect(maps.Values(filesOf(disk, report.Kept)))
		for name, contents := range before {
			if contents != "" && !slices.Contains(kept, contents) {
				t.Errorf("the repair has not kept %s", name)
			}
		}
	}

	r := openRig(t, l)
	defer r.Close()
	whole, damaged := countWhole(t, r)
	if err := r.Damage(); err != nil {
		t.Errorf("after the repair: %v", err)
	}
	lostWrites := report.Unusable != nil && !segmentsAreWhole
	if (segmentsAreWhole && whole != sampleMessages) || (!lostWrites && whole+damaged != sampleMessages) {
		t.Errorf("the repair kept %d whole and %d damaged messages", whole, damaged)
	}
}

// flipIn flips a bit where a segment has some bytes.
func flipIn(t *testing.T, disk vfs.FS, wanted []byte) {
	t.Helper()
	for name, contents := range filesOf(disk, "shelf/segments") {
		if at := strings.Index(contents, string(wanted)); at >= 0 {
			flipped := []byte(contents)
			flipped[at] ^= 4
			writeFile(disk, name, string(flipped))
			return
		}
	}
	t.Fatal("no segment has those bytes")
}

func TestAFlippedBitCostsOneMessageOfItsPage(t *testing.T) {
	disk := vfs.NewCrashableMem()
	r := openRig(t, small(disk, "shelf"))
	defer r.Close()
	var draft shelf.Draft
	for serial := range uint64(50) {
		m := shelf.Message{Origin: shelf.Origin{Serial: serial}, Body: bodyOf(serial, 100), Size: 100}
		draft = shelf.Draft{Data: m.Encode(draft.Data), Count: draft.Count + 1, Weight: draft.Weight + m.Weight()}
	}
	expect.Must(r.flow("f").Append(t.Context(), &shelf.Batch{Drafts: []shelf.Draft{draft}, Durable: true}))

	// The page is the very last write before a kill, which is where a torn write would be.
	killed := cloneOf(disk)
	flipIn(t, killed, bodyOf(7, 100))
	restarted := openRig(t, small(killed, "shelf"))
	defer restarted.Close()
	if err := restarted.Damage(); err == nil || !strings.Contains(err.Error(), "00000001.seg is damaged") {
		t.Errorf("the start reported %v", err)
	}
	if whole, damaged := countWhole(t, restarted); whole != 49 || damaged != 1 {
		t.Errorf("%d messages are whole, and %d damaged", whole, damaged)
	}

	// The report lasts until the damaged message has gone, wherever it moves.
	f := restarted.flow("f")
	expect.Must(0, f.commit(leaveLog(expect.Must(f.log()), func(m *shelf.Message) time.Time {
		if m.Damage != nil {
			return shelf.Never
		}
		return time.Time{}
	})))
	restarted.collect(4)
	failed := expect.Must(f.index())
	if len(failed) != 1 || failed[0].Message.Damage == nil || restarted.Damage() == nil {
		t.Fatalf("the failed messages are %+v, and the report is %v", failed, restarted.Damage())
	}
	expect.Must(0, f.commit(shelf.Commit{Moves: []shelf.Move{{Message: &failed[0].Message, From: shelf.Never}}, Freed: 100}))
	restarted.collect(1)
	if err := restarted.Damage(); err != nil {
		t.Errorf("after the purge: %v", err)
	}
}

func TestAMissingFolderIsNotAnEmptyShelf(t *testing.T) {
	stopped, _ := sampleDisks(t)
	for _, name := range []string{indexName, segmentsName} {
		disk := cloneOf(stopped)
		expect.Must(0, disk.RemoveAll("shelf/"+name))
		if _, err := small(disk, "shelf").open(); !errors.Is(err, ErrNeedsRepair) {
			t.Errorf("without %s, Open gave %v", name, err)
		}
	}
}

func TestARepairKeepsProgressUnlessItIsInDoubt(t *testing.T) {
	stopped, _ := sampleDisks(t)
	for name, test := range map[string]struct {
		harm        func(*vfs.MemFS)
		state       string
		whole, lost int
	}{
		"a message": {harm: func(disk *vfs.MemFS) { flipIn(t, disk, bodyOf(30, 100)) }, state: "state", whole: sampleMessages - 1, lost: 1},
		"the index": {harm: func(disk *vfs.MemFS) { _ = disk.RemoveAll("shelf/pebble") }, state: "", whole: sampleMessages},
	} {
		disk := cloneOf(stopped)
		test.harm(disk)
		l := small(disk, "shelf")
		before := filesOf(disk, "shelf")
		report := expect.Must(l.check(false))
		f := report.Shelves[0]
		if report.Sound() || f.Messages != sampleMessages || len(f.Damaged) != test.lost || f.InDoubt != (test.state == "") {
			t.Errorf("%s: the check found %+v", name, report)
		}
		if !maps.Equal(before, filesOf(disk, "shelf")) {
			t.Errorf("%s: the check has changed the files", name)
		}

		expect.Must(l.check(true))
		r := openRig(t, l)
		state, _, err := r.flow("f").State(t.Context())
		records, _, recordsErr := r.Records(t.Context(), "set", 0)
		whole, lost := countWhole(t, r)
		if err := errors.Join(err, recordsErr, r.Close()); err != nil {
			t.Fatal(err)
		}
		if string(state) != test.state || whole != test.whole || lost != test.lost || len(records) != 1 {
			t.Errorf("%s: the repair left the state %q, the records %q, and %d whole and %d lost messages",
				name, state, records, whole, lost)
		}
	}
}

func TestAnIndexThatIsDamagedWhileInUseAsksForARepair(t *testing.T) {
	l := small(vfs.Default, t.TempDir())
	r := openRig(t, l)
	defer r.Close()
	expect.Must(0, errors.Join(r.Swap(t.Context(), "set", 0, map[string][]byte{"name": bodyOf(1, 100)}), r.engine.checkpoint()))
	for name, contents := range filesOf(l.fs, l.path(indexName)) {
		if at := strings.Index(contents, string(bodyOf(1, 100))); at >= 0 {
			file := expect.Must(l.fs.OpenReadWrite(name, vfs.WriteCategoryUnspecified))
			expect.Must(file.WriteAt([]byte{^contents[at]}, int64(at)))
			expect.Must(0, file.Close())
		}
	}
	if _, _, err := r.Records(t.Context(), "set", 0); err == nil {
		t.Error("a damaged record was read")
	}
	if said := fmt.Sprint(r.Check()); !strings.Contains(said, "shelf check --repair") || strings.Contains(said, "restarted") {
		t.Errorf("the store says: %s", said)
	}
}

func TestTheAdviceAboutAMissingMarkWorks(t *testing.T) {
	disk, _ := sampleDisks(t)
	expect.Must(0, disk.Remove("shelf/segments/mark"))
	r := openRig(t, small(disk, "shelf"))
	if said := fmt.Sprint(r.Damage()); !strings.Contains(said, "a restart ends this report") {
		t.Errorf("the store says: %s", said)
	}
	expect.Must(0, r.Close())
	r = openRig(t, small(disk, "shelf"))
	expect.Must(0, errors.Join(r.Damage(), r.Close()))
}
