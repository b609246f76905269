package chart

import (
	"image"
	"image/color"
	"image/draw"
	"math"

	"github.com/go-text/typesetting/font"
	"github.com/go-text/typesetting/font/opentype"
	"golang.org/x/image/vector"
)

// palette is the light theme of view.css.
var palette = map[ink]color.RGBA{
	inkText:    {0x1f, 0x29, 0x37, 0xff},
	inkMuted:   {0x5b, 0x64, 0x72, 0xff},
	inkGrid:    {0xe5, 0xe7, 0xeb, 0xff},
	inkAxis:    {0x8b, 0x93, 0xa1, 0xff},
	inkPaper:   {0xff, 0xff, 0xff, 0xff},
	inkWarning: {0x9a, 0x4a, 0x00, 0xff},
	"series0":  {0x2f, 0x6f, 0xde, 0xff},
	"series1":  {0xe0, 0x78, 0x16, 0xff},
	"series2":  {0x12, 0x9c, 0x83, 0xff},
	"series3":  {0xd1, 0x43, 0x5b, 0xff},
	"series4":  {0x86, 0x5c, 0xd6, 0xff},
	"series5":  {0xb0, 0x8f, 0x0a, 0xff},
	"series6":  {0x2b, 0x9f, 0xc9, 0xff},
	"series7":  {0xd6, 0x68, 0xb4, 0xff},
	"series8":  {0x8a, 0x5f, 0x3f, 0xff},
	"series9":  {0x85, 0x8e, 0x9c, 0xff},
}

// A painter collects an outline, and then fills it. It rasterizes only the pixels that the outline spans.
type painter struct {
	canvas     *image.RGBA
	rasterizer vector.Rasterizer
	outline    []font.Segment
}

func paint(drawing Drawing, setter *typesetter) *image.RGBA {
	size := image.Rect(0, 0, int(drawing.Width*pixelRatio), int(drawing.Height*pixelRatio))
	p := &painter{canvas: image.NewRGBA(size)}
	draw.Draw(p.canvas, size, image.NewUniform(palette[inkPaper]), image.Point{}, draw.Src)
	for _, shape := range drawing.Shapes {
		for _, points := range shape.Path {
			if shape.Stroke > 0 {
				p.line(points, shape.Stroke/2)
			} else {
				p.polygon(points...)
			}
		}
		p.fill(shape.Ink)
	}
	for _, text := range drawing.Texts {
		p.glyphs(text, setter)
		p.fill(text.Ink)
	}
	return p.canvas
}

func pixel(at point) font.SegmentPoint {
	return font.SegmentPoint{X: float32(at.x * pixelRatio), Y: float32(at.y * pixelRatio)}
}

func (p *painter) polygon(points ...point) {
	op := opentype.SegmentOpMoveTo
	for _, at := range points {
		p.outline = append(p.outline, font.Segment{Op: op, Args: [3]font.SegmentPoint{pixel(at)}})
		op = opentype.SegmentOpLineTo
	}
}

// line outlines a disc at each point and a strip between each two. All go clockwise, so that they add up.
func (p *painter) line(points []point, radius float64) {
	const discCorners = 16
	for i, to := range points {
		var disc [discCorners]point
		for corner := range disc {
			sin, cos := math.Sincos(2 * math.Pi * float64(corner) / discCorners)
			disc[corner] = point{to.x + radius*cos, to.y + radius*sin}
		}
		p.polygon(disc[:]...)
		from := points[max(i-1, 0)]
		length := math.Hypot(to.x-from.x, to.y-from.y)
		if length == 0 {
			continue
		}
		x, y := (to.y-from.y)*radius/length, (from.x-to.x)*radius/length
		p.polygon(point{from.x + x, from.y + y}, point{to.x + x, to.y + y},
			point{to.x - x, to.y - y}, point{from.x - x, from.y - y})
	}
}

func (p *painter) glyphs(t text, setter *typesetter) {
	pen := -t.Width * map[anchor]float64{atMiddle: 0.5, atEnd: 1}[t.Anchor]
	sin, cos := 0.0, 1.0
	if t.Slanted {
		sin, cos = math.Sincos(-math.Pi / 4)
	}
	for _, run := range setter.leftToRight(t.Text, t.bold) {
		unit := t.Size / float64(run.Face.Upem())
		for _, glyph := range run.Glyphs {
			outline, _ := run.Face.GlyphDataOutline(glyph.GlyphID) // A space has none.
			for _, segment := range outline.Segments {
				for i, at := range segment.ArgsSlice() {
					x := pen + ems(glyph.XOffset)*t.Size + float64(at.X)*unit
					y := -ems(glyph.YOffset)*t.Size - float64(at.Y)*unit
					segment.Args[i] = pixel(point{t.At.x + x*cos - y*sin, t.At.y + x*sin + y*cos})
				}
				p.outline = append(p.outline, segment)
			}
			pen += ems(glyph.Advance) * t.Size
		}
	}
}

func (p *painter) fill(colour ink) {
	outline := p.outline
	p.outline = p.outline[:0]
	var area image.Rectangle
	for _, segment := range outline {
		for _, at := range segment.ArgsSlice() {
			area = area.Union(image.Rect(int(at.X)-1, int(at.Y)-1, int(at.X)+2, int(at.Y)+2))
		}
	}
	area = area.Intersect(p.canvas.Bounds())
	if area.Empty() {
		return
	}
	r := &p.rasterizer
	r.Reset(area.Dx(), area.Dy())
	for _, segment := range outline {
		at := segment.Args
		for i := range at {
			at[i].Move(-float32(area.Min.X), -float32(area.Min.Y))
		}
		switch segment.Op {
		case opentype.SegmentOpMoveTo:
			r.ClosePath()
			r.MoveTo(at[0].X, at[0].Y)
		case opentype.SegmentOpLineTo:
			r.LineTo(at[0].X, at[0].Y)
		case opentype.SegmentOpQuadTo:
			r.QuadTo(at[0].X, at[0].Y, at[1].X, at[1].Y)
		case opentype.SegmentOpCubeTo:
			r.CubeTo(at[0].X, at[0].Y, at[1].X, at[1].Y, at[2].X, at[2].Y)
		}
	}
	r.ClosePath()
	r.Draw(p.canvas, area, image.NewUniform(palette[colour]), image.Point{})
}
