package offload

import (
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// The properties meet the same cases on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func stock(t *testing.T, published bool) *system {
	app := func(name string, share, cloud engine.Share, gap time.Duration, up, down engine.Size) Application {
		return Application{
			Name: name, Share: &share, CloudShare: cloud, Gap: engine.Duration(gap * time.Second),
			Upload: up * 1000, Download: down * 1000, Length: 1,
		}
	}
	s := &system{Spec: Spec{
		AsPublished: published,
		Applications: []Application{
			app("a", .3, .2, 5, 1500, 25),
			app("b", .2, .2, 30, 1250, 20),
			app("c", .2, .4, 60, 2500, 250),
			app("d", .3, .15, 7, 25, 2000),
		},
		Network: Network{
			Model: "mm1", WLAN: engine.Link{Bandwidth: 200 * engine.Mbit},
			WAN: engine.Link{Bandwidth: 15 * engine.Mbit, Latency: engine.Duration(100 * time.Millisecond)},
		},
	}}
	if err := s.compileApplications(); err != nil {
		t.Fatal(err)
	}
	if err := s.compileNetwork(); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheConstantsOfTheDelayFormula(t *testing.T) {
	for published, want := range map[bool][]float64{true: {5.4, 62.7, 301_875, 165_375}, false: {21.6, 81.5, 1_207_500, 661_500}} {
		m := stock(t, published).formula
		got := []float64{m.wlanGap, m.wanGap, m.up, m.down}
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }) {
			t.Errorf("as published %v: got %v, want %v", published, got, want)
		}
	}
}

func TestPublishedDelays(t *testing.T) {
	s := stock(t, true)
	for h, want := range map[hop]float64{wlanUp: 0.012640, wlanDown: 0.006781, wanUp: 0.169716, wanDown: 0.090753} {
		if got, ok := s.formulaWait(h, 20); !ok || math.Abs(got.Seconds()-want) > 1e-6 {
			t.Errorf("hop %d with 20 devices takes %v (carried: %v), want %g s", h, got, ok, want)
		}
	}
	for h, limit := range map[hop]int{wanUp: 377, wlanUp: 447} {
		_, below := s.formulaWait(h, limit-1)
		if _, at := s.formulaWait(h, limit); !below || at {
			t.Errorf("hop %d should fail from exactly %d devices", h, limit)
		}
	}
}

func TestOnlyAsPublishedDoesLatencyHideOverload(t *testing.T) {
	for _, published := range []bool{true, false} {
		if _, carried := stock(t, published).formulaWait(wanUp, 2000); carried != published {
			t.Errorf("as published %v: an overloaded WAN carries tasks: %v", published, carried)
		}
	}
}

func TestAnApplicationThatNeverUsesTheCloudLeavesTheWANLoaded(t *testing.T) {
	half := application{Application: Application{Gap: engine.Duration(time.Second)}, share: 0.5}
	other := half
	other.CloudShare = 0.1
	if got := correctedMM1([]application{half, other}).wanGap; math.Abs(got-20) > 1e-9 {
		t.Errorf("half the devices send one task in ten seconds, so the gap is 20 s, not %g", got)
	}
}

// A plainPool searches as EdgeCloudSim does, one VM after another.
type plainPool struct {
	room        []booking
	hosts       []host
	host        int
	hostCursors []int32
}

func (p *plainPool) nextFit(need booking) int32 {
	for range p.hosts {
		p.host = (p.host + 1) % len(p.hosts)
		h, cursor := p.hosts[p.host], &p.hostCursors[p.host]
		for range h.end - h.first {
			*cursor = (*cursor + 1) % (h.end - h.first)
			if p.room[h.first+*cursor] >= need {
				return h.first + *cursor
			}
		}
	}
	return -1
}

func (p *plainPool) best(need booking, better func(a, b booking) bool) int32 {
	best := -1
	for slot, room := range p.room {
		if room >= need && (best < 0 || better(room, p.room[best])) {
			best = slot
		}
	}
	return int32(best)
}

func TestFitsChooseAsAPlainSearchWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fast, plain := &pool{}, &plainPool{host: -1}
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 9).Draw(t, "hosts") {
			first := int32(len(fast.vms))
			fast.vms = append(fast.vms, slices.Repeat([]vm{{host: int32(i)}}, size)...)
			fast.hosts = append(fast.hosts, host{first, first + int32(size), first})
		}
		fast.open()
		plain.hosts = fast.hosts
		plain.room = slices.Repeat([]booking{wholeVM}, len(fast.vms))
		plain.hostCursors = slices.Repeat([]int32{-1}, len(fast.hosts))
		for range 150 {
			need := book(rapid.SampledFrom([]engine.Share{0, 0.1, 0.3, 0.5, 1}).Draw(t, "load"))
			got := []int32{fast.nextFit(need), fast.firstFit(0, need), fast.bestFit(need), fast.worstFit(need)}
			want := []int32{
				plain.nextFit(need), plain.best(need, func(_, _ booking) bool { return false }),
				plain.best(need, func(a, b booking) bool { return a < b }), plain.best(need, func(a, b booking) bool { return a > b }),
			}
			if !slices.Equal(got, want) {
				t.Fatalf("next, first, best and worst fit chose %v, want %v", got, want)
			}
			slot := rapid.SampledFrom(got).Draw(t, "choice")
			if slot < 0 { // No VM has room, so empty one.
				slot = rapid.Int32Range(0, int32(len(fast.vms)-1)).Draw(t, "slot")
				need = plain.room[slot] - wholeVM
			}
			fast.take(slot, need)
			plain.room[slot] -= need
		}
	})
}

func TestMeasurementsAreInterpolated(t *testing.T) {
	got, err := interpolate("", []Measurement{{1, 100}, {2, 70}, {5, 10}}, nil)
	if want := (speeds{100, 70, 50, 30, 10}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
