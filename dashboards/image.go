package dashboards

import (
	"fmt"
	"image/color"
	"io"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	imageWidth, imageHeight = 9 * vg.Inch, 4.5 * vg.Inch
	imageMargin             = vg.Length(14)
	pngDPI                  = 160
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

func (c Chart) writeImage(w io.Writer, format string) error {
	p, err := c.plot()
	if err != nil {
		return fmt.Errorf("draw chart: %w", err)
	}
	var canvas vg.CanvasWriterTo = vgsvg.New(imageWidth, imageHeight)
	if format == "png" {
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(imageWidth, imageHeight), vgimg.UseDPI(pngDPI))}
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, imageMargin, -imageMargin, imageMargin, -imageMargin)
	if len(c.Series) > 1 { // The legend goes beside the plot, where it hides nothing.
		legend := p.Legend
		width := min(legend.Rectangle(page).Size().X, imageWidth/3)
		legend.Draw(draw.Crop(page, page.Size().X-width, 0, 0, -2*imageMargin))
		p.Legend = plot.NewLegend()
		page = draw.Crop(page, 0, -width-imageMargin, 0, 0)
	}
	p.Draw(page)
	_, err = canvas.WriteTo(w)
	return err
}

func (c Chart) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text = plain(c.Title)
	p.Title.TextStyle.Font = sans(14)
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

	x, y := c.axes(12, 6)
	x.applyTo(&p.X, c.XLabel)
	y.applyTo(&p.Y, c.YLabel)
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

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
