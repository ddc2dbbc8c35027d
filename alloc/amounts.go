package alloc

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Kind is a sort of resource.
type Kind string

// The kinds. Amounts are whole numbers, so that what is frozen and released sums to exactly zero.
const (
	CPU    Kind = "cpu"    // in thousandths of a core
	Memory Kind = "memory" // in bytes
	GPU    Kind = "gpu"    // in thousandths of a card
	Phones Kind = "phones"
)

func (k Kind) scale() float64 {
	if k == CPU || k == GPU {
		return 1000
	}
	return 1
}

// Amount converts cores, bytes, cards or phones to an amount. The result is capped, at more than any pool has.
func (k Kind) Amount(units float64) int64 { return int64(min(math.Round(units*k.scale()), maxAmount)) }

// Units converts an amount to cores, bytes, cards or phones.
func (k Kind) Units(amount int64) float64 { return float64(amount) / k.scale() }

// Format returns a number of cores, bytes, cards or phones as text.
func (k Kind) Format(units float64) string {
	if k == Memory {
		return humanize.Bytes(uint64(max(units, 0)))
	}
	return strconv.FormatFloat(math.Round(units*1000)/1000, 'f', -1, 64)
}

// maxAmount is the cap on an amount. Thousands of such amounts can be added without overflow.
const maxAmount = 1 << 50

// A Resource is one thing that a pool counts.
type Resource struct {
	Kind Kind
	// Of is the grade of phones. For the other kinds it names a cluster, or is empty for this machine.
	Of string
}

// LocalMemory is the memory of this machine.
var LocalMemory = Resource{Kind: Memory}

// PhonesOf is the phones of a grade.
func PhonesOf(grade string) Resource { return Resource{Phones, grade} }

func (r Resource) String() string {
	switch {
	case r.Of == "":
		return string(r.Kind)
	case r.Kind == Phones:
		return "phones of grade " + r.Of
	}
	return string(r.Kind) + " on " + r.Of
}

// MarshalText implements encoding.TextMarshaler, so that Amounts can be stored as JSON.
func (r Resource) MarshalText() ([]byte, error) {
	return []byte(strings.TrimSuffix(string(r.Kind)+" "+r.Of, " ")), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Resource) UnmarshalText(text []byte) error {
	kind, of, _ := strings.Cut(string(text), " ")
	*r = Resource{Kind(kind), of}
	return nil
}

// Amounts says how much there is of each resource. An absent resource counts as zero.
type Amounts map[Resource]int64

// Bundle returns the amounts for some cores, bytes and cards on a cluster. An empty cluster means this machine.
func Bundle(cluster string, cpu, memory, gpu float64) Amounts {
	return Amounts{
		{CPU, cluster}:    CPU.Amount(cpu),
		{Memory, cluster}: Memory.Amount(memory),
		{GPU, cluster}:    GPU.Amount(gpu),
	}
}

// PhonesByGrade converts counts of phones by grade to amounts.
func PhonesByGrade(counts map[string]int) Amounts {
	amounts := Amounts{}
	for grade, n := range counts {
		amounts[PhonesOf(grade)] = int64(n)
	}
	return amounts
}

// Add adds b to a, n times. An n of -1 subtracts it.
func (a Amounts) Add(b Amounts, n int) {
	for r, amount := range b {
		if amount > 0 && int64(n) > maxAmount/amount {
			a[r] = maxAmount
			continue
		}
		a[r] += amount * int64(n)
		if a[r] == 0 {
			delete(a, r)
		}
	}
}

// Covers reports whether a has all that is needed.
func (a Amounts) Covers(need Amounts) bool {
	for r, amount := range need {
		if amount > 0 && amount > a[r] {
			return false
		}
	}
	return true
}

// Holds returns how many times a bundle fits in a.
func (a Amounts) Holds(bundle Amounts) int {
	n := int64(math.MaxInt32)
	for r, amount := range bundle {
		if amount > 0 {
			n = min(n, max(a[r], 0)/amount)
		}
	}
	return int(n)
}

// Slack is the part of its need that a task can do without: Count times Bundle.
type Slack struct {
	Bundle Amounts `json:"bundle"`
	Count  int     `json:"count"`
}

// Trim takes as few bundles from a need as make it fit a capacity, but no more than the slack.
// It returns what is left of the need and of the slack.
func (s Slack) Trim(need, capacity Amounts) (Amounts, Slack) {
	excess := min(s.Count, need.Holds(s.Bundle)-capacity.Holds(s.Bundle))
	if excess <= 0 {
		return need, s
	}
	need = maps.Clone(need)
	need.Add(s.Bundle, -excess)
	return need, Slack{s.Bundle, s.Count - excess}
}

// Resources lists the resources: this machine's, then each cluster's, then the phones.
func (a Amounts) Resources() []Resource {
	kinds := []Kind{CPU, Memory, GPU, Phones}
	return slices.SortedFunc(maps.Keys(a), func(x, y Resource) int {
		byKind := cmp.Compare(slices.Index(kinds, x.Kind), slices.Index(kinds, y.Kind))
		onlyOneIsPhones := (x.Kind == Phones) != (y.Kind == Phones)
		if onlyOneIsPhones || x.Of == y.Of {
			return byKind
		}
		return cmp.Compare(x.Of, y.Of)
	})
}

// A Shortage says of which resource there is too little.
type Shortage struct {
	Resource        Resource
	Need, Available int64
}

func (s *Shortage) Error() string {
	k := s.Resource.Kind
	return fmt.Sprintf("%v: it needs %s and can have %s", s.Resource, k.Format(k.Units(s.Need)), k.Format(k.Units(s.Available)))
}

// Lacks returns the first [*Shortage] that keeps a from covering a need, or nil.
func (a Amounts) Lacks(need Amounts) error {
	for _, r := range need.Resources() {
		if available := max(a[r], 0); need[r] > available {
			return &Shortage{r, need[r], available}
		}
	}
	return nil
}
