package trace

import (
	"fmt"
	"slices"
)

// chooseTime finds the column of times, or the pair of a date and a time of day.
func (p *plan) chooseTime() (err error) {
	t := p.table
	switch {
	case len(p.time) > 0:
		p.timeColumns, err = t.findAll("time", p.time)
		if len(p.timeColumns) == 2 && p.columns[p.timeColumns[0]].mostly(clock) {
			slices.Reverse(p.timeColumns)
		}
		return err
	case p.layout.time != "":
		p.timeColumns, err = t.findAll("time", []string{p.layout.time})
		return err
	}

	holding := func(contents ...content) []int {
		return t.columns(func(i int) bool { return p.columns[i].mostly(contents...) && !p.isGivenValue(i) })
	}
	// A column whose times are all at midnight holds dates. One that has other times as well holds timestamps.
	stamps := slices.DeleteFunc(holding(timestamp, date), func(i int) bool { return p.columns[i].cells[timestamp] == 0 })
	dates := slices.DeleteFunc(holding(date), func(i int) bool { return slices.Contains(stamps, i) })
	clocks, unixTimes := holding(clock), holding(unixTime)
	if len(clocks) == 0 && len(dates) == 1 {
		clocks = slices.DeleteFunc(holding(number), func(i int) bool { return !isHourName(t.titles[i]) })
	}
	named := t.columns(func(i int) bool { return isTimeName(t.titles[i]) && p.columns[i].filled > 0 && !p.isGivenValue(i) })
	namedDates := t.columns(func(i int) bool { return isDateName(t.titles[i]) && p.columns[i].filled > 0 })
	namedInstants := slices.DeleteFunc(slices.Concat(stamps, unixTimes), func(i int) bool {
		return !slices.Contains(named, i) && !slices.Contains(namedDates, i)
	})
	if len(namedInstants) == 0 && len(dates) == 1 && len(clocks) == 1 {
		p.timeColumns = []int{dates[0], clocks[0]}
		return nil
	}

	// Each list is looked at only if those before it are empty.
	for _, candidates := range [][]int{namedInstants, slices.Concat(named, namedDates, stamps, dates, clocks), unixTimes} {
		slices.Sort(candidates)
		candidates = slices.Compact(candidates)
		switch len(candidates) {
		case 0:
			continue
		case 1:
			p.timeColumns = candidates
			return p.checkDateColumn()
		}
		return p.file.fault(fmt.Errorf("%s could each be the time; name one, or a date and a time of day, with %s",
			t.list(candidates), option("time", t.argument(candidates[0]))))
	}
	return p.file.fault(p.errNoTime())
}

// checkDateColumn refuses small numbers in a column that is named as dates are, since they are not seconds.
func (p *plan) checkDateColumn() error {
	i := p.timeColumns[0]
	if title := p.table.titles[i]; isDateName(title) && p.columns[i].mostly(number) && p.unit == 0 && unitInName(title) == 0 {
		return p.file.fault(fmt.Errorf("%s has numbers and not dates; if they count days, as a spreadsheet's do, give %s",
			p.table.list(p.timeColumns), option("unit", "d")))
	}
	return nil
}

// isGivenValue reports whether the user has named a column as the value.
func (p *plan) isGivenValue(column int) bool {
	given, _ := p.table.findAll("value", p.value) // chooseValue reports the error.
	return slices.Contains(given, column)
}

func (p *plan) errNoTime() error {
	t := p.table
	numeric := t.columns(func(i int) bool { return p.columns[i].mostly(number) })
	switch {
	case len(numeric) == 0:
		return fmt.Errorf("no column has times; name the one that should with %s", option("time", "COLUMN"))
	case !t.hasHeader():
		return fmt.Errorf("the file has no header, and no timestamps; give the number of the column of times with %s",
			option("time", t.argument(numeric[0])))
	}
	return fmt.Errorf("no column is named time or has timestamps; of %s, name the time with %s",
		t.list(numeric), option("time", t.argument(numeric[0])))
}
