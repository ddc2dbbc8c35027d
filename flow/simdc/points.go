package simdc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/strategy"
)

// timing is SimDC's specific_timing, which becomes points.
type timing struct {
	schedule
	Timings json.RawMessage `json:"timings"`
	Amounts []int           `json:"amounts"`
}

func (t *timing) spec(total int) (spec strategy.Spec, err error) {
	if spec.TimeZone, err = t.check(len(t.Amounts)); err != nil {
		return spec, err
	}
	for i, amount := range t.Amounts {
		p := strategy.Point{Send: strategy.Amount(strconv.Itoa(amount))}
		p.Dropout, p.Discard = t.drops(i)
		spec.Points = append(spec.Points, p)
		total -= amount
	}
	switch {
	case total != 0:
		return spec, strict.Errorf("amounts", "must add up to total_dispatch_amount, and are off by %d", -total)
	case spec.TimeZone == "":
		err = t.placeRelative(spec.Points)
	default:
		err = t.placeAbsolute(spec.Points)
	}
	return spec, strict.At("timings", err)
}

// placeRelative sets each point's time. It adds the timings up, since in SimDC each is the wait since the point before.
func (t *timing) placeRelative(points []strategy.Point) error {
	var waits []float64
	if json.Unmarshal(t.Timings, &waits) != nil || len(waits) != len(points) || slices.Min(waits) < 0 {
		return fmt.Errorf("expected %d waits in seconds, one for each amount", len(points))
	}
	var at float64
	for i, wait := range waits {
		at += wait
		points[i].At = strategy.After(seconds(at))
	}
	return nil
}

func seconds(s float64) time.Duration {
	return time.Duration(math.Round(min(s, 1e9)*1e6)) * time.Microsecond
}

// placeAbsolute sets each point's timestamps. It also sorts the points by their first, as SimDC does.
func (t *timing) placeAbsolute(points []strategy.Point) error {
	var rounds [][]string
	if json.Unmarshal(t.Timings, &rounds) != nil || len(rounds) == 0 {
		return errors.New("expected a list of timestamps for each round")
	}
	for r, round := range rounds {
		if len(round) != len(points) {
			return strict.Errorf(fmt.Sprintf("[%d]", r), "has %d timestamps for %d amounts", len(round), len(points))
		}
		for i, at := range round {
			points[i].At = append(points[i].At, at)
		}
	}
	slices.SortStableFunc(points, func(a, b strategy.Point) int {
		x, _ := units.ParseTimestamp(a.At[0], time.UTC) // compiling the strategy says what is malformed
		y, _ := units.ParseTimestamp(b.At[0], time.UTC)
		return cmp.Compare(x.Unix(), y.Unix())
	})
	return nil
}
