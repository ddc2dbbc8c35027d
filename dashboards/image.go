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
	inks      = []color.NRGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255}}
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
	p.Draw(draw.Crop(page, imageMargin, -imageMargin, imageMargin, -imageMargin))
	_, err = canvas.WriteTo(w)
	return err
}

func (c Chart) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = plain(c.Title), sans(14), 12
	p.Legend.Top, p.Legend.TextStyle.Font, p.Legend.Padding = true, sans(10), 3
	p.Legend.XOffs, p.Legend.YOffs = -6, -9 // clear of the top grid line

	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, gridGrey
	p.Add(grid)
	for _, i := range c.backToFront() {
		if err := c.Series[i].addTo(p, inks[i%len(inks)], len(c.Series) > 1); err != nil {
			return nil, err
		}
	}

	x, y := c.axes(12, 6)
	if len(c.Series) > 1 {
		y.steps++ // room for the legend
	}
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
	if s.Style == Bars {
		line.Width, line.FillColor = 0.8, color.NRGBA{ink.R, ink.G, ink.B, 70}
	}
	p.Add(line, &plotter.Scatter{XYs: tips, GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 3, Shape: draw.CircleGlyph{}}})
	if inLegend {
		p.Legend.Add(plain(s.Name), line)
	}
	return nil
}

func (a axis) applyTo(target *plot.Axis, label string) {
	ticks := make(plot.ConstantTicks, a.steps+1)
	for i := range ticks {
		ticks[i] = plot.Tick{Value: a.at(i), Label: a.label(a.at(i))}
	}
	target.Min, target.Max, target.Tick.Marker = a.from, a.end(), ticks
	target.Label.Text, target.Label.TextStyle.Font, target.Label.Padding = plain(label), sans(11), 6
	target.Tick.Label.Font, target.Tick.Label.Color, target.Tick.Length = sans(10), labelGrey, 4
	target.Color, target.Tick.Color = labelGrey, labelGrey
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
