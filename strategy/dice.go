package strategy

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Dice decide which messages are lost, and how long they wait. They hold no state: a draw is a hash of what it may depend on,
// so it is the same in any order, after a restart, and on every machine.
type Dice struct {
	flow  uint64 // from the seed and the flow
	round uint64 // from those and the round
}

// NewDice returns a flow's dice, bound to round 0.
func NewDice(seed int64, flow string) Dice {
	return Dice{flow: mix(mix(0, uint64(seed)), xxhash.Sum64String(flow))}.Round(0)
}

// Round returns the dice bound to the flow's round (or batch) with this number.
func (d Dice) Round(index int) Dice {
	d.round = mix(mix(d.flow, forRound), uint64(index))
	return d
}

// Each use of the dice has its own stream. Changing these numbers, or mix, changes every user's drops.
const (
	forRound = iota + 1
	forKey
	forPosition
	forShuffle
	forDevice
	forDelay
	forSpacing
)

// hash stands for a message: for its device if that is asked for, else its key, else its position.
func (d Dice) hash(m *Message, perDevice bool) uint64 {
	switch {
	case perDevice && len(m.Device) > 0:
		return mix(mix(d.flow, forDevice), xxhash.Sum64(m.Device))
	case len(m.Key) > 0:
		return mix(mix(d.flow, forKey), xxhash.Sum64(m.Key))
	}
	return mix(mix(d.round, forPosition), uint64(m.Position))
}

// uniform turns a hash into a number in [0, 1).
func uniform(hash uint64) float64 { return float64(hash>>11) / (1 << 53) }

// shuffle returns where position i goes in a permutation of the n positions of a window.
//
// A Feistel network permutes the numbers of some even count of bits without a table. Applying it again
// until the result is below n keeps it a permutation, and takes under four passes on average.
func (d Dice) shuffle(window, i, n int) int {
	const passes = 8 // small windows have few bits to stir, and come out uneven with fewer
	seed := mix(mix(d.round, forShuffle), uint64(window))
	half := (bits.Len(uint(n-1)) + 1) / 2
	mask := uint64(1)<<half - 1
	for x := uint64(i); ; {
		left, right := x>>half, x&mask
		for pass := range uint64(passes) {
			left, right = right, (left+mix(seed, right*passes+pass))&mask
		}
		x = left<<half | right
		if x < uint64(n) {
			return int(x)
		}
	}
}

// mix returns output number i of the SplitMix64 generator that starts from seed.
func mix(seed, i uint64) uint64 {
	z := seed + (i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
