package alloc_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/alloc"
)

var cpu, high = alloc.Resource{Kind: alloc.CPU}, alloc.PhonesOf("high")

func TestPoolChangesAreWholeAndSafeToRepeat(t *testing.T) {
	amounts := rapid.Custom(func(t *rapid.T) alloc.Amounts {
		return alloc.Amounts{cpu: rapid.Int64Range(0, 6).Draw(t, "cpu"), high: rapid.Int64Range(0, 3).Draw(t, "phones")}
	})
	owners := rapid.SampledFrom([]string{"a", "b", "c", "d"})
	rapid.Check(t, func(t *rapid.T) {
		var pool alloc.Pool
		capacity, held := alloc.Amounts{}, map[string]alloc.Amounts{}
		frozen := func(r alloc.Resource) (total int64) {
			for _, a := range held {
				total += a[r]
			}
			return total
		}
		t.Repeat(map[string]func(*rapid.T){
			"resize": func(t *rapid.T) {
				capacity = amounts.Draw(t, "capacity")
				pool.Resize(capacity)
			},
			"freeze": func(t *rapid.T) {
				owner, need := owners.Draw(t, "owner"), amounts.Draw(t, "need")
				want := need[cpu] <= max(0, capacity[cpu]-frozen(cpu)) && need[high] <= max(0, capacity[high]-frozen(high))
				if held[owner] != nil {
					want = maps.Equal(held[owner], need)
				}
				for range 2 {
					if err := pool.Freeze(owner, need); (err == nil) != want {
						t.Fatalf("got %v, want success: %v", err, want)
					}
				}
				if want {
					held[owner] = need
				}
			},
			"release": func(t *rapid.T) {
				owner := owners.Draw(t, "owner")
				pool.Release(owner)
				pool.Release(owner)
				delete(held, owner)
			},
			"": func(t *rapid.T) {
				for _, r := range []alloc.Resource{cpu, high} {
					if pool.Frozen()[r] != frozen(r) || pool.Free()[r] != max(0, capacity[r]-frozen(r)) {
						t.Fatalf("%v frozen and %v free, of %v with %v held", pool.Frozen(), pool.Free(), capacity, held)
					}
				}
			},
		})
	})
}

func TestAmounts(t *testing.T) {
	bundle := alloc.Bundle("http://ray:8265", 0.1, 1e9, 0)
	need := alloc.Amounts{alloc.PhonesOf("very high"): 2}
	need.Add(bundle, 30)
	var stored alloc.Amounts
	if data, err := json.Marshal(need); err != nil || json.Unmarshal(data, &stored) != nil || !maps.Equal(stored, need) {
		t.Errorf("%v came back as %v (%v)", need, stored, err)
	}
	cluster := alloc.Bundle("http://ray:8265", 3, 8e9, 0)
	const shortage = "memory on http://ray:8265: it needs 30 GB and can have 8.0 GB"
	if err := cluster.Lacks(need); cluster.Holds(bundle) != 8 || err == nil || err.Error() != shortage {
		t.Errorf("holds %d, and lacks %v", cluster.Holds(bundle), err)
	}
	huge := alloc.Amounts{}
	huge.Add(bundle, 1<<62)
	if cluster.Covers(huge) {
		t.Errorf("overflow: %v", huge)
	}
}

// A scheduler is a pool and a queue at work.
type scheduler struct {
	alloc.Pool
	queue    alloc.Queue
	arrivals uint64
	running  []uint64
}

func (s *scheduler) submit(priority int, need alloc.Amounts) uint64 {
	s.arrivals++
	s.queue.Add(alloc.Request{Priority: priority, Arrival: s.arrivals, Need: need})
	return s.arrivals
}

func (s *scheduler) schedule(t rapid.TB) {
	for {
		r, ok := s.queue.Next(&s.Pool)
		if !ok {
			return
		}
		if err := s.Freeze(strconv.FormatUint(r.Arrival, 10), r.Need); err != nil {
			t.Fatalf("request %d does not fit: %v", r.Arrival, err)
		}
		s.queue.Started(r, &s.Pool)
		s.running = append(s.running, r.Arrival)
	}
}

func (s *scheduler) finishEarliest() {
	s.Release(strconv.FormatUint(s.running[0], 10))
	s.running = s.running[1:]
}

func TestGreedyByPriorityAmongThoseThatFit(t *testing.T) {
	var s scheduler
	s.Resize(alloc.Amounts{cpu: 10})
	s.submit(1, alloc.Amounts{cpu: 2})
	s.submit(9, alloc.Amounts{cpu: 6})
	s.submit(9, alloc.Amounts{cpu: 5}) // does not fit beside the one before
	s.submit(5, alloc.Amounts{cpu: 2})
	s.submit(10, alloc.Amounts{high: 1}) // there are no phones
	s.submit(1, alloc.Amounts{cpu: 2})
	s.schedule(t)
	if !slices.Equal(s.running, []uint64{2, 4, 1}) || s.queue.Len() != 3 {
		t.Errorf("started %v", s.running)
	}
}

func TestALargeTaskIsNeverStarved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s scheduler
		s.Resize(alloc.Amounts{cpu: 4})
		s.submit(10, alloc.Amounts{high: 1}) // can never run, and must hold nobody up
		small := func() { s.submit(rapid.IntRange(0, 10).Draw(t, "priority"), alloc.Amounts{cpu: 1}) }
		for range 4 {
			small()
		}
		s.schedule(t)
		large := s.submit(rapid.IntRange(0, 10).Draw(t, "large"), alloc.Amounts{cpu: 4})
		for range alloc.Patience + 4 {
			small()
			small()
			s.finishEarliest()
			s.schedule(t)
			if slices.Contains(s.running, large) {
				return
			}
		}
		t.Fatalf("the large task still waits, while %v run", s.running)
	})
}
