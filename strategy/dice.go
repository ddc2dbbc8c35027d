package strategy

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/splitmix"
)

// Dice decide which messages are lost, and how long they wait. They hold no state: a draw is a hash of what it may depend on,
// so it is the same in any order, after a restart, and on every machine.
type Dice struct {
	flow  uint64 // from the seed and the flow
	round uint64 // from the seed, the flow and the round
}

// NewDice returns a flow's dice, bound to round 0.
func NewDice(seed int64, flow string) Dice {
	return Dice{flow: splitmix.At(splitmix.At(0, uint64(seed)), xxhash.Sum64String(flow))}.Round(0)
}

// Round returns the dice bound to the flow's round (or batch) with this number.
func (d Dice) Round(index int) Dice {
	d.round = splitmix.At(splitmix.At(d.flow, forRound), uint64(index))
	return d
}

// Each use of the dice has its own stream. Changing these numbers changes every user's drops.
const (
	forRound = iota + 1
	forKey
	forPosition
	forShuffle
	forDevice
	forDelay
	forSpacing
	forDeviceRound
)

// hash returns the number from which a message's draws are made. It comes from the message's device if per asks
// for that, and otherwise from its key. A message without either goes by its position in the round.
func (d Dice) hash(m *Message, per Per) uint64 {
	switch {
	case per == PerDeviceRound && len(m.Device) > 0:
		return splitmix.At(splitmix.At(d.round, forDeviceRound), xxhash.Sum64(m.Device))
	case per == PerDevice && len(m.Device) > 0:
		return splitmix.At(splitmix.At(d.flow, forDevice), xxhash.Sum64(m.Device))
	case len(m.Key) > 0:
		return splitmix.At(splitmix.At(d.flow, forKey), xxhash.Sum64(m.Key))
	}
	return splitmix.At(splitmix.At(d.round, forPosition), uint64(m.Position))
}

// shuffle returns where position i goes in a permutation of the n positions of a window.
//
// A Feistel network permutes the numbers of some even count of bits without a table. Applying it again
// until the result is below n keeps it a permutation, and takes under four passes on average.
func (d Dice) shuffle(window, i, n int) int {
	const passes = 8 // small windows have few bits to stir, and come out uneven with fewer
	seed := splitmix.At(splitmix.At(d.round, forShuffle), uint64(window))
	half := (bits.Len(uint(n-1)) + 1) / 2
	mask := uint64(1)<<half - 1
	x := uint64(i)
	for {
		left, right := x>>half, x&mask
		for pass := range uint64(passes) {
			left, right = right, (left+splitmix.At(seed, right*passes+pass))&mask
		}
		x = left<<half | right
		if x < uint64(n) {
			return int(x)
		}
	}
}
