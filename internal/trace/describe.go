package trace

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

// describe says in one line how the file was read, and what was left out.
func (r *pass) describe() string {
	t := r.table
	line := "Read " + sheet.Plain(filepath.Base(r.file.Name))
	if r.layout.name != "" {
		line += " as " + r.layout.name
	}
	if kept := humanize.Comma(int64(r.kept)); r.rejected > 0 {
		line += fmt.Sprintf(": the %s of %s rows where %s", kept, humanize.Comma(int64(r.kept+r.rejected)), r.filter.describe(t))
	} else {
		line += fmt.Sprintf(": %s rows", kept)
	}
	sentences := []string{fmt.Sprintf("%s, each %s; the time is %s%s.", line, r.describeValue(), t.list(r.timeColumns), r.describeTime())}
	if len(r.unused) > 0 {
		sentences = append(sentences, "Not used: "+t.list(r.unused)+".")
	}
	if r.missing > 0 {
		sentences = append(sentences, "Taken as 0: "+english.Plural(r.missing, "empty value", "")+".")
	}
	if r.rows.torn > 0 {
		sentences = append(sentences, "Left out: "+english.Plural(r.rows.torn, "line", "")+" cut short.")
	}
	if r.gaps > 0 {
		sentences = append(sentences, fmt.Sprintf("The row before lasts through %s of up to %v; a row of 0 would end it.",
			english.Plural(r.gaps, "gap", ""), r.longestGap))
	}
	if r.nested != nil {
		sentences = append(sentences, r.nested.describe()...)
	}
	if r.finalRate > 0 {
		sentences = append(sentences, "The last row adds one step at its "+t.list([]int{r.finalRateColumn})+".")
	}
	return strings.Join(sentences, " ")
}

func (r *pass) describeValue() string {
	columns := r.table.list(r.valueColumns)
	if len(r.valueColumns) > 1 {
		columns += ", added up"
	}
	switch r.kind {
	case rates:
		per := r.per[0].String()
		if name := units.TimeUnitName(r.per[0]); name != "" {
			per = strings.TrimSuffix(name, "s")
		}
		return fmt.Sprintf("a rate per %s in %s", per, columns)
	case counts:
		return "a count in " + columns
	case totals:
		return "a running total in " + columns
	}
	return "one message"
}

func (r *pass) describeTime() string {
	switch {
	case r.order != "":
		return fmt.Sprintf(", with dates as %s", r.order)
	case r.times.Form == sheet.AsClock:
		return ", as times of day"
	case r.times.UnixUnit != 0:
		return ", in Unix " + units.TimeUnitName(r.times.UnixUnit)
	case r.times.Form == sheet.AsSeconds && sheet.IsBareNumber(r.columns[r.timeColumns[0]].first):
		return ", in " + units.TimeUnitName(cmp.Or(r.unit, time.Second))
	}
	return ""
}
