package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

// chooseValue finds the columns of values, and what kind they are.
func (p *plan) chooseValue() (err error) {
	t := p.table
	p.series = slices.IndexFunc(t.names, func(name string) bool { return slices.Contains(seriesNames, name) && !p.literal })
	p.unitColumn = slices.Index(t.names, "unit")
	if p.unitColumn >= 0 && (p.literal || perOf(p.columns[p.unitColumn].first) == 0) {
		p.unitColumn = -1
	}
	numeric := t.columns(func(i int) bool {
		isRowNumber := i == 0 && t.names[i] == "" && t.hasHeader() // as pandas and R write one
		return p.columns[i].mostly(number, unixTime) && !slices.Contains(p.timeColumns, i) && !isRowNumber
	})
	layoutHolds := p.layout.kind != "" && (p.kind == "" || p.kind == p.layout.kind)
	switch {
	case len(p.value) > 0:
		p.valueColumns, err = t.findAll("value", p.value)
	case p.kind == events:
	case layoutHolds && p.layout.value == "":
	case layoutHolds:
		p.valueColumns, err = t.findAll("value", []string{p.layout.value})
	default:
		p.valueColumns, err = p.guessValue(numeric)
	}
	if err != nil {
		return err
	}
	if layoutHolds && len(p.value) == 0 {
		p.kind = p.layout.kind
	} else {
		p.layout.finalRate = ""
	}
	if p.layout.kind == "" && p.kind != events {
		p.unused = slices.DeleteFunc(numeric, func(i int) bool { return slices.Contains(p.valueColumns, i) })
	}
	if len(p.valueColumns) == 0 {
		p.kind = events
		return nil
	}
	return p.chooseKind()
}

// guessValue returns the one column that can be the value, or none if the rows are events.
func (p *plan) guessValue(numeric []int) ([]int, error) {
	t := p.table
	those := func(test func(i int) bool) []int {
		return slices.DeleteFunc(slices.Clone(numeric), func(i int) bool { return !test(i) })
	}
	// A column that is named as the value is the value, even if its cells are no numbers. Their error will say so.
	exact := t.columns(func(i int) bool {
		return meaningOf(t.titles[i]).exact && !slices.Contains(p.timeColumns, i) && t.names[i] != "messages"
	})
	exact = append(exact, those(func(i int) bool { return t.names[i] == "messages" })...)
	amounts := those(func(i int) bool {
		return p.meaning(i).kind != "" || p.columns[i].fractional || !isLabelName(t.titles[i])
	})
	possible := those(func(i int) bool {
		return slices.Contains(amounts, i) && (p.meaning(i).kind != "" || !measureWords.in(t.titles[i]))
	})
	hinted := those(func(i int) bool { return p.meaning(i).kind != "" })

	var candidates []int
	switch {
	case len(exact) > 0 && !slices.ContainsFunc(hinted, func(i int) bool { return !slices.Contains(exact, i) }):
		candidates = exact
	case len(possible) > 0 || len(exact) > 0:
		candidates = slices.Compact(slices.Sorted(slices.Values(slices.Concat(possible, exact))))
	case p.kind != "" && len(amounts) == 0:
		return nil, p.file.fault(fmt.Errorf("no column has numbers that could be a %s; name it with %s", p.kind, option("value", "COLUMN")))
	case p.kind != "":
		candidates = amounts
	default:
		return nil, p.checkNotEmpty()
	}
	if len(candidates) > 1 {
		return nil, p.file.fault(fmt.Errorf("%s could each be the value; name one, or several to add up, with %s%s",
			t.list(candidates), option("value", t.argument(candidates[0])), p.orEvents()))
	}
	return candidates, nil
}

// checkNotEmpty refuses a table that has nothing beside its times, though it names other columns: a series without data.
func (p *plan) checkNotEmpty() error {
	t := p.table
	others := t.columns(func(i int) bool { return t.names[i] != "" && !slices.Contains(p.timeColumns, i) })
	if len(others) == 0 || slices.ContainsFunc(others, func(i int) bool { return p.columns[i].filled > 0 }) {
		return nil
	}
	return p.file.fault(fmt.Errorf("there are no values in %s; export them again%s", t.list(others), p.orEvents()))
}

// orEvents offers the other way out of a doubt about the value.
func (p *plan) orEvents() string {
	if p.kind != "" {
		return ""
	}
	return "; or give --trace-kind events if each row is one message"
}

// meaning returns what a column's cells or name say of it. Where a row names its series, that name stands for "value".
func (p *plan) meaning(column int) meaning {
	if per := p.columns[column].per; per > 0 {
		return meaning{kind: rates, per: per}
	}
	if m, known := p.layout.metrics[column]; known {
		return meaningOf(m.name)
	}
	if p.unitColumn >= 0 && (p.table.names[column] == "value" || meaningOf(p.table.titles[column]).kind != "") {
		return meaning{kind: rates, per: perOf(p.columns[p.unitColumn].first)}
	}
	if p.series >= 0 && p.table.names[column] == "value" {
		return meaningOf(p.columns[p.series].first)
	}
	return meaningOf(p.table.titles[column])
}

// perOf returns the length of time in a unit such as req/min, or zero if it is not that of a rate.
func perOf(unit string) time.Duration {
	if traffic, ok := units.ParseTraffic(unit); ok {
		return traffic.Per
	}
	return 0
}

// chooseKind settles whether the values are rates or counts, unless that is known.
func (p *plan) chooseKind() error {
	t := p.table
	if err := p.checkStatistics(); err != nil && p.kind == "" {
		return err
	}
	var shown kind
	for n, i := range p.valueColumns {
		m := p.meaning(i)
		p.per = append(p.per, cmp.Or(m.per, time.Second))
		// Dashboards name a rate for what it counts, so fractions of "requests" are in doubt.
		if m.kind == counts && p.columns[i].fractional && t.names[i] != "count" || n > 0 && m.kind != shown {
			m.kind = ""
		}
		shown = m.kind
	}
	p.kind = cmp.Or(p.kind, shown)
	if p.kind != "" {
		return nil
	}
	return p.file.fault(p.errKind(p.valueColumns))
}

// errKind asks what the numbers in some columns are.
func (p *plan) errKind(columns []int) error {
	doubt := fmt.Sprintf("the numbers in %s could be messages a second, messages until the next row, a running total, "+
		"or facts about single events; say which with %s", p.table.list(columns), option("kind", "rate|count|total|events"))
	if !p.table.hasHeader() {
		doubt = "the file has no header, so " + doubt
	}
	return errors.New(doubt)
}
