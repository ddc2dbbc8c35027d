package trace

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// Options say what a file leaves open. A column is given by its name, or by its number from 1.
type Options struct {
	// Time is the column of times, or a column of dates and one of times of day.
	Time []string `json:"time,omitempty"`
	// Value is the column of rates or counts, or several whose sum is meant.
	Value []string `json:"value,omitempty"`
	// Kind is rate, count, total or events.
	Kind string `json:"kind,omitempty"`
	// Unit is that of times which are bare numbers, such as ms.
	Unit string `json:"unit,omitempty"`
	// Where keeps the rows that meet its conditions, such as method=POST, path=/api/* or status!=404.
	Where []string `json:"where,omitempty"`
	// Dates is the order of day, month and year in 03/05/2027: dmy, mdy or ymd.
	Dates string `json:"dates,omitempty"`
	// Decimal is point or comma. Once it is known, numbers may have thousands separators.
	Decimal string `json:"decimal,omitempty"`
}

// A kind says what a row stands for.
type kind string

const (
	rates  kind = "rate"   // messages a second, until the next row
	counts kind = "count"  // messages until the next row
	totals kind = "total"  // messages so far
	events kind = "events" // one message
)

// settings are Options that have been checked. Each is zero if it was not given.
type settings struct {
	time, value []string
	kind        kind
	unit        time.Duration
	where       []condition
	order       units.DateOrder
	decimal     byte
	// literal turns off what is known of other programs' layouts.
	literal bool
}

var decimalMarks = map[string]byte{"point": '.', "comma": ','}

func (o Options) parse() (s settings, err error) {
	s = settings{time: o.Time, value: o.Value, unit: units.TimeUnit(o.Unit)}
	var kindErr, orderErr error
	s.kind, kindErr = strict.Choose("kind", kind(o.Kind), rates, counts, totals, events)
	s.order, orderErr = strict.Choose("dates", units.DateOrder(o.Dates), units.DateOrders...)
	decimal, decimalErr := strict.Choose("decimal", o.Decimal, "point", "comma")
	s.decimal = decimalMarks[decimal]
	switch {
	case len(o.Time) > 2:
		return s, strict.Errorf("time", "give one column, or a column of dates and one of times of day")
	case o.Unit != "" && s.unit == 0:
		return s, strict.Errorf("unit", "expected ns, us, ms, s, m, h or d, not %.40q", o.Unit)
	case s.kind == events && len(o.Value) > 0:
		return s, strict.Errorf("value", "events have none, since each row is one message")
	}
	for _, text := range o.Where {
		c, err := parseCondition(text)
		if err != nil {
			return s, strict.At("where", err)
		}
		s.where = append(s.where, c)
	}
	return s, strict.FirstError(kindErr, orderErr, decimalErr)
}

// option names an option in both of its spellings, with an example of its value.
func option(key, example string) string {
	return fmt.Sprintf("--trace-%s %s (key: trace.%[1]s)", key, example)
}

// quote sets off a column's name, and makes it fit for a shell. Double quotes are kept for the contents of cells,
// which the control API does not show.
func quote(name string) string {
	return fmt.Sprintf("'%.80s'", strings.ReplaceAll(sheet.Plain(name), "'", `'\''`))
}

// withAdvice adds the option that would settle an error about a cell, if there is one.
func withAdvice(err error) error {
	switch {
	case errors.Is(err, sheet.ErrThousands):
		return fmt.Errorf("%w, or give the decimal mark with %s", err, option("decimal", "point|comma"))
	case errors.Is(err, sheet.ErrTimeUnit):
		return fmt.Errorf("%w; give the unit with %s", err, option("unit", "ms|s|d"))
	case errors.Is(err, units.ErrDateOrder):
		return fmt.Errorf("%w, or give the order with %s", err, option("dates", "dmy|mdy|ymd"))
	case errors.Is(err, units.ErrZoneName):
		return fmt.Errorf("%w (--time-zone)", err)
	}
	return err
}
