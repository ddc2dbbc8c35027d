package strategy_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/strategy"
)

func noKey(int) []byte       { return nil }
func deviceKey(i int) []byte { return fmt.Append(nil, "device-", i) }

// lost returns the positions that s drops.
func lost(s *strategy.Schedule, dice strategy.Dice, key func(int) []byte) (positions []int) {
	for i := range s.Len() {
		if s.Dropped(i, dice, key(i)) {
			positions = append(positions, i)
		}
	}
	return positions
}

// Users repeat experiments by their seed, so these draws may never change.
func TestDrawsArePinned(t *testing.T) {
	dice := strategy.NewDice(7, "updates").Round(3)
	dropout := load(t, `dropout: 0.3`).Schedule(0, 20, closed)
	discard := load(t, `points: [{at: 0s, send: 100%, discard: 5}]`).Schedule(0, 20, closed)
	got := fmt.Sprint(lost(dropout, dice, noKey), lost(dropout, dice, deviceKey), lost(discard, dice, noKey))
	if want := "[1 5 6 9 13 15 16] [1 3 9 10 11 12 19] [7 11 12 13 14]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDropoutIsFairAndFollowsSeedFlowAndRound(t *testing.T) {
	const n = 100_000
	s := load(t, `dropout: 0.3`).Schedule(0, n, closed)
	var seen [][]int
	for _, dice := range []strategy.Dice{
		strategy.NewDice(1, "a"), strategy.NewDice(2, "a"), strategy.NewDice(1, "b"), strategy.NewDice(1, "a").Round(1),
	} {
		got := lost(s, dice, noKey)
		repeated := slices.ContainsFunc(seen, func(other []int) bool { return slices.Equal(other, got) })
		if math.Abs(float64(len(got))-0.3*n) > 600 || repeated {
			t.Errorf("%v loses %d of %d, or the same ones as other dice", dice, len(got), n)
		}
		seen = append(seen, got)
	}
}

func TestKeyedDrawsIgnoreRoundAndPosition(t *testing.T) {
	s := load(t, `dropout: 0.5`).Schedule(0, 1, closed)
	rapid.Check(t, func(t *rapid.T) {
		dice, key := strategy.NewDice(rapid.Int64().Draw(t, "seed"), "a"), rapid.SliceOfN(rapid.Byte(), 1, 99).Draw(t, "key")
		if s.Dropped(0, dice, key) != s.Dropped(rapid.IntRange(0, 1e9).Draw(t, "i"), dice.Round(rapid.Int().Draw(t, "round")), key) {
			t.Fatal("the same key met two fates")
		}
	})
}

func TestDiscardIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := rapid.IntRange(0, 2000).Draw(t, "first"), 10*rapid.IntRange(0, 200).Draw(t, "second")
		discard := rapid.IntRange(0, 2000).Draw(t, "discard")
		s := load(t, fmt.Sprintf(`points: [{at: 0s, send: %d, discard: %d}, {at: 1s, send: %d, discard: 30%%}]`, first, discard, second))
		got := lost(s.Schedule(0, first+second, closed), strategy.NewDice(rapid.Int64().Draw(t, "seed"), "a"), deviceKey)
		if early, _ := slices.BinarySearch(got, first); early != min(discard, first) || len(got)-early != second*3/10 {
			t.Fatalf("lost %d and %d", early, len(got)-early)
		}
	})
}

func TestDiscardFavoursNoPosition(t *testing.T) {
	const rounds = 20_000
	for _, n := range []int{2, 3, 10} {
		s, times := load(t, `points: [{at: 0s, send: 100%, discard: 1}]`).Schedule(0, n, closed), make([]float64, n)
		for round := range rounds {
			times[lost(s, strategy.NewDice(1, "a").Round(round), noKey)[0]]++
		}
		if mean := rounds / float64(n); max(slices.Max(times)-mean, mean-slices.Min(times)) > 4*math.Sqrt(mean) {
			t.Errorf("positions were discarded %v times", times)
		}
	}
}

func TestOwnLossOverridesTheStrategys(t *testing.T) {
	s := load(t, `{dropout: 1, points: [{at: 0s, send: 1, dropout: 0}, {at: 1s, send: 1}, {at: 2s, send: 1, discard: 0}]}`)
	if got := lost(s.Schedule(0, 3, closed), strategy.NewDice(1, "a"), noKey); !slices.Equal(got, []int{1}) {
		t.Errorf("lost %v, want only the second", got)
	}
}
