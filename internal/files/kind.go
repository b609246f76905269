package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gabriel-vasile/mimetype"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// Kind is how a file can be read.
type Kind int

// The kinds.
const (
	Other Kind = iota
	Image
	PDF
	Text
)

const (
	typePNG     = "image/png"
	typeJPEG    = "image/jpeg"
	typeGIF     = "image/gif"
	typeWebP    = "image/webp"
	typePDF     = "application/pdf"
	typeText    = "text/plain"
	typeUnknown = "application/octet-stream"

	// pdfHeaderRoom is how far into a file PDF readers look for its header.
	pdfHeaderRoom = 1024
)

// Detect goes by a file's content, and never by its name. It also returns the media type.
func Detect(data []byte) (Kind, string) {
	detected := mimetype.Detect(data)
	mediaType, _, _ := strings.Cut(detected.String(), ";")
	family := []string{mediaType}
	for parent := detected.Parent(); parent != nil; parent = parent.Parent() {
		family = append(family, parent.String())
	}
	head := data[:min(len(data), pdfHeaderRoom)]
	switch {
	case slices.Contains(family, typePNG):
		return Image, typePNG
	case mediaType == typeJPEG, mediaType == typeGIF, mediaType == typeWebP:
		return Image, mediaType
	case mediaType == typePDF:
		return PDF, typePDF
	case bytes.Contains(head, []byte("%PDF-")) && bytes.Contains(data, []byte("\nstartxref")) && !isPlainUTF8(data) &&
		(mediaType == typeUnknown || slices.Contains(family, typeText)):
		return PDF, typePDF
	case slices.Contains(family, typeText):
		return Text, mediaType
	case isPlainUTF8(data):
		// Text can begin as another format does: a table whose first column is BMI, or MZ.
		return Text, typeText
	}
	return Other, mediaType
}

// WhyUnread says why a file of the kind [Other] has no content to give.
func WhyUnread(mediaType string) string {
	const readable = "Only PNG, JPEG, GIF and WebP images, PDFs and text can be read"
	if mediaType == typeUnknown {
		return readable + ". This is binary data, text that is damaged by zero bytes, " +
			"or UTF-16 that lacks its byte-order mark."
	}
	return readable + ", and this is none of them."
}

const (
	// DecoderMemory is the most that one image or PDF may take once decoded.
	DecoderMemory = 192 << 20
	// DecodeTimeout is the longest that one call keeps a decoder.
	DecodeTimeout = 15 * time.Second

	decoderCount = 2
	decoderWait  = 20 * time.Second
)

// decoders is the process's, so that its bound holds across endpoints and reloads.
var decoders = load.NewGate(decoderCount, decoderWait, fault.LimitDecoders)

// WithDecoder runs the decoding of a file when the caller's turn comes, and under [DecodeTimeout].
func WithDecoder(ctx context.Context, decode func(context.Context) error) error {
	leave, err := decoders.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	limited, cancel := context.WithTimeout(ctx, DecodeTimeout)
	defer cancel()
	err = decode(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return ErrTooComplex("The file", fmt.Sprintf("takes more than %s to decode", DecodeTimeout))
	}
	return err
}

// ErrTooComplex is for a file, or a page, that passes a bound on decoding.
func ErrTooComplex(subject, reason string) *fault.Error {
	return fault.LimitFileCost.Errorf(fault.InvalidArgument, "%s is too large to read: it %s.", subject, reason)
}
