package results

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/sheet"
)

// These limits bound what is shown of each flow. The page shows all the rounds that are kept.
const (
	pageDevices     = 200
	terminalDevices = 40
	terminalWidth   = 120 // in characters
)

const (
	deviceLegend   = "A time is a message's delay, from received to sent. A time alone means that it was delivered."
	oneRoundAdvice = "All its messages lie in one round. " +
		"To get rounds, set the flow's `round`, or --round-messages N or --round-idle D."
)

// text returns the tables and their notes for a terminal, as paragraphs that end in a newline.
func (b *ByDevice) text() (paragraphs []string) {
	for _, f := range b.Flows {
		view := f.view(terminalDevices)
		for len(view.rounds) > 1 && widthOf(view.table().Terminal()) > terminalWidth {
			view.rounds = view.rounds[:len(view.rounds)-1]
		}
		table := view.table()
		table.Title = view.title()
		paragraphs = append(paragraphs, table.Terminal()+joinLines(view.notes()))
	}
	notes := b.notes()
	if len(b.Flows) > 0 {
		notes = slices.Insert(notes, 0, deviceLegend)
	}
	return append(paragraphs, joinLines(notes))
}

// sections returns the tables and their notes for a page.
func (b *ByDevice) sections() (sections []dashboards.Section) {
	for _, f := range b.Flows {
		view := f.view(pageDevices)
		section := dashboards.Section{
			Title:  view.title(),
			Note:   strings.Join(slices.Insert(view.notes(), 0, deviceLegend), " "),
			Tables: []dashboards.Table{view.table()},
		}
		if names := view.fullNames(); len(names.Rows) > 0 {
			section.Tables = append(section.Tables, names)
		}
		sections = append(sections, section)
	}
	if notes := b.notes(); len(notes) > 0 {
		sections = append(sections, dashboards.Section{Title: "Not shown by device", Note: strings.Join(notes, " ")})
	}
	return sections
}

// notes says which messages are in no flow's table.
func (b *ByDevice) notes() (notes []string) {
	if b.LeftOut > 0 {
		notes = append(notes, fmt.Sprintf("No table has the %s of flows after the first %d. Choose one with --flow.",
			formatCount(b.LeftOut, "message"), maxDeviceFlows))
	}
	if b.Unnamed > 0 {
		notes = append(notes, fmt.Sprintf(
			"No table has the %s with no device. Send the header X-Device-Id, or set the flow's `device`.",
			formatCount(b.Unnamed, "message")))
	}
	return notes
}

// A deviceView is the part of a flow's table that is shown.
type deviceView struct {
	flow    FlowDevices
	devices []Device
	rounds  []int
}

func (f FlowDevices) view(devices int) deviceView {
	return deviceView{flow: f, devices: f.Devices[:min(devices, len(f.Devices))], rounds: f.Rounds}
}

func (v deviceView) title() string {
	return fmt.Sprintf("Devices of %.200s, by round", sheet.Plain(v.flow.Flow))
}

func (v deviceView) table() dashboards.Table {
	t := dashboards.Table{Head: []string{"Device"}, Grid: true, Flagged: map[dashboards.Cell]bool{}}
	for _, round := range v.rounds {
		t.Head = append(t.Head, fmt.Sprint("Round ", round))
	}
	for _, d := range v.devices {
		row := []string{d.Label}
		for _, round := range v.rounds {
			outcomes := d.in(round)
			if slices.ContainsFunc(outcomes, Outcome.lost) {
				t.Flagged[dashboards.Cell{Row: len(t.Rows), Column: len(row)}] = true
			}
			row = append(row, describeCell(outcomes))
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// fullNames returns a table of the devices whose labels are abbreviated.
func (v deviceView) fullNames() dashboards.Table {
	t := dashboards.Table{Head: []string{"Device", "Full name"}}
	for _, d := range v.devices {
		if d.Label != d.Name {
			t.Add(d.Label, d.Name)
		}
	}
	return t
}

// notes says what the view leaves out, and how to get rounds if there is only one.
func (v deviceView) notes() (notes []string) {
	f := v.flow
	var shown []string
	if len(v.devices) < len(f.Devices) || f.MoreDevices {
		shown = append(shown, firstOf(len(v.devices), len(f.Devices), f.MoreDevices, "devices"))
	}
	if len(v.rounds) < len(f.Rounds) || f.MoreRounds {
		shown = append(shown, firstOf(len(v.rounds), len(f.Rounds), f.MoreRounds, "rounds"))
	}
	if len(shown) > 0 {
		notes = append(notes,
			fmt.Sprintf("Shown: %s. Left out: %s.", strings.Join(shown, ", and "), formatCount(v.leftOut(), "message")),
			fmt.Sprintf("The page has up to %d devices and %d rounds of a flow, and --json up to %s devices.",
				pageDevices, maxRounds, formatInt(maxDevices)))
	}
	if len(f.Rounds) == 1 {
		notes = append(notes, oneRoundAdvice)
	}
	return notes
}

// leftOut counts the flow's messages that name a device and are not in the view.
func (v deviceView) leftOut() int {
	n := v.flow.messages
	for _, d := range v.devices {
		for _, o := range d.Outcomes {
			if o.Round <= v.rounds[len(v.rounds)-1] {
				n -= o.Messages
			}
		}
	}
	return n
}

// firstOf returns a phrase such as "the first 40 of 1,000 devices". more says that there were more than were kept.
func firstOf(shown, kept int, more bool, things string) string {
	if more {
		return fmt.Sprintf("the first %s of over %s %s", formatInt(shown), formatInt(kept), things)
	}
	return fmt.Sprintf("the first %s of %s %s", formatInt(shown), formatInt(kept), things)
}

// in returns the device's outcomes in one round.
func (d Device) in(round int) (outcomes []Outcome) {
	for _, o := range d.Outcomes {
		if o.Round == round {
			outcomes = append(outcomes, o)
		}
	}
	return outcomes
}

func (o Outcome) lost() bool { return o.Fate != dispatcher.Delivered.String() }

// describeCell returns the text of one cell. A lone message that was delivered shows only its delay.
// Several messages are counted by fate, so that no fate hides behind another.
func describeCell(outcomes []Outcome) string {
	switch {
	case len(outcomes) == 0:
		return "–"
	case len(outcomes) > 1 || outcomes[0].Messages > 1:
		var parts []string
		for _, o := range outcomes {
			parts = append(parts, formatInt(o.Messages)+" "+o.describe())
		}
		return strings.Join(parts, ", ")
	case outcomes[0].lost():
		return outcomes[0].describe()
	}
	return formatMillis(outcomes[0].Delay)
}

// describe gives the fate, and the range of the delays. A message that was dropped was never sent, and so has none.
func (o Outcome) describe() string {
	shortest, longest := formatMillis(o.MinDelay), formatMillis(o.MaxDelay)
	switch {
	case o.Fate == dispatcher.Dropped.String():
		return o.Fate
	case shortest == longest:
		return fmt.Sprintf("%s (%s)", o.Fate, shortest)
	}
	return fmt.Sprintf("%s (%s to %s)", o.Fate, shortest, longest)
}

func widthOf(text string) (width int) {
	for line := range strings.SplitSeq(text, "\n") {
		width = max(width, utf8.RuneCountInString(line))
	}
	return width
}

// joinLines ends each line in a newline.
func joinLines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}
