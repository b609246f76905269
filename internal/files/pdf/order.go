package pdf

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/bidi"
)

// PDFium gives the words of a right-to-left line, and often their letters, in the order in which they
// were drawn. This file finds the order of reading from where each glyph stands.

// A glyph is one character of a page. Those that one shape stands for have the same origin.
type glyph struct {
	char rune
	// x and y are its origin, and left and right the ends of its ink.
	x, y, left, right float64
}

func (g glyph) centre() float64 { return (g.left + g.right) / 2 }

func (g glyph) sharesOrigin(other glyph) bool { return g.x == other.x && g.y == other.y }

// A cluster is the characters that stay together when a line is turned round.
type cluster struct {
	text   string
	class  bidi.Class
	centre float64
}

func classOf(char rune) bidi.Class {
	properties, _ := bidi.LookupRune(char)
	switch class := properties.Class(); class {
	case bidi.AL:
		return bidi.R
	case bidi.AN:
		return bidi.EN
	default:
		return class
	}
}

func isRightToLeft(char rune) bool { return classOf(char) == bidi.R }

// inReadingOrder returns the text of one line.
func inReadingOrder(line []glyph) string {
	if !slices.ContainsFunc(line, func(g glyph) bool { return isRightToLeft(g.char) }) || isVertical(line) {
		var text strings.Builder
		for _, g := range line {
			text.WriteRune(g.char)
		}
		return text.String()
	}
	clusters := fromTheLeft(line)
	if readsFromTheRight(clusters) {
		turnRound(clusters)
	} else {
		turnPhrasesRound(clusters)
	}
	var text strings.Builder
	for _, c := range clusters {
		text.WriteString(c.text)
	}
	return pairBrackets(strings.Join(strings.Fields(text.String()), " "))
}

func isVertical(line []glyph) bool {
	first, last := line[0], line[len(line)-1]
	return len(line) > 2 && math.Abs(last.y-first.y) > 2*math.Abs(last.x-first.x)
}

// fromTheLeft returns a line as it is seen.
func fromTheLeft(line []glyph) []cluster {
	var clusters []cluster
	var marks []glyph
	ends := map[float64]float64{}
	for _, g := range line {
		ends[g.x] = max(ends[g.x], g.centre())
	}
	for i, g := range line {
		next := cluster{text: string(g.char), class: classOf(g.char), centre: g.centre()}
		switch {
		case next.class == bidi.NSM:
			marks = append(marks, g)
			continue
		case g.char == ' ' && g.left == g.right:
			// A space that PDFium has added may have the origin of what was drawn before it.
			next.centre = math.Nextafter(ends[g.x], math.Inf(1))
		case i > 0 && len(clusters) > 0 && g.left == line[i-1].left && g.right == line[i-1].right:
			clusters[len(clusters)-1].join(next)
			continue
		}
		clusters = append(clusters, next)
	}
	slices.SortStableFunc(clusters, func(a, b cluster) int { return cmp.Compare(a.centre, b.centre) })
	for _, mark := range marks {
		clusters[nearest(clusters, mark.centre())].text += string(mark.char)
	}
	return clusters
}

// join adds a ligature's next letter. PDFium has turned those of a right-to-left one round.
func (c *cluster) join(next cluster) {
	if next.class == bidi.R {
		c.text = next.text + c.text
	} else {
		c.text += next.text
	}
}

func nearest(sorted []cluster, x float64) int {
	i, _ := slices.BinarySearchFunc(sorted, x, func(c cluster, x float64) int { return cmp.Compare(c.centre, x) })
	if i == len(sorted) || (i > 0 && x-sorted[i-1].centre < sorted[i].centre-x) {
		return i - 1
	}
	return i
}

// readsFromTheRight goes by the letters at both ends of a line or, if they differ, by the most.
func readsFromTheRight(line []cluster) bool {
	var letters []bidi.Class
	fromTheRight := 0
	for _, c := range line {
		if c.class == bidi.R {
			fromTheRight++
		}
		if c.class == bidi.R || c.class == bidi.L {
			letters = append(letters, c.class)
		}
	}
	if len(letters) > 0 && letters[0] == letters[len(letters)-1] {
		return letters[0] == bidi.R
	}
	return 2*fromTheRight >= len(letters)
}

// turnRound reverses a right-to-left stretch, in which numbers and Latin phrases keep their order.
func turnRound(stretch []cluster) {
	for start := 0; start < len(stretch); start++ {
		if class := stretch[start].class; class == bidi.L || class == bidi.EN || class == bidi.ET {
			end := start + leftToRightLength(stretch[start:])
			slices.Reverse(stretch[start:end])
			start = end - 1
		}
	}
	slices.Reverse(stretch)
}

// leftToRightLength measures the number, or the phrase, with which a stretch begins.
func leftToRightLength(stretch []cluster) int {
	length, hasLetters := 1, false
	for i, c := range stretch {
		isSeparator := (c.class == bidi.CS || c.class == bidi.ES) && i == length
		switch {
		case c.class == bidi.L:
			length, hasLetters = i+1, true
		case c.class == bidi.EN, c.class == bidi.ET && i == length:
			length = i + 1
		case c.class == bidi.R, i > 0 && !hasLetters && !isSeparator:
			return length
		}
	}
	return length
}

// turnPhrasesRound reverses each right-to-left phrase of a left-to-right line.
func turnPhrasesRound(line []cluster) {
	for start := 0; start < len(line); start++ {
		if line[start].class != bidi.R {
			continue
		}
		last := start
		for i := start; i < len(line) && line[i].class != bidi.L; i++ {
			if line[i].class == bidi.R {
				last = i
			}
		}
		turnRound(line[start : last+1])
		start = last
	}
}

// pairBrackets opens a bracket that begins a word, and closes one that ends it. Beside right-to-left
// text, some programs store a bracket's shape and others its meaning.
func pairBrackets(line string) string {
	const opening, closing = "([{", ")]}"
	chars := []rune(" " + line + " ")
	isInWord := func(char rune) bool { return unicode.In(char, unicode.L, unicode.N, unicode.M) }
	for i, char := range chars {
		kind := max(strings.IndexRune(opening, char), strings.IndexRune(closing, char))
		switch {
		case kind < 0:
		case chars[i-1] == ' ' && isInWord(chars[i+1]):
			chars[i] = rune(opening[kind])
		case isInWord(chars[i-1]) && !isInWord(chars[i+1]):
			chars[i] = rune(closing[kind])
		}
	}
	return string(chars[1 : len(chars)-1])
}
