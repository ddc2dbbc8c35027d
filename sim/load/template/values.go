package template

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"
)

// A Scope names the values that templates may use besides the built-in ones.
type Scope struct {
	// Columns are those of the table of devices.
	Columns []string
	// Kept are the values that the steps so far have kept from their answers.
	Kept []string
}

// A Visit has the facts that templates draw on.
type Visit struct {
	Seed   int64
	Seq    uint64 // the visit's number in the test, from 0
	Round  int    // from 1
	Device string
	// Row and Kept have a value for each name in the Scope.
	Row, Kept []string
}

// Values fill in the templates of one request. They must not be copied.
type Values struct{ dot dot }

// Reset prepares the values for a step of a visit. The random ones depend only on the seed, Seq and the step, so a retry
// repeats them.
func (v *Values) Reset(visit *Visit, step int) {
	d := &v.dot
	if d.random == nil {
		d.random = rand.New(&d.source)
	}
	d.Seq, d.Round, d.Device, d.row, d.kept = visit.Seq, visit.Round, visit.Device, visit.Row, visit.Kept
	// Neighbouring seeds give similar first draws, so the source is seeded again from its own output.
	d.source.Seed(uint64(visit.Seed), visit.Seq)
	d.source.Seed(d.source.Uint64()+uint64(step), d.source.Uint64())
}

// Device returns the name of the device that visits.
func (v *Values) Device() string { return v.dot.Device }

// Private yields the visit's cells and kept values, but for the device's name.
func (v *Values) Private() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, values := range [][]string{v.dot.row, v.dot.kept} {
			for _, value := range values {
				if value != v.dot.Device && !yield(value) {
					return
				}
			}
		}
	}
}

// dot is what a template sees. Each of its exported names is part of the product.
type dot struct {
	Seq    uint64
	Round  int
	Device string

	scope     Scope
	row, kept []string
	source    rand.PCG
	random    *rand.Rand
}

// Data is the device's row of the table.
func (d *dot) Data() map[string]string { return ByName(d.scope.Columns, d.row) }

// Kept is the values that earlier steps have kept.
func (d *dot) Kept() map[string]string { return ByName(d.scope.Kept, d.kept) }

// ByName pairs the names of a scope with a visit's values.
func ByName(names, values []string) map[string]string {
	named := make(map[string]string, len(names))
	for i, name := range names {
		named[name] = values[i]
	}
	return named
}

// Int is a whole number from lo to hi, both included.
func (d *dot) Int(lo, hi int64) (int64, error) {
	if hi-lo+1 <= 0 {
		return 0, fmt.Errorf("there are no numbers from %d to %d, or too many", lo, hi)
	}
	return lo + d.random.Int64N(hi-lo+1), nil
}

// Float is a number from 0 up to 1.
func (d *dot) Float() float64 { return d.random.Float64() }

// Normal is a draw from the bell curve.
func (d *dot) Normal(mean, sd float64) float64 { return mean + sd*d.random.NormFloat64() }

// Hex is n hexadecimal digits.
func (d *dot) Hex(n int) (string, error) {
	if n < 0 || n > 1<<24 {
		return "", errors.New("the number of digits must be from 0 to 16,777,216")
	}
	digits := make([]byte, n)
	for i := range digits {
		digits[i] = "0123456789abcdef"[d.random.Uint32()%16]
	}
	return string(digits), nil
}

// UUID is a random UUID, of version 4.
func (d *dot) UUID() string {
	h, _ := d.Hex(30)
	return h[:8] + "-" + h[8:12] + "-4" + h[12:15] + "-" + string("89ab"[d.random.IntN(4)]) + h[15:18] + "-" + h[18:]
}

// Pick is one of its arguments.
func (d *dot) Pick(first any, others ...any) any {
	if i := d.random.IntN(len(others) + 1); i > 0 {
		return others[i-1]
	}
	return first
}

// Time is now.
func (*dot) Time() time.Time { return time.Now().UTC() }
