package fleet

import "math/bits"

// A pool knows which devices can be selected: those that are neither busy nor offline. It numbers the devices of all
// grades in one row. It takes a few bits for each device, and each change or pick takes logarithmic time.
type pool struct {
	busy, offline []uint64
	// counts is a Fenwick tree, counted from 1, of how many devices in each word of those sets are free.
	counts []int32
	free   int
}

func newPool(devices int) *pool {
	words := devices/64 + 1
	p := &pool{busy: make([]uint64, words), offline: make([]uint64, words), counts: make([]int32, words+1)}
	p.busy[words-1] = ^uint64(0) << (devices % 64) // These bits stand for no device.
	for word := range words {
		p.count(word, bits.OnesCount64(p.freeIn(word)))
	}
	return p
}

func (p *pool) freeIn(word int) uint64 { return ^(p.busy[word] | p.offline[word]) }

func (p *pool) isFree(device int) bool { return p.freeIn(device/64)>>(device%64)&1 == 1 }

func (p *pool) setBusy(device int, busy bool)       { p.set(p.busy, device, busy) }
func (p *pool) setOffline(device int, offline bool) { p.set(p.offline, device, offline) }

func (p *pool) set(set []uint64, device int, member bool) {
	word, bit := device/64, uint64(1)<<(device%64)
	before := bits.OnesCount64(p.freeIn(word))
	set[word] &^= bit
	if member {
		set[word] |= bit
	}
	p.count(word, bits.OnesCount64(p.freeIn(word))-before)
}

// count adds to the number of free devices in a word.
func (p *pool) count(word, change int) {
	p.free += change
	for i := word + 1; i < len(p.counts); i += i & -i {
		p.counts[i] += int32(change)
	}
}

// freeBefore returns how many free devices have lower numbers than device.
func (p *pool) freeBefore(device int) int {
	n := bits.OnesCount64(p.freeIn(device/64) & (1<<(device%64) - 1))
	for i := device / 64; i > 0; i -= i & -i {
		n += int(p.counts[i])
	}
	return n
}

// nthFree returns the free device that has n free devices before it.
func (p *pool) nthFree(n int) int {
	word := 0
	for step := 1 << bits.Len(uint(len(p.counts))); step > 0; step /= 2 {
		if next := word + step; next < len(p.counts) && int(p.counts[next]) <= n {
			word = next
			n -= int(p.counts[next])
		}
	}
	free := p.freeIn(word)
	for range n {
		free &= free - 1 // This clears the lowest bit that is set.
	}
	return 64*word + bits.TrailingZeros64(free)
}
