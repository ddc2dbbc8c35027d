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
	// inks are from Okabe and Ito's palette, which colour-blind readers can tell apart.
	inks = []color.NRGBA{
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
	if legend := p.Legend; len(c.Series) > 1 { // beside the plot, where it hides nothing
		width := min(legend.Rectangle(page).Size().X, imageWidth/3)
		legend.Draw(draw.Crop(page, page.Size().X-width, 0, 0, -2*imageMargin))
		p.Legend, page = plot.NewLegend(), draw.Crop(page, 0, -width-imageMargin, 0, 0)
	}
	p.Draw(page)
	_, err = canvas.WriteTo(w)
	return err
}

func (c Chart) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = plain(c.Title), sans(14), 12
	p.Legend.Top, p.Legend.Left, p.Legend.TextStyle.Font, p.Legend.Padding = true, true, sans(10), 4

	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, gridGrey
	p.Add(grid)
	for _, i := range c.backToFront() {
		if err := c.Series[i].addTo(p, inks[i%len(inks)], len(c.Series) > 1); err != nil {
			return nil, err
		}
	}

	x, y := c.axes(12, 6)
	x.applyTo(&p.X, c.XLabel)
	y.applyTo(&p.Y, c.YLabel)
	return p, nil
}

func (s Series) addTo(p *plot.Plot, ink color.NRGBA, inLegend bool) error {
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
	line.Color, line.Width = ink, 1.6
	switch s.Style {
	case Bars:
		line.Width, line.FillColor = 0.8, color.NRGBA{ink.R, ink.G, ink.B, 70}
	case Columns:
		line.Width, line.FillColor = 0, color.NRGBA{ink.R, ink.G, ink.B, 190}
	}
	p.Add(line, &plotter.Scatter{XYs: tips, GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 3, Shape: draw.CircleGlyph{}}})
	for _, bar := range s.errorBars() {
		p.Add(&plotter.Line{XYs: plotter.XYs{{X: bar[0].x, Y: bar[0].y}, {X: bar[1].x, Y: bar[1].y}}, LineStyle: draw.LineStyle{Color: ink, Width: 1.2}})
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
	target.Min, target.Max, target.Tick.Marker = a.from, a.end(), ticks
	target.Label.Text, target.Label.TextStyle.Font, target.Label.Padding = plain(label), sans(11), 6
	target.Tick.Label.Font, target.Tick.Label.Color, target.Tick.Length = sans(10), labelGrey, 4
	target.Color, target.Tick.Color = labelGrey, labelGrey
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
