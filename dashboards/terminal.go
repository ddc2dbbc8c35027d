package dashboards

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/guptarohit/asciigraph"
)

const minWidth, minHeight = 30, 4

// Series differ in their characters as well as their colours, so that a log file tells them apart too.
var (
	colours = []asciigraph.AnsiColor{asciigraph.DodgerBlue, asciigraph.DarkOrange, asciigraph.SeaGreen, asciigraph.Orchid}
	pens    = []asciigraph.CharSet{
		asciigraph.DefaultCharSet, asciigraph.CreateCharSet("•"), asciigraph.CreateCharSet("+"), asciigraph.CreateCharSet("x"),
	}
	fills = []string{"░", "▒", "▓", "█"}
)

// Terminal draws the chart in at most width columns, with a plot at most height rows high; its title,
// labels and legend add up to five more. Where several points share a column, it shows the one farthest
// from zero, so that no spike is lost. The text ends in a newline.
func (c Chart) Terminal(width, height int, colour bool) string {
	c = c.arranged()
	width = max(width, minWidth)
	height = max(height, minHeight)
	const tickSpacing, rightMargin = 8, 4 // columns
	_, y := c.axes(0, height-1)
	gutter := 0 // the width of the y axis's labels
	for i := range y.steps + 1 {
		gutter = max(gutter, len(y.label(y.at(i))))
	}
	columns := max(width-gutter-len(" |")-rightMargin, tickSpacing)
	x, _ := c.axes(columns/tickSpacing, 0)
	s := newScreen(x, y, columns, height, colour)
	legend := s.draw(c)

	lines := []string{plain(c.Title), plain(c.YLabel)}
	lines = append(lines, s.rows(gutter)...)
	lines = append(lines, s.xLabels(gutter, plain(c.XLabel))...)
	if len(legend) > 1 {
		lines = append(lines, strings.Repeat(" ", gutter+2)+strings.Join(legend, "   "))
	}
	var text strings.Builder
	for _, line := range lines {
		line = strings.TrimRight(line, " ")
		if line != "" {
			text.WriteString(line + "\n")
		}
	}
	return text.String()
}

// A screen is the plot area: a grid of characters, with the x axis as row 0.
type screen struct {
	x, y axis
	// perX and perY are the cells in one step of each axis.
	perX, perY int
	colour     bool
	cells      [][]string
}

// newScreen returns a screen that has only its x axis, and that fits the given columns and rows if it can.
func newScreen(x, y axis, columns, rows int, colour bool) *screen {
	// A whole number of cells in a step puts every tick exactly where its label says.
	s := &screen{x: x, y: y, perX: max((columns-1)/x.steps, 1), perY: (rows - 1) / y.steps, colour: colour}
	s.cells = make([][]string, y.steps*s.perY+1)
	for row := range s.cells {
		s.cells[row] = slices.Repeat([]string{" "}, x.steps*s.perX+1)
	}
	s.cells[0] = strings.Split("┬"+strings.Repeat(strings.Repeat("─", s.perX-1)+"┬", x.steps), "")
	return s
}

// draw paints every series and returns their entries in the legend.
func (s *screen) draw(c Chart) []string {
	legend := make([]string, len(c.Series))
	var lines, solids int
	for _, i := range c.backToFront() {
		series := c.Series[i]
		ink := colours[i%len(colours)]
		var sample string
		if series.Style == Line {
			pen := pens[lines%len(pens)]
			s.stroke(s.heights(series), pen, ink)
			sample = pen.Horizontal
			lines++
		} else {
			sample = fills[solids%len(fills)]
			solids++
			if len(c.Series) == 1 {
				sample = "█"
			}
			s.fill(s.heights(series), sample, ink)
		}
		legend[i] = s.paint(sample+sample, ink) + " " + plain(series.Name)
	}
	return legend
}

// heights resamples a series to one value for each column, in rows above the bottom. A column without a value has NaN.
func (s *screen) heights(series Series) []float64 {
	values := slices.Repeat([]float64{math.NaN()}, len(s.cells[0]))
	column := func(p point) float64 { return (p.x - s.x.from) / s.x.step * float64(s.perX) }
	// show gives a column the value y, unless the column has a value that is farther from zero.
	show := func(at, y float64) {
		i := int(math.Round(at))
		if i < 0 || i >= len(values) || math.Abs(values[i]) > math.Abs(y) {
			return
		}
		values[i] = y
	}
	path := series.outline()
	// Interpolate along the outline. Stems have nothing between their points.
	for i := 1; i < len(path) && series.Style != Stems; i++ {
		from, to := column(path[i-1]), column(path[i])
		for at := max(math.Ceil(from), 0); at < min(to, float64(len(values))); at++ {
			show(at, path[i-1].y+(path[i].y-path[i-1].y)*(at-from)/(to-from))
		}
	}
	for p := range series.points() { // Points that fall between columns must show too.
		show(column(p), p.y)
	}
	for i, y := range values {
		values[i] = s.row(y)
	}
	return values
}

func (s *screen) row(y float64) float64 { return (y - s.y.from) / s.y.step * float64(s.perY) }

// fill draws solid columns from zero. Any value but zero gets at least a sliver.
func (s *screen) fill(heights []float64, glyph string, ink asciigraph.AnsiColor) {
	zero := int(math.Round(s.row(0)))
	for column, height := range heights {
		length := math.Abs(height - s.row(0))
		direction := int(math.Copysign(1, height-s.row(0)))
		for i := 0; float64(i)+1e-9 < length; i++ {
			cell := cellGlyph(glyph, length-float64(i), direction > 0, i == 0)
			if cell == "" {
				continue
			}
			row := min(max(zero+direction*(i+1), 0), len(s.cells)-1)
			s.cells[row][column] = s.paint(cell, ink)
		}
	}
}

// eighths are the blocks that fill a cell from the bottom, from one eighth to all of it.
var eighths = []rune("▁▂▃▄▅▆▇█")

// cellGlyph returns the character for a cell of which a column covers the given share, or "" to leave the cell empty.
// The first cell of a column is never left empty.
func cellGlyph(glyph string, covered float64, upward, first bool) string {
	switch {
	case covered >= 1:
		return glyph
	case glyph == "█" && upward:
		return string(eighths[max(int(math.Round(covered*8))-1, 0)])
	case covered < 0.5 && !first:
		return ""
	case covered < 0.5 && upward:
		return string(eighths[0])
	default:
		return glyph
	}
}

// stroke has asciigraph draw a line, and copies what it drew onto the screen.
func (s *screen) stroke(heights []float64, pen asciigraph.CharSet, ink asciigraph.AnsiColor) {
	top := len(s.cells) - 1
	for i, height := range heights {
		heights[i] = min(max(math.Round(height), 0), float64(top))
	}
	if !slices.ContainsFunc(heights, finite) {
		return
	}
	// asciigraph draws from each value to the next, so the last is given twice.
	drawn := asciigraph.Plot(append(heights, heights[len(heights)-1]), asciigraph.SeriesChars(pen),
		asciigraph.LowerBound(0), asciigraph.UpperBound(float64(top)), asciigraph.Height(top))
	for i, line := range strings.Split(drawn, "\n") {
		fromAxis := []rune(line[strings.IndexAny(line, "┤┼"):]) // asciigraph's own labels and axis are left out.
		for column, r := range fromAxis[1:] {
			if r != ' ' {
				s.cells[top-i][column] = s.paint(string(r), ink)
			}
		}
	}
}

func (s *screen) paint(text string, ink asciigraph.AnsiColor) string {
	if !s.colour {
		return text
	}
	return ink.String() + text + asciigraph.Default.String()
}

// rows returns the plot from the top down, behind its y axis.
func (s *screen) rows(gutter int) []string {
	var lines []string
	for row, cells := range slices.Backward(s.cells) {
		label, edge := "", "│"
		if row%s.perY == 0 {
			label, edge = s.y.label(s.y.at(row/s.perY)), "┤"
		}
		if row == 0 {
			edge = "└"
		}
		lines = append(lines, fmt.Sprintf("%*s %s%s", gutter, label, edge, strings.Join(cells, "")))
	}
	return lines
}

// xLabels returns a line for the ticks' labels, and one for the axis's name.
func (s *screen) xLabels(gutter int, name string) []string {
	var labels string
	for i := range s.x.steps + 1 {
		label := s.x.label(s.x.at(i))
		// A label is centred under its tick, and left out if it would touch the label before.
		start := gutter + 2 + i*s.perX - utf8.RuneCountInString(label)/2
		if gap := start - utf8.RuneCountInString(labels); gap > 0 && label != "" {
			labels += strings.Repeat(" ", gap) + label
		}
	}
	indent := gutter + 2 + max(len(s.cells[0])-utf8.RuneCountInString(name), 0)/2
	return []string{labels, strings.Repeat(" ", indent) + name}
}
