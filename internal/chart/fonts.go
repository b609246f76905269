package chart

import (
	"bytes"
	"compress/gzip"
	"embed"
	"fmt"
	"io"
	"sync"
	"unicode"

	"github.com/go-text/typesetting/font"
)

//go:embed fonts/*.ttf.gz
var fontFiles embed.FS

// A typeface is unpacked when a text first needs it, and then shared by every call.
type typeface struct {
	load func() *font.Font
	// first and last bound the block of a script.
	first, last rune
}

func newTypeface(name string, first, last rune) *typeface {
	load := func() *font.Font {
		loaded, err := loadFont(name)
		if err != nil {
			panic(fmt.Errorf("the built-in font %s: %w", name, err))
		}
		return loaded
	}
	return &typeface{load: sync.OnceValue(load), first: first, last: last}
}

func loadFont(name string) (*font.Font, error) {
	packed, err := fontFiles.ReadFile("fonts/" + name + ".ttf.gz")
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	face, err := font.ParseTTF(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return face.Font, nil
}

var (
	regularFace   = newTypeface("Regular", 0, 0)
	boldFace      = newTypeface("Bold", 0, 0)
	arabicFace    = newTypeface("Arabic", 0x0600, 0x08FF)
	eastAsianFace = newTypeface("EastAsian", 0x2000, 0xFFEF)

	scriptFaces = []*typeface{
		newTypeface("Armenian", 0x0530, 0x058F),
		newTypeface("Hebrew", 0x0590, 0x05FF),
		arabicFace,
		newTypeface("Devanagari", 0x0900, 0x097F),
		newTypeface("Bengali", 0x0980, 0x09FF),
		newTypeface("Gurmukhi", 0x0A00, 0x0A7F),
		newTypeface("Gujarati", 0x0A80, 0x0AFF),
		newTypeface("Tamil", 0x0B80, 0x0BFF),
		newTypeface("Telugu", 0x0C00, 0x0C7F),
		newTypeface("Kannada", 0x0C80, 0x0CFF),
		newTypeface("Malayalam", 0x0D00, 0x0D7F),
		newTypeface("Sinhala", 0x0D80, 0x0DFF),
		newTypeface("Thai", 0x0E00, 0x0E7F),
		newTypeface("Lao", 0x0E80, 0x0EFF),
		newTypeface("Myanmar", 0x1000, 0x109F),
		newTypeface("Georgian", 0x10A0, 0x10FF),
		newTypeface("Ethiopic", 0x1200, 0x139F),
		newTypeface("Khmer", 0x1780, 0x17FF),
		eastAsianFace,
	}
)

func (t *typeface) has(r rune) bool {
	_, found := t.load().NominalGlyph(r)
	return found
}

// typefaceOf returns nil for a character that no font has.
func typefaceOf(r rune, bold bool) *typeface {
	if bold && boldFace.has(r) {
		return boldFace
	}
	if regularFace.has(r) {
		return regularFace
	}
	for _, face := range scriptFaces {
		if face.first <= r && r <= face.last && face.has(r) {
			return face
		}
	}
	// Old data spells Arabic in presentation forms, which have blocks of their own.
	if unicode.Is(unicode.Arabic, r) && arabicFace.has(r) {
		return arabicFace
	}
	return nil
}

// canDraw counts the characters that have no glyph of their own, such as joiners.
func canDraw(r rune) bool {
	return unicode.In(r, unicode.Join_Control, unicode.Variation_Selector) || typefaceOf(r, false) != nil
}
