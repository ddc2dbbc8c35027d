package strategy

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
)

// wholeShare is 100%. Shares are integers so that those which sum to 100% on paper do so here.
const wholeShare = 1_000_000_000_000

// amount is a compiled Amount. At most one of its fields is set.
type amount struct {
	count int
	share int64 // out of wholeShare
}

func parseAmount(a Amount) (amount, error) {
	const maxCount = 1 << 53 // up to which a float64 holds every whole number
	digits, isShare := strings.CutSuffix(strings.TrimSpace(string(a)), "%")
	x, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	isNumber := err == nil && x >= 0
	isCount := x == math.Trunc(x) && x < maxCount
	switch {
	case !isNumber, !isShare && !isCount:
		return amount{}, fmt.Errorf("%.40q is neither a number of messages, such as 2000, nor a share, such as 30%%", a)
	case !isShare:
		return amount{count: int(x)}, nil
	case x > 100:
		return amount{}, fmt.Errorf("%.40s is over 100%%", a)
	}
	return amount{share: int64(math.Round(x * (wholeShare / 100)))}, nil
}

// of returns how many of n messages a stands for, to the nearest one.
func (a amount) of(n int) int {
	if a.share == 0 {
		return min(a.count, n)
	}
	// The product may need more than 64 bits.
	hi, lo := bits.Mul64(uint64(n), uint64(a.share))
	count, rest := bits.Div64(hi, lo, wholeShare)
	if rest >= wholeShare/2 {
		count++
	}
	return int(count)
}

// Of returns the number that a gives, or its share of n to the nearest one.
func (a Amount) Of(n int) (int, error) {
	parsed, err := parseAmount(a)
	if parsed.share == 0 {
		return parsed.count, err
	}
	return parsed.of(n), nil
}
