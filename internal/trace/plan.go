package trace

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
)

// A plan says how a file is to be read: by the user's settings, by its layout, and by what its first rows show.
type plan struct {
	settings
	file   File
	layout layout
	// table is for the columns' names. Its rows have been used up.
	table   *table
	columns []column
	filter  filter

	timeColumns, valueColumns []int
	// per has, for each of valueColumns, the length of time that a rate without a unit of its own refers to.
	per []time.Duration
	// series is the column that says which series a row belongs to, or -1.
	series int
	// unitColumn is the column that gives each row's unit, such as req/min, or -1.
	unitColumn int
	// unused has the columns of numbers that are not read.
	unused []int
}

// open begins a pass over the file.
func (p *plan) open() (*table, error) { return p.file.open(slices.Concat(p.time, p.value)) }

func makePlan(f File, s settings) (*plan, error) {
	p := &plan{settings: s, file: f}
	t, err := p.open()
	if err != nil {
		return nil, err
	}
	if !s.literal {
		p.layout = findLayout(f, t)
	}
	if p.filter, err = newFilter(t, s.where, p.layout); err != nil {
		return nil, err
	}
	if p.table, err = p.open(); err != nil {
		return nil, err
	}
	valueIsKnown := p.layout.kind != "" || len(s.value) > 0 || s.kind == events
	if p.columns, err = survey(f, p.table, p.filter, !valueIsKnown); err != nil {
		return nil, err
	}
	if err := p.chooseTime(); err != nil {
		return nil, err
	}
	if err := p.chooseValue(); err != nil {
		return nil, err
	}
	return p, p.chooseUnit()
}

// chooseUnit settles the unit of times that are bare numbers. Unix time shows its own.
func (p *plan) chooseUnit() error {
	i := p.timeColumns[0]
	switch c := &p.columns[i]; {
	case p.unit != 0 && c.mostly(clock, timestamp):
		return strict.Errorf("unit", "is for times that are bare numbers, and those in %s are not", p.table.list(p.timeColumns))
	case p.unit == 0 && c.mostly(number):
		p.unit = unitInName(p.table.titles[i])
	}
	return nil
}
