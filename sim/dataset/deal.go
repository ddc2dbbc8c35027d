package dataset

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/simdc/deviceflow/internal/strict"
)

const (
	maxRows = math.MaxInt32
	// maxDirichletDraws bounds the product of labels and devices, and so the time of a deal, to about a minute.
	maxDirichletDraws = 1_000_000_000
)

// asksForDeal reports whether the spec has a key that only a deal of rows uses.
func (s Spec) asksForDeal() bool { return s.Dirichlet != nil || s.Shards != nil || s.Test != nil }

func (s Spec) checkDeal() error {
	switch {
	case s.Dirichlet != nil && s.Shards != nil:
		return errors.New("give dirichlet or shards, not both")
	case s.Dirichlet != nil && !(*s.Dirichlet >= 1e-6 && *s.Dirichlet <= 1e6):
		return strict.Errorf("dirichlet", "must be from 0.000001 to 1,000,000 (0.1 is very uneven, 100 nearly even), not %v", *s.Dirichlet)
	case s.Shards != nil && (*s.Shards < 1 || *s.Shards > 1e6):
		return strict.Errorf("shards", "is how many each device gets, from 1 to 1,000,000, not %d", *s.Shards)
	case s.Test != nil && !isShareOrCount(*s.Test):
		return strict.Errorf("test", "must be a share of the rows below 1, such as 0.2, or a number of rows, not %v", *s.Test)
	case s.Device != "" && s.asksForDeal():
		return strict.Errorf("device", "splits the rows by a column, so dirichlet, shards and test cannot deal them too")
	case s.TestDevices != nil && (s.Labels != "" || s.asksForDeal()):
		return strict.Errorf("test_devices", "rows that are dealt are held out with `test`, as in test: 0.2")
	}
	return nil
}

func isShareOrCount(x float64) bool { return x >= 0 && x <= maxRows && (x < 1 || x == math.Trunc(x)) }

// deal holds some rows out, and gives each of the others to one device. Every device gets at least one. A row is an
// index of classes, and each result lists its rows in ascending order.
func (s Spec) deal(ctx context.Context, classes []uint32, defaultTest float64, o Options) (hands [][]uint32, test []uint32, _ error) {
	heldOut := defaultTest
	if s.Test != nil {
		heldOut = *s.Test
	}
	if heldOut < 1 {
		heldOut = math.Round(heldOut * float64(len(classes)))
	}
	needed := int64(o.Devices)
	if s.Shards != nil {
		needed *= int64(*s.Shards)
	}
	if needed+int64(heldOut) > int64(len(classes)) {
		return nil, nil, fmt.Errorf("%s has %d rows, and the task needs at least %d for its %d devices, and %.0f to test",
			s.File(), len(classes), needed, o.Devices, heldOut)
	}

	random := rand.New(rand.NewPCG(uint64(o.Seed), xxhash.Sum64String(o.Name)))
	rows := make([]uint32, len(classes))
	for i := range rows {
		rows[i] = uint32(i)
	}
	shuffle(random, rows)
	test, rows = rows[:int(heldOut)], rows[int(heldOut):]

	switch {
	case s.Dirichlet != nil:
		var err error
		if hands, err = dealByDirichlet(ctx, random, byClass(rows, classes), o.Devices, *s.Dirichlet); err != nil {
			return nil, nil, err
		}
	case s.Shards != nil:
		hands = dealShards(random, byClass(rows, classes), o.Devices, *s.Shards)
	default:
		hands = cut(rows, o.Devices)
	}
	for _, hand := range hands {
		slices.Sort(hand)
	}
	slices.Sort(test)
	return hands, test, nil
}

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

// byClass groups rows by their classes, and keeps their order within each.
func byClass(rows, classes []uint32) [][]uint32 {
	groups := make([][]uint32, slices.Max(classes)+1)
	for _, row := range rows {
		groups[classes[row]] = append(groups[classes[row]], row)
	}
	return groups
}

// cut divides rows into n parts whose sizes differ by at most one.
func cut(rows []uint32, n int) [][]uint32 {
	parts := make([][]uint32, n)
	boundary := func(i int) int64 { return int64(i) * int64(len(rows)) / int64(n) }
	for i := range parts {
		parts[i] = rows[boundary(i):boundary(i+1)]
	}
	return parts
}

// dealShards sorts the rows by class, cuts them into equal shards, and gives each device some at random.
func dealShards(random *rand.Rand, groups [][]uint32, devices, each int) (hands [][]uint32) {
	shards := cut(slices.Concat(groups...), devices*each)
	shuffle(random, shards)
	for own := range slices.Chunk(shards, each) {
		hands = append(hands, slices.Concat(own...))
	}
	return hands
}

// dealByDirichlet divides each class among the devices, in shares that are drawn from a symmetric Dirichlet distribution.
func dealByDirichlet(ctx context.Context, random *rand.Rand, groups [][]uint32, devices int, alpha float64) ([][]uint32, error) {
	if int64(len(groups))*int64(devices) > maxDirichletDraws {
		return nil, strict.Errorf("dirichlet",
			"%d labels are too many for %d devices; put the labels into bins first", len(groups), devices)
	}
	hands := make([][]uint32, devices)
	shares := make([]float64, devices)
	for _, rows := range groups {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		drawDirichlet(random, alpha, shares)
		// The random start makes rounding favor no device.
		boundary, dealt := random.Float64(), 0
		for device, share := range shares {
			boundary += share * float64(len(rows))
			end := min(int(boundary), len(rows))
			if device == devices-1 {
				end = len(rows)
			}
			hands[device] = append(hands[device], rows[dealt:end]...)
			dealt = end
		}
	}
	fillEmptyHands(hands)
	return hands, nil
}

// drawDirichlet fills shares, which then sum to 1. It works with logarithms, since for a small alpha every draw from
// the gamma distribution could round to zero.
func drawDirichlet(random *rand.Rand, alpha float64, shares []float64) {
	gamma := distuv.Gamma{Alpha: alpha + 1, Beta: 1, Src: random}
	for i := range shares {
		shares[i] = math.Log(gamma.Rand()) - random.ExpFloat64()/alpha
	}
	total := floats.LogSumExp(shares)
	for i := range shares {
		shares[i] = math.Exp(shares[i] - total)
	}
}

// fillEmptyHands gives each empty hand one row, from the hands that have more than the mean, in turn.
func fillEmptyHands(hands [][]uint32) {
	total := 0
	for _, hand := range hands {
		total += len(hand)
	}
	mean := total / len(hands)
	var donors []int
	for device, hand := range hands {
		if len(hand) > mean {
			donors = append(donors, device)
		}
	}
	for device := range hands {
		if len(hands[device]) > 0 {
			continue
		}
		donor := donors[0]
		last := len(hands[donor]) - 1
		hands[device] = []uint32{hands[donor][last]}
		hands[donor] = hands[donor][:last]
		if donors = donors[1:]; last > mean {
			donors = append(donors, donor)
		}
	}
}
