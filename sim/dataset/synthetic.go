package dataset

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/operator"
)

// Synthetic sets the click generator. Nil means the default.
type Synthetic struct {
	RowsPerDevice *int     `json:"rows_per_device,omitempty"` // 20
	ClickRate     *float64 `json:"click_rate,omitempty"`      // 0.3
	// Groups replace ClickRate: each device falls into one, by their shares.
	Groups []Group `json:"groups,omitempty"`
	// Spread is the standard deviation of a term that each device adds to the logit of all its rows.
	Spread float64 `json:"spread,omitempty"`
}

// A Group is a share of the devices, with their own mean click rate.
type Group struct {
	Share     float64 `json:"share"`
	ClickRate float64 `json:"click_rate"`
}

func (s *Synthetic) rows() int { return *cmp.Or(s.RowsPerDevice, new(20)) }

func (s *Synthetic) groups() []Group {
	if len(s.Groups) > 0 {
		return s.Groups
	}
	return []Group{{1, *cmp.Or(s.ClickRate, new(0.3))}}
}

func (s *Synthetic) check() error {
	switch {
	case s.rows() < 1 || s.rows() > 10_000:
		return strict.Errorf("rows_per_device", "must be from 1 to 10,000, not %d", s.rows())
	case !(s.Spread >= 0 && s.Spread <= 10):
		return strict.Errorf("spread", "must be from 0 to 10, not %v", s.Spread)
	case s.ClickRate != nil && len(s.Groups) > 0:
		return strict.Errorf("click_rate", "each of the groups has its own")
	}
	total := 0.0
	for i, g := range s.groups() {
		place := ""
		if len(s.Groups) > 0 {
			place = fmt.Sprintf("groups[%d].", i)
		}
		if !(g.ClickRate > 0 && g.ClickRate < 1) {
			return strict.Errorf(place+"click_rate", "must lie between 0 and 1, not %v", g.ClickRate)
		}
		if total += g.Share; !(g.Share > 0) {
			return strict.Errorf(place+"share", "must be positive, not %v", g.Share)
		}
	}
	if math.Abs(total-1) > 0.011 {
		return strict.Errorf("groups", "the shares must add up to 1, not %.4g", total)
	}
	return nil
}

// A row shows an advertisement in a place, at an hour, on a handset. Each of these has some columns,
// with so many values each, and together they have 21, as many as are used of an Avazu row.
var (
	handsetColumns = []int{200, 20, 4, 4}
	hourColumns    = []int{24}
	placeColumns   = []int{1000, 300, 20, 200, 50, 20, 5, 4}
	adColumns      = []int{500, 8, 8, 100, 4, 40, 60, 30}
)

const (
	// strength is the standard deviation of each feature's true weight.
	strength = 0.3
	// A device sees favourites places, and the advertisements of all.
	favourites = 4
)

// A catalogue is the things of one kind, the first of which are the most common.
type catalogue []thing

type thing struct {
	features []uint32
	logit    float64
}

// newCatalogue makes a thing for each value of the first column. Its other values are random.
func newCatalogue(kind string, values []int, seed uint64, modelSize int) catalogue {
	things := make(catalogue, values[0])
	random := rand.New(rand.NewPCG(seed, xxhash.Sum64String(kind)))
	for i, count := range values {
		column, truth := newColumn(fmt.Sprint(kind, i), modelSize), make([]float64, count)
		for value := range truth {
			truth[value] = strength * random.NormFloat64()
		}
		for n := range things {
			value := n
			if i > 0 {
				value = skewed(random.Uint64(), count)
			}
			things[n].features = append(things[n].features, column.feature(uint64(value)))
			things[n].logit += truth[value]
		}
	}
	return things
}

func (c catalogue) pick(random uint64) *thing { return &c[skewed(random, len(c))] }

// skewed turns random bits into a number below n. Half of the results are in the first eighth.
func skewed(random uint64, n int) int {
	u := splitmix.Uniform(random)
	return int(u * u * u * float64(n))
}

// A generator makes a device's rows anew whenever they are asked for, so devices take no memory.
type generator struct {
	Synthetic
	seed                         uint64
	handsets, hours, places, ads catalogue
	groups                       []Group
	intercepts                   []float64 // of the groups
}

func newGenerator(s Synthetic, o Options) *generator {
	// All datasets of a task share one truth, or no single model could fit them.
	truth := uint64(o.Seed)
	g := &generator{
		Synthetic: s, seed: splitmix.At(truth, xxhash.Sum64String(o.Name)), groups: s.groups(),
		handsets: newCatalogue("handset", handsetColumns, truth, o.ModelSize),
		hours:    newCatalogue("hour", hourColumns, truth, o.ModelSize),
		places:   newCatalogue("place", placeColumns, truth, o.ModelSize),
		ads:      newCatalogue("ad", adColumns, truth, o.ModelSize),
	}
	random, logits := rand.New(rand.NewPCG(truth, 0)), make([]float64, 8192)
	for i := range logits {
		logits[i] = s.Spread * random.NormFloat64()
		for _, c := range []catalogue{g.handsets, g.hours, g.places, g.ads} {
			logits[i] += c.pick(random.Uint64()).logit
		}
	}
	for _, group := range g.groups {
		g.intercepts = append(g.intercepts, intercept(logits, group.ClickRate))
	}
	return g
}

// intercept returns what must be added to the logits for their mean probability to be rate.
func intercept(logits []float64, rate float64) float64 {
	low, high := -100.0, 100.0
	for high-low > 1e-3 {
		middle, sum := (low+high)/2, 0.0
		for _, logit := range logits {
			sum += operator.Sigmoid(logit + middle)
		}
		if sum < rate*float64(len(logits)) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

func (*generator) Name(device int) string { return strconv.Itoa(device) }

func (g *generator) Rows(device int, into *operator.Rows) {
	seed, drawn := splitmix.At(g.seed, uint64(device)), uint64(0)
	draw := func() uint64 {
		drawn++
		return splitmix.At(seed, drawn)
	}
	group := 0
	for u := splitmix.Uniform(draw()); group < len(g.groups)-1 && u >= g.groups[group].Share; group++ {
		u -= g.groups[group].Share
	}
	normal := math.Sqrt2 * math.Erfinv(2*splitmix.Uniform(draw()|1<<11)-1)
	handset := g.handsets.pick(draw())
	own := g.intercepts[group] + g.Spread*normal + handset.logit
	var places [favourites]*thing
	for i := range places {
		places[i] = g.places.pick(draw())
	}

	rows, width := g.rows(), 1+len(handsetColumns)+len(hourColumns)+len(placeColumns)+len(adColumns)
	features, labels := slices.Grow(into.Features[:0], rows*width), into.Labels[:0]
	for range rows {
		hour, place, ad := g.hours.pick(draw()), places[draw()%favourites], g.ads.pick(draw())
		features = append(features, 0)
		for _, t := range [...]*thing{handset, hour, place, ad} {
			features = append(features, t.features...)
		}
		var click uint8
		if splitmix.Uniform(draw()) < operator.Sigmoid(own+hour.logit+place.logit+ad.logit) {
			click = 1
		}
		labels = append(labels, click)
	}
	*into = operator.Rows{Width: width, Features: features, Labels: labels}
}
