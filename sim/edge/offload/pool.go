package offload

import (
	"math"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A booking is an amount of a VM. Its high 32 bits count billionths of the VM, so that sums are exact. Its low
// 32 bits count the tasks that book nothing, so that among such tasks the VM with most room is the least busy.
type booking int64

const (
	billionth booking = 1 << 32
	wholeVM           = 1e9*billionth + billionth - 1
)

// book returns the booking of one task with the given load.
func book(load engine.Share) booking {
	return max(booking(math.Round(float64(load)*1e9))*billionth, 1)
}

// share converts b to a part of a VM, from 0 to 1.
func (b booking) share() float64 { return float64(b/billionth) / 1e9 }

// A vm is one virtual machine in a run.
type vm struct {
	engine.Processor
	size engine.CPU
	pool *pool
	// slot and host are indexes into pool.vms and pool.hosts.
	slot, host int32
	// site is -1 outside the edge.
	site int32
	// billionths and unbooked are the sums of the two halves of the running tasks' bookings. They are kept apart
	// because a VM that was chosen ahead of time can be overbooked by more than a booking holds.
	billionths, unbooked int64
}

// A host is a range of a pool's VMs: the slots from first up to, but not including, end.
type host struct {
	first, end int32
	// cursor is the slot at which nextFit starts to look.
	cursor int32
}

// A pool is the set of VMs that one task may choose from. Every fit takes logarithmic time.
type pool struct {
	// vms is a part of world.vms, which begins there at the index first.
	vms   []vm
	first int32
	hosts []host
	// room is a binary tree in an array: the root is room[1], and the children of i are 2i and 2i+1. The leaves
	// fill the second half, and have each VM's free room. A parent has the larger value of its children.
	room []booking
	// ranked sorts the VMs by their room. It is nil until bestFit is first called.
	ranked *btree.BTreeG[ranking]
	// cursor is the host at which nextFit starts to look.
	cursor int32
	// booked is the sum of the running tasks' bookings, in VMs.
	booked  float64
	running int
}

// A ranking is a VM's entry in pool.ranked.
type ranking struct {
	room booking
	slot int32
}

// open builds the tree, with every VM empty. It is called once the pool has all its VMs.
func (p *pool) open() {
	leaves := 1 << bits.Len(uint(max(len(p.vms), 1)-1)) // the next power of two
	p.room = make([]booking, 2*leaves)
	for slot := range p.vms {
		p.setRoom(int32(slot), wholeVM)
	}
}

// load returns the mean share of the VMs that is booked. Rounding keeps the drift of the sum from tipping a comparison.
func (p *pool) load() float64 { return max(math.Round(1e9*p.booked/float64(len(p.vms)))/1e9, 0) }

func (p *pool) roomOf(slot int32) booking { return p.room[len(p.room)/2+int(slot)] }

// take books an amount of a VM, or frees it if negative.
func (p *pool) take(slot int32, amount booking) {
	v := &p.vms[slot]
	v.billionths += int64(amount / billionth)
	v.unbooked += int64(amount % billionth)
	room := booking(0)
	if v.billionths <= int64(wholeVM/billionth) {
		room = wholeVM - booking(v.billionths)*billionth - booking(v.unbooked)
	}
	p.setRoom(slot, room)
}

func (p *pool) setRoom(slot int32, room booking) {
	i := len(p.room)/2 + int(slot)
	if p.ranked != nil {
		p.ranked.Delete(ranking{p.room[i], slot})
		p.ranked.Set(ranking{room, slot})
	}
	p.room[i] = room
	// Update the ancestors, until one does not change. i^1 is the sibling of i.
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
	// Move right and up, to the first subtree that has room.
	for p.room[i] < need {
		i++
		if i&(i-1) == 0 { // A power of two begins the next level, so the search has passed the right edge.
			return -1
		}
		i >>= bits.TrailingZeros(uint(i)) // Climb while i is a left child.
	}
	// Descend to that subtree's first leaf that has room.
	for i < leaves {
		i *= 2
		if p.room[i] < need {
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
	// Find the first host with room from the pool's cursor, wrapping round.
	slot := p.firstFit(p.hosts[p.cursor].first, need)
	if slot < 0 {
		slot = p.firstFit(0, need)
	}
	// On that host, prefer a VM at or after the host's own cursor.
	h := &p.hosts[p.vms[slot].host]
	if later := p.firstFit(max(h.cursor, slot), need); later >= 0 && later < h.end {
		slot = later
	}
	h.cursor = slot + 1
	if h.cursor == h.end {
		h.cursor = h.first
	}
	p.cursor = p.vms[slot].host + 1
	if int(p.cursor) == len(p.hosts) {
		p.cursor = 0
	}
	return slot
}

// worstFit returns the first slot with most room, or -1 if that is less than need.
func (p *pool) worstFit(need booking) int32 { return p.firstFit(0, max(need, p.room[1])) }

// bestFit returns the first slot with the least room that is enough, or -1.
func (p *pool) bestFit(need booking) int32 {
	if p.ranked == nil {
		p.ranked = btree.NewBTreeGOptions(func(a, b ranking) bool {
			return a.room < b.room || (a.room == b.room && a.slot < b.slot)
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
