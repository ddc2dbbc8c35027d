package dashboards

import (
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

const pngDPI = 160

// A layout is the size of a chart's image, and what fits in it.
type layout struct {
	width, height, margin vg.Length
	// xSteps is the most steps on the x axis.
	xSteps int
	// legendBelow puts the legend beneath the plot, which makes the image taller. Otherwise it stands beside the plot.
	legendBelow bool
}

var (
	wideLayout = layout{width: 9 * vg.Inch, height: 4.5 * vg.Inch, margin: 14, xSteps: 12}
	// narrowLayout is for a phone, whose screen shows it at about its own size.
	narrowLayout = layout{width: 3.9 * vg.Inch, height: 3.2 * vg.Inch, margin: 6, xSteps: 4, legendBelow: true}
)

var (
	// palette is Okabe and Ito's, whose colours colour-blind readers can tell apart.
	palette = []color.NRGBA{
		{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
		{230, 159, 0, 255}, {86, 180, 233, 255}, {60, 60, 60, 255},
	}
	gridGrey  = color.Gray{Y: 228}
	labelGrey = color.Gray{Y: 80}
)

func (c Chart) writeImage(w io.Writer, format string, l layout) error {
	p, err := c.arranged().plot(l)
	if err != nil {
		return fmt.Errorf("draw chart: %w", err)
	}
	// The legend is drawn outside the plot, where it hides nothing.
	legend := p.Legend
	p.Legend = plot.NewLegend()
	legendSize := legend.Rectangle(draw.Canvas{}).Size()
	if l.legendBelow {
		l.height += legendSize.Y
	}

	var canvas vg.CanvasWriterTo = vgsvg.New(l.width, l.height)
	if format == "png" {
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(l.width, l.height), vgimg.UseDPI(pngDPI))}
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, l.margin, -l.margin, l.margin, -l.margin)
	switch {
	case len(c.Series) < 2:
	case l.legendBelow:
		legend.Draw(draw.Crop(page, 0, 0, 0, legendSize.Y-page.Size().Y))
		page = draw.Crop(page, 0, 0, legendSize.Y+l.margin, 0)
	default:
		width := min(legendSize.X, l.width/3)
		legend.Draw(draw.Crop(page, page.Size().X-width, 0, 0, -2*l.margin))
		page = draw.Crop(page, 0, -width-l.margin, 0, 0)
	}
	p.Draw(page)
	_, err = canvas.WriteTo(w)
	return err
}

func (c Chart) plot(l layout) (*plot.Plot, error) {
	p := plot.New()
	p.Title.TextStyle.Font = sans(14)
	p.Title.Text = wrapToFit(plain(c.Title), p.Title.TextStyle, l.width)
	p.Title.Padding = 12
	p.Legend.Top = true
	p.Legend.Left = true
	p.Legend.TextStyle.Font = sans(10)
	p.Legend.Padding = 4

	grid := plotter.NewGrid()
	grid.Vertical.Color = nil
	grid.Horizontal.Color = gridGrey
	p.Add(grid)
	for _, i := range c.backToFront() {
		if err := c.Series[i].addTo(p, palette[i%len(palette)], len(c.Series) > 1); err != nil {
			return nil, err
		}
	}

	x, y := c.axes(l.xSteps, 6)
	x.applyTo(&p.X, c.XLabel)
	y.applyTo(&p.Y, c.YLabel)
	slantCrowdedNames(&p.X, c.XNames, l.width)
	return p, nil
}

// addTo draws the series on a plot.
func (s Series) addTo(p *plot.Plot, ink color.NRGBA, inLegend bool) error {
	// tips are the points that get a dot: the ends of stems, or a line's only point.
	var path, tips plotter.XYs
	for _, at := range s.outline() {
		path = append(path, plotter.XY{X: at.x, Y: at.y})
		if s.Style == Stems && at.y != 0 {
			tips = append(tips, path[len(path)-1])
		}
	}
	if len(path) == 0 {
		return nil
	}
	if len(path) == 1 {
		tips = path
	}
	line, err := plotter.NewLine(path)
	if err != nil {
		return err
	}
	line.Color = ink
	line.Width = 1.6
	switch s.Style {
	case Bars:
		line.Width = 0.8
		line.FillColor = color.NRGBA{R: ink.R, G: ink.G, B: ink.B, A: 70}
	case Columns:
		line.Width = 0
		line.FillColor = color.NRGBA{R: ink.R, G: ink.G, B: ink.B, A: 190}
	}
	p.Add(line, &plotter.Scatter{XYs: tips, GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 3, Shape: draw.CircleGlyph{}}})
	for _, bar := range s.errorBars() {
		p.Add(&plotter.Line{
			XYs:       plotter.XYs{{X: bar[0].x, Y: bar[0].y}, {X: bar[1].x, Y: bar[1].y}},
			LineStyle: draw.LineStyle{Color: ink, Width: 1.2},
		})
	}
	if inLegend {
		p.Legend.Add(plain(s.Name), line)
	}
	return nil
}

func (a axis) applyTo(target *plot.Axis, label string) {
	var ticks plot.ConstantTicks
	for i := range a.steps + 1 {
		if label := a.label(a.at(i)); label != "" {
			ticks = append(ticks, plot.Tick{Value: a.at(i), Label: label})
		}
	}
	target.Min = a.from
	target.Max = a.end()
	target.Color = labelGrey

	target.Label.Text = plain(label)
	target.Label.TextStyle.Font = sans(11)
	target.Label.Padding = 6

	target.Tick.Marker = ticks
	target.Tick.Label.Font = sans(10)
	target.Tick.Label.Color = labelGrey
	target.Tick.Length = 4
	target.Tick.Color = labelGrey
}

// slantCrowdedNames turns the names on an axis aslant if they would not fit side by side.
func slantCrowdedNames(x *plot.Axis, names []string, imageWidth vg.Length) {
	const plotShare = 0.75 // of the image's width
	crowded := func(name string) bool {
		return x.Tick.Label.Width(plain(name))*vg.Length(len(names)) > plotShare*imageWidth
	}
	if slices.ContainsFunc(names, crowded) {
		x.Tick.Label.Rotation = math.Pi / 5
		x.Tick.Label.XAlign = draw.XRight
	}
}

// wrapToFit breaks a text between words, so that each line fits in an image.
func wrapToFit(text string, style draw.TextStyle, imageWidth vg.Length) string {
	const textShare = 0.8 // of the image's width, since a browser may draw the text in a wider font
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && style.Width(lines[last]+" "+word) <= textShare*imageWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
