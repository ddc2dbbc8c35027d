package strategy

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/strict"
)

// Dice decide which messages are lost. They hold no state: a draw is a hash of what it may depend on,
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
)

// draw returns a number in [0, 1) for the message with this key or, when it has none, this position.
func (d Dice) draw(position int, key []byte) float64 {
	var hash uint64
	if len(key) > 0 {
		hash = mix(mix(d.flow, forKey), xxhash.Sum64(key))
	} else {
		hash = mix(mix(d.round, forPosition), uint64(position))
	}
	return float64(hash>>11) / (1 << 53)
}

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

// loss is what a window loses: discard exactly, and each other message by chance.
type loss struct {
	chance  float64
	discard amount
}

func compileLoss(dropout *float64, discard Amount, inherited float64) (l loss, err error) {
	if dropout == nil && discard == "" {
		return loss{chance: inherited}, nil
	}
	if dropout != nil {
		l.chance = *dropout
	}
	if discard != "" {
		if l.discard, err = parseAmount(discard); err != nil {
			return l, strict.At("discard", err)
		}
	}
	return l, checkDropout(l.chance)
}

func checkDropout(chance float64) error {
	if chance >= 0 && chance <= 1 {
		return nil
	}
	return strict.Errorf("dropout", "a chance is between 0 and 1 (0.3 loses 30%%), not %v", chance)
}
