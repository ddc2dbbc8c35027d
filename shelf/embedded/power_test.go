package embedded

import (
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
)

var crashes = flag.Int("crashes", 40, "how many losses of power TestLossOfPower brings about")

// TestLossOfPower cuts the power at a seeded operation on the disk, while devices append, dispatchers commit and the
// collector runs. The disk keeps what was synced, and a seeded share of the other blocks and directory entries. Each
// shelf goes through several such crashes, some of them during its start.
func TestLossOfPower(t *testing.T) {
	t.Parallel()
	const livesPerShelf = 4
	for seed := range uint64(*crashes / livesPerShelf) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			disk, h := vfs.NewCrashableMem(), &history{fates: map[uint64]fate{}}
			for range livesPerShelf {
				disk = h.live(t, disk, random)
			}
			r := openRig(t, small(disk, "shelf"))
			defer r.Close()
			h.check(t, r)
		})
	}
}

var powerFlows = []string{"a", "b"}

// A fate says what a store must have of a message after a crash.
type fate int

const (
	either fate = iota
	present
	gone
)

// A history has the fate of each message by its serial number.
type history struct {
	lastSerial atomic.Uint64

	mu    sync.Mutex
	fates map[uint64]fate
	// cut says that the power has gone, so that nothing which happens any more has a bearing.
	cut bool
}

func (h *history) set(f fate, serials ...uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, serial := range serials {
		if !h.cut {
			h.fates[serial] = f
		}
	}
}

// acknowledge notes that a message is on the shelf, unless its dispatcher has been quicker.
func (h *history) acknowledge(serial uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, known := h.fates[serial]; !known && !h.cut {
		h.fates[serial] = present
	}
}

func (h *history) isCut() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cut
}

// live opens the store, checks it, and uses it until the power goes. It returns what the disk has then.
func (h *history) live(t *testing.T, disk *vfs.MemFS, random *rand.Rand) (after *vfs.MemFS) {
	h.cut = false
	var writesLeft atomic.Int64
	writesLeft.Store(1 + random.Int64N([]int64{60, 600, 600}[random.IntN(3)]))
	crash := vfs.CrashCloneCfg{UnsyncedDataPercent: []int{0, 30, 70, 100}[random.IntN(4)], RNG: rand.New(rand.NewPCG(random.Uint64(), 0))}
	cutPower := errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && writesLeft.Add(-1) == 0 {
			h.mu.Lock()
			defer h.mu.Unlock()
			after = disk.CrashClone(crash)
			h.cut = true
		}
		return nil
	})

	r := openRig(t, small(errorfs.Wrap(disk, cutPower), "shelf"))
	h.check(t, r)
	var users sync.WaitGroup
	repeat := func(step func(*rand.Rand)) {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		users.Go(func() {
			for !h.isCut() && !t.Failed() {
				step(own)
			}
		})
	}
	for _, name := range powerFlows {
		f := r.flow(name)
		appended := make(chan struct{}, 4)
		for range 3 {
			repeat(func(random *rand.Rand) {
				h.send(t, f, random)
				select {
				case appended <- struct{}{}:
				default:
				}
			})
		}
		repeat(func(random *rand.Rand) {
			select {
			case <-appended:
				h.dispatch(t, f, random)
			case <-time.After(time.Millisecond):
			}
		})
	}
	repeat(func(*rand.Rand) {
		r.collect(1)
		time.Sleep(time.Millisecond)
	})
	users.Wait()
	expect.Must(0, r.Close())
	if t.Failed() {
		t.FailNow()
	}
	return after
}

// send appends a message, or now and then a ticket, which need not survive.
func (h *history) send(t *testing.T, f *flowRig, random *rand.Rand) {
	serial := h.lastSerial.Add(1)
	var err error
	switch dice := random.IntN(40); {
	case dice < 4:
		_, err = f.appender.Append(&shelf.Message{Kind: shelf.Ticket, Origin: shelf.Origin{Replica: 1, Serial: serial}})
		h.set(either, serial)
	case dice == 4:
		err = f.add(serial, largeSize)
	default:
		err = f.add(serial, 1+random.Int64N(9000))
	}
	if err != nil {
		t.Error(err)
	}
	h.acknowledge(serial)
}

// dispatch delivers or postpones the start of the log and some of the index. Its state counts the delivered messages.
func (h *history) dispatch(t *testing.T, f *flowRig, random *rand.Rand) {
	var leaving []uint64
	messages := expect.Must(f.Read(t.Context(), 0, 40_000))
	c := leaveLog(messages, func(m *shelf.Message) time.Time {
		if random.IntN(3) == 0 {
			return nextWeek
		}
		leaving = append(leaving, m.Origin.Serial)
		return time.Time{}
	})
	for _, e := range expect.Must(f.index()) {
		switch random.IntN(12) {
		case 0:
			c.Moves = append(c.Moves, shelf.Move{Message: &e.Message, From: e.Due, To: e.Due.Add(time.Second)})
		case 1:
			c.Moves = append(c.Moves, shelf.Move{Message: &e.Message, From: e.Due})
			free(&c, &e.Message)
			leaving = append(leaving, e.Message.Origin.Serial)
		}
	}
	c.State = binary.BigEndian.AppendUint64(nil, deliveredCount(t, f)+uint64(len(leaving)))

	h.set(either, leaving...)
	if err := f.commit(c); err != nil {
		t.Error(err)
	}
	h.set(gone, leaving...)
}

func deliveredCount(t *testing.T, f *flowRig) uint64 {
	state, _, err := f.State(t.Context())
	if expect.Must(state, err) == nil {
		return 0
	}
	return binary.BigEndian.Uint64(state)
}

// check compares a store that has just been opened with the history.
func (h *history) check(t *testing.T, r *rig) {
	t.Helper()
	if err := r.Damage(); err != nil {
		t.Fatalf("a loss of power was taken for damage: %v", err)
	}
	found := map[uint64]bool{}
	for _, name := range powerFlows {
		f := r.flow(name)
		messages := expect.Must(f.messages())
		var (
			weight int64
			large  int
		)
		for i := range messages {
			m := &messages[i]
			if found[m.Origin.Serial] {
				t.Fatalf("the message of serial %d is there twice", m.Origin.Serial)
			}
			found[m.Origin.Serial] = true
			weight += m.Weight()
			if m.Kind == shelf.Large {
				large++
			}
			if damaged, err := f.verify(m); damaged || err != nil {
				t.Fatalf("message %d: damaged is %t, error %v", m.Number, damaged, err)
			}
		}
		want := shelf.Tail{Next: deliveredCount(t, f) + uint64(len(messages)), Bytes: weight}
		if tail := expect.Must(f.Tail(t.Context())); tail != want {
			t.Fatalf("flow %s has the tail %+v, but its messages add up to %+v", name, tail, want)
		}
		if bodies := expect.Must(f.Bodies().(interface{ Names() ([]string, error) }).Names()); len(bodies) != large {
			t.Fatalf("flow %s has %d bodies for %d large messages", name, len(bodies), large)
		}
	}

	h.mu.Lock()
	fates := maps.Clone(h.fates)
	h.mu.Unlock()
	for serial, f := range fates {
		if f == present && !found[serial] {
			t.Fatalf("the acknowledged message of serial %d is lost", serial)
		}
		if f == gone && found[serial] {
			t.Fatalf("the delivered message of serial %d has come back", serial)
		}
	}
}
