// Package splitmix makes draws that hold no state, so that each is the same in any order and on every
// machine. Changing it changes every user's drops, delays and synthetic data.
package splitmix

// At returns output number i of the SplitMix64 generator that starts from seed.
func At(seed, i uint64) uint64 {
	z := seed + (i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Uniform turns a draw into a number in [0, 1).
func Uniform(draw uint64) float64 { return float64(draw>>11) / (1 << 53) }
