package pdf

import (
	"errors"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
)

const (
	// maxPageCharacters is some hundred times what a printed page holds.
	maxPageCharacters = 500_000
	// maxGlyphs is for a page whose characters are compared with each other, outside the engine's time limit.
	maxGlyphs = 50_000
)

var errTooMuchText = errors.New("the page has too much text")

// lineEndHyphen is PDFium's mark for a hyphen that ends a line. In a page's whole text it is U+FFFE.
const lineEndHyphen = '\x02'

var tidier = strings.NewReplacer("\r\n", "\n", "\ufffe", "-\n", string(lineEndHyphen), "-\n", "\x00", "")

// isShaped is true of the scripts whose letters are not drawn one by one from the left: those from
// Hebrew to Myanmar, and Khmer.
func isShaped(char rune) bool {
	return ('\u0590' <= char && char <= '\u109f') || unicode.Is(unicode.Khmer, char) || isRightToLeft(char)
}

// A textPage is the characters of one page.
type textPage struct {
	*Document
	handle references.FPDF_TEXTPAGE
	count  int
}

func (d *Document) loadText(at requests.Page) (textPage, error) {
	loaded, err := d.instance.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: at})
	if err != nil {
		return textPage{}, err
	}
	counted, err := d.instance.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: loaded.TextPage})
	if err != nil {
		return textPage{}, err
	}
	if counted.Count > maxPageCharacters {
		return textPage{}, errTooMuchText
	}
	return textPage{Document: d, handle: loaded.TextPage, count: max(counted.Count, 0)}, nil
}

// close frees memory for the next page. If it fails, so does the next step.
func (t textPage) close() {
	_, _ = t.instance.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: t.handle})
}

func (d *Document) textOf(at requests.Page) (string, error) {
	page, err := d.loadText(at)
	if err != nil {
		return "", err
	}
	defer page.close()
	if page.count == 0 {
		return "", nil
	}
	read, err := d.instance.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: page.handle, Count: page.count})
	if err != nil {
		return "", err
	}
	if !strings.ContainsFunc(read.Text, isShaped) {
		return read.Text, nil
	}
	glyphs, err := page.glyphs()
	if err != nil {
		return "", err
	}
	glyphs, err = d.withoutFalseSpaces(at, withoutRepeats(glyphs))
	return joinLines(glyphs), err
}

func (t textPage) glyphs() ([]glyph, error) {
	if t.count > maxGlyphs {
		return nil, errTooMuchText
	}
	var glyphs []glyph
	for i := range t.count {
		next, err := t.glyph(i)
		if err != nil {
			return nil, err
		}
		if last := len(glyphs) - 1; last >= 0 && utf16.IsSurrogate(glyphs[last].char) && utf16.IsSurrogate(next.char) {
			glyphs[last].char = utf16.DecodeRune(glyphs[last].char, next.char)
		} else if next.char != 0 {
			glyphs = append(glyphs, next)
		}
	}
	return glyphs, nil
}

func (t textPage) glyph(index int) (glyph, error) {
	char, err := t.instance.FPDFText_GetUnicode(&requests.FPDFText_GetUnicode{TextPage: t.handle, Index: index})
	if err != nil {
		return glyph{}, err
	}
	origin, err := t.instance.FPDFText_GetCharOrigin(&requests.FPDFText_GetCharOrigin{TextPage: t.handle, Index: index})
	if err != nil {
		return glyph{}, err
	}
	box, err := t.instance.FPDFText_GetCharBox(&requests.FPDFText_GetCharBox{TextPage: t.handle, Index: index})
	if err != nil {
		return glyph{}, err
	}
	code := rune(min(char.Unicode, unicode.MaxRune))
	return glyph{char: code, x: origin.X, y: origin.Y, left: box.Left, right: box.Right}, nil
}

func joinLines(glyphs []glyph) string {
	var text strings.Builder
	start := 0
	for i, g := range glyphs {
		if g.char == '\r' || g.char == '\n' || g.char == lineEndHyphen {
			text.WriteString(inReadingOrder(glyphs[start:i]))
			text.WriteRune(g.char)
			start = i + 1
		}
	}
	text.WriteString(inReadingOrder(glyphs[start:]))
	return text.String()
}

// A PDF spells out a syllable that is drawn in several pieces. PDFium may then give it again for a later
// piece, and takes the pieces that it has passed over for a space.

// withoutRepeats drops a syllable that lies within the same syllable, a few characters before it.
func withoutRepeats(glyphs []glyph) []glyph {
	const lookBack = 8
	var kept []glyph
	for len(glyphs) > 0 {
		length := 1
		for length < len(glyphs) && glyphs[length].sharesOrigin(glyphs[0]) && isShaped(glyphs[length].char) {
			length++
		}
		syllable := glyphs[:length]
		glyphs = glyphs[length:]
		if length == 1 || !liesWithin(syllable, kept[max(0, len(kept)-length-lookBack):]) {
			kept = append(kept, syllable...)
		}
	}
	return kept
}

func liesWithin(syllable, earlier []glyph) bool {
	for ; len(earlier) >= len(syllable); earlier = earlier[1:] {
		other := earlier[:len(syllable)]
		isSame := slices.EqualFunc(syllable, other, func(a, b glyph) bool { return a.char == b.char })
		centre := (syllable[0].left + syllable[len(syllable)-1].right) / 2
		first, last := other[0], other[len(other)-1]
		if isSame && isOnLineOf(first, syllable[0]) && first.left < centre && centre < last.right {
			return true
		}
	}
	return false
}

func isOnLineOf(a, b glyph) bool {
	const points = 4
	return math.Abs(a.y-b.y) < points
}

// withoutFalseSpaces keeps a space after a syllable only if the page has one there as it is drawn.
func (d *Document) withoutFalseSpaces(at requests.Page, glyphs []glyph) ([]glyph, error) {
	var kept, spaces []glyph
	hasLooked := false
	for i, g := range glyphs {
		isDoubtful := g.char == ' ' && g.left == g.right && 0 < i && i+1 < len(glyphs) &&
			isShaped(glyphs[i-1].char) && !isRightToLeft(glyphs[i-1].char) && !isRightToLeft(glyphs[i+1].char)
		if isDoubtful && !hasLooked {
			var err error
			spaces, err = d.drawnSpaces(at)
			if err != nil {
				return nil, err
			}
			hasLooked = true
		}
		isBeforeNext := func(space glyph) bool {
			const slack = 0.5
			previous, next := glyphs[i-1], glyphs[i+1]
			return isOnLineOf(space, next) && max(g.x, previous.centre())-slack <= space.x && space.x <= next.x+slack
		}
		if !isDoubtful || glyphs[i+1].x < g.x || slices.ContainsFunc(spaces, isBeforeNext) {
			kept = append(kept, g)
		}
	}
	return kept, nil
}

// drawnSpaces takes the spelled-out text off the loaded page, and returns the spaces that are left.
func (d *Document) drawnSpaces(at requests.Page) ([]glyph, error) {
	objects, err := d.instance.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: at})
	if err != nil {
		return nil, err
	}
	for i := range objects.Count {
		if err := d.unmark(at, i); err != nil {
			return nil, err
		}
	}
	page, err := d.loadText(at)
	if err != nil {
		return nil, err
	}
	defer page.close()
	glyphs, err := page.glyphs()
	return slices.DeleteFunc(glyphs, func(g glyph) bool { return g.char != ' ' }), err
}

func (d *Document) unmark(at requests.Page, index int) error {
	found, err := d.instance.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: at, Index: index})
	if err != nil {
		return err
	}
	object := found.PageObject
	marks, err := d.instance.FPDFPageObj_CountMarks(&requests.FPDFPageObj_CountMarks{PageObject: object})
	if err != nil {
		return err
	}
	for range marks.Count {
		first, err := d.instance.FPDFPageObj_GetMark(&requests.FPDFPageObj_GetMark{PageObject: object})
		if err != nil {
			return err
		}
		_, err = d.instance.FPDFPageObj_RemoveMark(
			&requests.FPDFPageObj_RemoveMark{PageObject: object, PageObjectMark: first.Mark})
		if err != nil {
			return err
		}
	}
	return nil
}
