package offload

import (
	"math"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A booking is an amount of a VM. Its high half counts billionths, so that sums are exact. Its low
// half counts the tasks that book nothing, so that the VM with most room is also the least busy.
type booking int64

const (
	billionth booking = 1 << 32
	wholeVM           = 1e9*billionth + billionth - 1
)

func book(load engine.Share) booking {
	return max(booking(math.Round(float64(load)*1e9))*billionth, 1)
}

func (b booking) share() float64 { return float64(b/billionth) / 1e9 }

type vm struct {
	engine.Processor
	size engine.CPU
	pool *pool
	slot int32 // in the pool
	host int32 // in the pool
	site int32 // -1 outside the edge
}

type host struct {
	first, end int32 // its VMs' slots
	cursor     int32 // the slot where next fit starts to look
}

// A pool is the VMs that one task may choose from. Every fit takes logarithmic time.
type pool struct {
	vms   []vm
	first int32 // the number of vms[0] in the world
	hosts []host
	// room is a tournament: the leaves, in its second half, have each VM's room, and a parent the
	// larger of its children's.
	room    []booking
	ranked  *btree.BTreeG[ranking] // made when best fit is first asked for
	cursor  int32                  // the host where next fit starts to look
	booked  float64                // in VMs
	running int
}

type ranking struct {
	room booking
	slot int32
}

// open is called once the pool has all its VMs.
func (p *pool) open() {
	p.room = make([]booking, 2<<bits.Len(uint(max(len(p.vms), 1)-1)))
	for slot := range p.vms {
		p.take(int32(slot), -wholeVM)
	}
}

func (p *pool) roomOf(slot int32) booking { return p.room[len(p.room)/2+int(slot)] }

// take books an amount of a VM, or frees it if negative.
func (p *pool) take(slot int32, amount booking) {
	i := len(p.room)/2 + int(slot)
	if p.ranked != nil {
		p.ranked.Delete(ranking{p.room[i], slot})
		p.ranked.Set(ranking{p.room[i] - amount, slot})
	}
	p.room[i] -= amount
	for ; i > 1; i /= 2 {
		most := max(p.room[i], p.room[i^1])
		if p.room[i/2] == most {
			break
		}
		p.room[i/2] = most
	}
}

// firstFit returns the first slot from the given one that has room for need, or -1.
func (p *pool) firstFit(from int32, need booking) int32 {
	if int(from) >= len(p.vms) || p.room[1] < need {
		return -1
	}
	leaves := len(p.room) / 2
	i := leaves + int(from)
	for p.room[i] < need {
		if i++; i&(i-1) == 0 { // past the right edge
			return -1
		}
		i >>= bits.TrailingZeros(uint(i))
	}
	for i < leaves {
		if i *= 2; p.room[i] < need {
			i++
		}
	}
	return int32(i - leaves)
}

// nextFit takes the hosts in turn, and each host's VMs in turn.
func (p *pool) nextFit(need booking) int32 {
	if p.room[1] < need {
		return -1
	}
	slot := p.firstFit(p.hosts[p.cursor].first, need)
	if slot < 0 {
		slot = p.firstFit(0, need)
	}
	h := &p.hosts[p.vms[slot].host]
	if later := p.firstFit(max(h.cursor, slot), need); later >= 0 && later < h.end {
		slot = later
	}
	if h.cursor = slot + 1; h.cursor == h.end {
		h.cursor = h.first
	}
	if p.cursor = p.vms[slot].host + 1; int(p.cursor) == len(p.hosts) {
		p.cursor = 0
	}
	return slot
}

func (p *pool) worstFit(need booking) int32 { return p.firstFit(0, max(need, p.room[1])) }

func (p *pool) bestFit(need booking) int32 {
	if p.ranked == nil {
		p.ranked = btree.NewBTreeGOptions(func(a, b ranking) bool {
			return a.room < b.room || a.room == b.room && a.slot < b.slot
		}, btree.Options{NoLocks: true})
		for slot := range int32(len(p.vms)) {
			p.ranked.Set(ranking{p.roomOf(slot), slot})
		}
	}
	best := int32(-1)
	p.ranked.Ascend(ranking{room: need}, func(r ranking) bool {
		best = r.slot
		return false
	})
	return best
}
