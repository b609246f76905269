package files

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	"golang.org/x/image/webp"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// MaxSide is the longest side of a picture, in pixels. Models scale a larger one down.
	MaxSide = 1568
	// maxPictureBytes keeps a picture under a megabyte as base64.
	maxPictureBytes = 700 << 10
	maxPixels       = 64_000_000
	// maxSourceSide is JPEG's own limit. It bounds the buffers that decoders keep for a row.
	maxSourceSide = 1<<16 - 1

	// A decoder is stopped at its next read, and scaling after its next strip.
	readStep  = 512
	stripRows = 32
)

var jpegQualities = []int{85, 60, 30, 10}

// A Picture is an image that a model can take: upright, opaque, of a useful size, and with no metadata.
type Picture struct {
	MIMEType string
	Data     []byte
	// Size is its own, and Original that of the upright image before it was scaled.
	Size, Original image.Point
}

type imageFormat struct {
	name   string
	config func(io.Reader) (image.Config, error)
	// decode gives only the first frame of an animation.
	decode func(io.Reader) (image.Image, error)
	header func([]byte, image.Config) header
}

var imageFormats = map[string]imageFormat{
	typePNG:  {"PNG", png.DecodeConfig, png.Decode, pngHeader},
	typeJPEG: {"JPEG", jpeg.DecodeConfig, jpeg.Decode, jpegHeader},
	typeGIF:  {"GIF", gif.DecodeConfig, gif.Decode, gifHeader},
	typeWebP: {"WebP", webp.DecodeConfig, webp.Decode, webpHeader},
}

// ReadImage turns a file of the kind [Image] into a Picture.
func ReadImage(ctx context.Context, data []byte, mediaType string) (Picture, error) {
	format := imageFormats[mediaType]
	config, err := format.config(bytes.NewReader(data))
	if err != nil {
		return Picture{}, format.errDamaged()
	}
	head := format.header(data, config)
	if head.isAnimatedWebP {
		return Picture{}, fault.Errorf(fault.InvalidArgument, "The image is an animated WebP, which cannot be read.")
	}
	pixels := float64(config.Width) * float64(config.Height)
	isHuge := pixels > maxPixels || max(config.Width, config.Height) > maxSourceSide
	if isHuge || pixels*head.bytesPerPixel > DecoderMemory {
		return Picture{}, ErrTooComplex("The image",
			fmt.Sprintf("has %d × %d pixels, which is too many to decode", config.Width, config.Height))
	}
	var picture Picture
	err = WithDecoder(ctx, func(ctx context.Context) (err error) {
		picture, err = format.read(ctx, data, head.orientation)
		return err
	})
	return picture, err
}

func (f imageFormat) read(ctx context.Context, data []byte, orientation int) (Picture, error) {
	source, err := f.decode(stoppableReader{ctx, bytes.NewReader(data)})
	if ctx.Err() != nil {
		return Picture{}, ctx.Err()
	}
	if err != nil || source.Bounds().Empty() {
		return Picture{}, f.errDamaged()
	}
	return NewPicture(ctx, source, orientation)
}

func (f imageFormat) errDamaged() error {
	return fault.Errorf(fault.InvalidArgument,
		"The %s image cannot be decoded: it is damaged, cut short, or of a rare variety.", f.name)
}

type stoppableReader struct {
	ctx    context.Context
	reader io.Reader
}

func (r stoppableReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.reader.Read(p[:min(len(p), readStep)])
}

// turns says, for each EXIF orientation, how the upright x and y follow from the stored ones.
var turns = [...][4]float64{
	0: {1, 0, 0, 1},
	1: {1, 0, 0, 1},
	2: {-1, 0, 0, 1},
	3: {-1, 0, 0, -1},
	4: {1, 0, 0, -1},
	5: {0, 1, 1, 0},
	6: {0, -1, 1, 0},
	7: {0, -1, -1, 0},
	8: {0, 1, -1, 0},
}

// NewPicture turns, scales and encodes an image, on white. The orientation is EXIF's, or else 0.
func NewPicture(ctx context.Context, source image.Image, orientation int) (Picture, error) {
	bounds, turn := source.Bounds(), turns[orientation]
	original := bounds.Size()
	if turn[0] == 0 {
		original = image.Pt(original.Y, original.X)
	}
	scale := min(1, MaxSide/float64(max(original.X, original.Y)))
	scaled := func(side int) int { return max(1, int(math.Round(float64(side)*scale))) }
	size := image.Pt(scaled(original.X), scaled(original.Y))

	// The source's centre lands on the canvas's.
	scaleX, scaleY := float64(size.X)/float64(original.X), float64(size.Y)/float64(original.Y)
	centreX, centreY := float64(bounds.Min.X+bounds.Max.X)/2, float64(bounds.Min.Y+bounds.Max.Y)/2
	matrix := f64.Aff3{turn[0] * scaleX, turn[1] * scaleX, 0, turn[2] * scaleY, turn[3] * scaleY, 0}
	matrix[2] = float64(size.X)/2 - matrix[0]*centreX - matrix[1]*centreY
	matrix[5] = float64(size.Y)/2 - matrix[3]*centreX - matrix[4]*centreY

	canvas := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(canvas, canvas.Rect, image.NewUniform(color.White), image.Point{}, draw.Src)
	op := draw.Over
	if solid, canTell := source.(interface{ Opaque() bool }); canTell && solid.Opaque() {
		// Over would scan the whole source again for each strip.
		op = draw.Src
	}
	for top := 0; top < size.Y; top += stripRows {
		if err := ctx.Err(); err != nil {
			return Picture{}, err
		}
		strip, _ := canvas.SubImage(image.Rect(0, top, size.X, top+stripRows)).(*image.RGBA)
		draw.BiLinear.Transform(strip, matrix, source, bounds, op, nil)
	}
	picture := Picture{Size: size, Original: original}
	_, isPhoto := source.(*image.YCbCr)
	err := picture.encode(canvas, isPhoto)
	return picture, err
}

// encode keeps drawings and text sharp as PNG, unless that is too large.
func (p *Picture) encode(canvas image.Image, isPhoto bool) error {
	var encoded bytes.Buffer
	if !isPhoto {
		if err := png.Encode(&encoded, canvas); err != nil {
			return err
		}
		p.MIMEType, p.Data = typePNG, encoded.Bytes()
	}
	for _, quality := range jpegQualities {
		if p.Data != nil && len(p.Data) <= maxPictureBytes {
			break
		}
		encoded = bytes.Buffer{}
		if err := jpeg.Encode(&encoded, canvas, &jpeg.Options{Quality: quality}); err != nil {
			return err
		}
		p.MIMEType, p.Data = typeJPEG, encoded.Bytes()
	}
	return nil
}
