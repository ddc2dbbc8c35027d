package strategy

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// Spec is a strategy as a user writes it. It holds one kind: Batches, Rate, Points or Curves.
type Spec struct {
	// Batches are thresholds, used in a cycle: a batch leaves when it is full, or after MaxWait.
	Batches []int    `json:"batches,omitempty"`
	MaxWait Duration `json:"max_wait,omitzero"` // DefaultMaxWait when zero

	// Rate lets messages go as they come, at so many a second: a number, or an expression in t.
	Rate Bound `json:"rate,omitempty"`

	// Points release parts of a round at given times. Leftover says what becomes of the rest.
	Points   []Point  `json:"points,omitempty"`
	Leftover Leftover `json:"leftover,omitempty"`

	// Curves release a round along functions of time.
	Curves []Curve `json:"curves,omitempty"`

	// Trace or Stages, with Over and Start, are short for one curve.
	Trace  *Trace   `json:"trace,omitempty"`
	Stages []Stage  `json:"stages,omitempty"`
	Over   Duration `json:"over,omitzero"`
	// Start is also, for a strategy without rounds, the timestamp at which t is 0. The default is when
	// the first message came.
	Start When `json:"start,omitempty"`
	// Spacing says how a rate or a curve spreads its messages.
	Spacing Spacing `json:"spacing,omitempty"`

	// Dropout, Delay and Availability add to any kind. Alone, they imply batches of one.
	// A point or curve with its own Dropout or Discard ignores this Dropout.
	Dropout      *Chance       `json:"dropout,omitempty"`
	Delay        *Delay        `json:"delay,omitempty"`
	Availability *Availability `json:"availability,omitempty"`

	// TimeZone is the IANA name of the zone for timestamps that have no offset.
	TimeZone string `json:"time_zone,omitempty"`
}

// Point releases a number or share of a round's messages at one instant.
type Point struct {
	At       When    `json:"at,omitempty"`
	Send     Amount  `json:"send,omitempty"`
	Dropout  *Chance `json:"dropout,omitempty"`   // nil for the strategy's
	Discard  Amount  `json:"discard,omitempty"`   // lost for certain, out of Send
	TimeZone string  `json:"time_zone,omitempty"` // empty for the strategy's
}

// Curve stretches a shape onto a window of time: F over Domain, a Trace, or Stages. Its share of a round
// is in proportion to Over times the mean of that shape.
type Curve struct {
	F        string   `json:"f,omitempty"`
	Domain   []Bound  `json:"domain,omitempty"` // from and to; needed when F uses t
	Trace    *Trace   `json:"trace,omitempty"`  // a table of times and rates, or of the times of events
	Stages   []Stage  `json:"stages,omitempty"`
	Start    When     `json:"start,omitempty"`     // empty for the end of the window before
	Over     Duration `json:"over,omitzero"`       // zero for a trace's or the stages' own length
	Dropout  *Chance  `json:"dropout,omitempty"`   // nil for the strategy's
	Discard  Amount   `json:"discard,omitempty"`   // lost for certain, out of the window's share
	TimeZone string   `json:"time_zone,omitempty"` // empty for the strategy's
}

// Spacing is how messages are spread along a rate or a curve.
type Spacing string

// The choices for Spec.Spacing. The default is SpacingEven.
const (
	SpacingEven    Spacing = "even"
	SpacingPoisson Spacing = "poisson" // at random, as independent devices would send them
)

// Per says what a draw belongs to.
type Per string

// The choices for Chance.Per and Delay.Per. The default is PerMessage.
const (
	PerMessage Per = "message"
	PerDevice  Per = "device" // all of a device's messages get the same draw, in every round
	// PerDeviceRound gives a device's messages one draw within a round of the flow, and a new one in the next.
	PerDeviceRound Per = "device-round"
)

// Leftover says what becomes of the messages that no point took.
type Leftover string

// The choices for Spec.Leftover. The default is LeftoverSend.
const (
	LeftoverSend Leftover = "send" // they leave with the last point
	LeftoverDrop Leftover = "drop" // they are dropped at the last point
	LeftoverNext Leftover = "next" // they open the next round
)

// Duration is a time.Duration that reads and writes as text, such as "1m30s".
type Duration = units.Duration

// When is a time after a round's close, as in When{"10s"}, or a timestamp, or one timestamp per round.
// A timestamp is RFC 3339, or a local time such as "2027-03-14 09:30" with a time zone beside it.
type When []string

// After returns the When that is d after a round's close.
func After(d time.Duration) When { return When{d.String()} }

// On returns the When that is the first time for round 0, the second for round 1, and so on.
func On(times ...time.Time) When {
	w := make(When, len(times))
	for i, t := range times {
		w[i] = t.Format(time.RFC3339Nano)
	}
	return w
}

// MarshalJSON writes a single time without the list around it.
func (w When) MarshalJSON() ([]byte, error) {
	if len(w) == 1 {
		return json.Marshal(w[0])
	}
	return json.Marshal([]string(w))
}

// UnmarshalJSON reads a single time or a list.
func (w *When) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]string)(w)) == nil {
		return nil
	}
	*w = When{""}
	return unmarshalLiteral(data, &(*w)[0])
}

// Amount is a number of messages, as in "2000", or a share of them, as in "30%".
type Amount string

// MarshalJSON writes a count as a number.
func (a Amount) MarshalJSON() ([]byte, error) { return marshalLiteral(string(a)) }

// UnmarshalJSON reads a number or a string.
func (a *Amount) UnmarshalJSON(data []byte) error { return unmarshalLiteral(data, (*string)(a)) }

// Bound is a number or an expression, such as "-4" or "6*pi". The ends of a domain cannot use t.
type Bound string

// MarshalJSON writes a plain number as a number.
func (b Bound) MarshalJSON() ([]byte, error) { return marshalLiteral(string(b)) }

// UnmarshalJSON reads a number or a string.
func (b *Bound) UnmarshalJSON(data []byte) error { return unmarshalLiteral(data, (*string)(b)) }

// marshalLiteral writes text as a JSON number if it is one, and otherwise as a string.
func marshalLiteral(text string) ([]byte, error) {
	if number, err := json.Marshal(json.Number(text)); err == nil && text != "" {
		return number, nil
	}
	return json.Marshal(text)
}

// unmarshalLiteral reads a JSON string, or the text of a JSON number.
func unmarshalLiteral(data []byte, text *string) error {
	if json.Unmarshal(data, text) == nil {
		return nil
	}
	return json.Unmarshal(data, (*json.Number)(text))
}

// clone returns a copy that shares no memory with s, but for the contents of files.
func (s Spec) clone() Spec {
	s.Batches = slices.Clone(s.Batches)
	s.Points = slices.Clone(s.Points)
	s.Curves = slices.Clone(s.Curves)
	s.Trace = s.Trace.clone()
	s.Stages = cloneStages(s.Stages)
	s.Start = slices.Clone(s.Start)
	s.Dropout = copyOf(s.Dropout)
	s.Delay = s.Delay.clone()
	s.Availability = copyOf(s.Availability)
	for i := range s.Points {
		p := &s.Points[i]
		p.At = slices.Clone(p.At)
		p.Dropout = copyOf(p.Dropout)
	}
	for i := range s.Curves {
		c := &s.Curves[i]
		c.Domain = slices.Clone(c.Domain)
		c.Start = slices.Clone(c.Start)
		c.Dropout = copyOf(c.Dropout)
		c.Trace = c.Trace.clone()
		c.Stages = cloneStages(c.Stages)
	}
	return s
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// choose returns the choice that a word spells, whatever its letter case. An empty word means the first choice.
func choose[T ~string](key string, word T, choices ...T) (T, error) {
	choice, err := strict.Choose(key, word, choices...)
	return cmp.Or(choice, choices[0]), err
}

// canonical returns the constant that p spells.
func (p Per) canonical() (Per, error) {
	return choose("per", p, PerMessage, PerDevice, PerDeviceRound)
}
