package dataset

import (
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

func (s *Synthetic) rows() int {
	if s.RowsPerDevice == nil {
		return 20
	}
	return *s.RowsPerDevice
}

// groups returns the groups, or one group of all devices if none is given.
func (s *Synthetic) groups() []Group {
	if len(s.Groups) > 0 {
		return s.Groups
	}
	all := Group{Share: 1, ClickRate: 0.3}
	if s.ClickRate != nil {
		all.ClickRate = *s.ClickRate
	}
	return []Group{all}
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
		if !(g.Share > 0) {
			return strict.Errorf(place+"share", "must be positive, not %v", g.Share)
		}
		total += g.Share
	}
	if math.Abs(total-1) > 0.011 {
		return strict.Errorf("groups", "the shares must add up to 1, not %.4g", total)
	}
	return nil
}

// A row shows an advertisement in a place, at an hour, on a handset. Each of these four has some columns, and the
// lists give the number of values in each column. There are 21 columns in all, as many as are used of an Avazu row.
var (
	handsetColumns = []int{200, 20, 4, 4}
	hourColumns    = []int{24}
	placeColumns   = []int{1000, 300, 20, 200, 50, 20, 5, 4}
	adColumns      = []int{500, 8, 8, 100, 4, 40, 60, 30}
)

// syntheticWidth is the number of features in a row, with the bias.
var syntheticWidth = 1 + len(handsetColumns) + len(hourColumns) + len(placeColumns) + len(adColumns)

const (
	// strength is the standard deviation of each feature's true weight.
	strength = 0.3
	// favourites is how many places each device visits. It may see any advertisement there.
	favourites = 4
)

// A catalogue is the items of one kind, the first of which are the most common.
type catalogue []item

// An item is one handset, hour, place or advertisement. Its logit is the sum of its features' true weights.
type item struct {
	features []uint32
	logit    float64
}

// newCatalogue makes an item for each value of the first column. Its other values are random.
func newCatalogue(kind string, values []int, seed uint64, modelSize int) catalogue {
	items := make(catalogue, values[0])
	random := rand.New(rand.NewPCG(seed, xxhash.Sum64String(kind)))
	for i, count := range values {
		column, truth := newColumn(fmt.Sprint(kind, i), modelSize), make([]float64, count)
		for value := range truth {
			truth[value] = strength * random.NormFloat64()
		}
		for n := range items {
			value := n
			if i > 0 {
				value = skewed(random.Uint64(), count)
			}
			items[n].features = append(items[n].features, column.feature(uint64(value)))
			items[n].logit += truth[value]
		}
	}
	return items
}

func (c catalogue) pick(random uint64) *item { return &c[skewed(random, len(c))] }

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
	// A sample of logits shows which intercept gives each group its click rate.
	random := rand.New(rand.NewPCG(truth, 0))
	logits := make([]float64, 8192)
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
	// The order of the draws decides every user's data, so it must not change.
	seed := splitmix.At(g.seed, uint64(device))
	var drawn uint64
	draw := func() uint64 {
		drawn++
		return splitmix.At(seed, drawn)
	}
	group := g.groupAt(splitmix.Uniform(draw()))
	aboveZero := splitmix.Uniform(draw() | 1<<11) // zero would give an infinite normal draw
	normal := math.Sqrt2 * math.Erfinv(2*aboveZero-1)
	handset := g.handsets.pick(draw())
	own := g.intercepts[group] + g.Spread*normal + handset.logit
	var places [favourites]*item
	for i := range places {
		places[i] = g.places.pick(draw())
	}

	rows := g.rows()
	features := slices.Grow(into.Features[:0], rows*syntheticWidth)
	labels := into.Labels[:0]
	for range rows {
		hour := g.hours.pick(draw())
		place := places[draw()%favourites]
		ad := g.ads.pick(draw())
		features = append(features, 0) // the bias
		for _, t := range [...]*item{handset, hour, place, ad} {
			features = append(features, t.features...)
		}
		var click uint8
		if splitmix.Uniform(draw()) < operator.Sigmoid(own+hour.logit+place.logit+ad.logit) {
			click = 1
		}
		labels = append(labels, click)
	}
	*into = operator.Rows{Width: syntheticWidth, Features: features, Labels: labels}
}

// groupAt returns the index of the group into which a uniform draw from 0 to 1 falls.
func (g *generator) groupAt(u float64) int {
	last := len(g.groups) - 1
	for i, group := range g.groups[:last] {
		if u < group.Share {
			return i
		}
		u -= group.Share
	}
	return last
}
