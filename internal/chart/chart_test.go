package chart

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-text/typesetting/di"
	"github.com/go-text/typesetting/shaping"
)

func valueOf(n float64) Value { return Value{Number: n, Text: strconv.FormatFloat(n, 'g', -1, 64)} }

func chartOf(kind Kind, numbers ...float64) *Chart {
	c := &Chart{Kind: kind, Title: "Title", Series: []Series{{Name: "n"}}}
	c.Sheet.Columns = []Column{{Name: "label"}, {Name: "n", IsNumber: true}}
	for i, n := range numbers {
		c.Labels = append(c.Labels, fmt.Sprint("label ", i))
		c.Series[0].Values = append(c.Series[0].Values, valueOf(n))
		c.Sheet.Rows = append(c.Sheet.Rows, []string{c.Labels[i], valueOf(n).Text})
	}
	return c
}

func shapeIn(t *testing.T, drawing Drawing, colour ink) shape {
	t.Helper()
	i := slices.IndexFunc(drawing.Shapes, func(s shape) bool { return s.Ink == colour })
	if i < 0 {
		t.Fatalf("nothing is drawn in %s", colour)
	}
	return drawing.Shapes[i]
}

func TestTicksAreRound(t *testing.T) {
	for want, s := range map[string]scale{
		"0 1":                           newScale(0, 0, 5, true),
		"0 1 2":                         newScale(0, 2, 5, true),
		"0 0.1 0.2 0.3":                 newScale(0, 0.3, 4, false),
		"−1,000 0 1,000 2,000":          newScale(-830, 1250, 3, true),
		"0 500k 1M 1.5M":                newScale(0, 1234567, 3, true),
		"−2e308 −1e308 0 1e308 2e308":   newScale(-math.MaxFloat64, math.MaxFloat64, 4, true),
		"0 2e-324 4e-324 6e-324":        newScale(0, 5e-324, 3, false),
		"1.000001M 1.000002M 1.000003M": newScale(1000001, 1000003, 4, true),
	} {
		if got := strings.Join(tickLabels(s.ticks()), " "); got != want {
			t.Errorf("the ticks are %s, want %s", got, want)
		}
	}
}

func TestAValueIsRoundedOnlyIfItIsLong(t *testing.T) {
	for text, want := range map[string]string{
		"1250.5": "1,250.5", "-830": "−830", "12345678": "12,345,678", "1234567890": "1.235B",
		"0.333333333333": "0.3333", "1234.56789": "1,235", "1e+300": "1e300", "3.5e-9": "3.5e-9",
		"410000.123456": "410,000", "-12345.678901": "−12,346",
	} {
		n, _ := strconv.ParseFloat(text, 64)
		if got := (Value{Number: n, Text: text}).label(); got != want {
			t.Errorf("%s is labelled %s, want %s", text, got, want)
		}
	}
}

func TestBarsAreAsLongAsTheirValues(t *testing.T) {
	numbers := []float64{100, 50, -25, 0}
	drawing, _ := chartOf(Bar, numbers...).slide(newTypesetter())
	bars := shapeIn(t, drawing, "series0").Path
	zero := bars[0][2].y
	for i, bar := range bars {
		length := (zero - bar[0].y) + (zero - bar[2].y)
		if got := 100 * length / (zero - bars[0][0].y); math.Abs(got-numbers[i]) > 1e-6 {
			t.Errorf("the bar of %v stands for %v", numbers[i], got)
		}
	}
}

func TestALineIsOnATrueTimeAxisAndBreaksAtGaps(t *testing.T) {
	c := chartOf(Line, 1, 2, 3, 4, 5, 6)
	c.Series[0].Values[4] = Value{}
	c.Axis = &Axis{IsTime: true, Period: day}
	for _, date := range []int{1, 2, 6, 7, 8, 9} {
		c.Axis.At = append(c.Axis.At, float64(time.Date(2025, 3, date, 0, 0, 0, 0, time.UTC).Unix()))
	}
	drawing, _ := c.slide(newTypesetter())
	runs := shapeIn(t, drawing, "series0").Path
	if len(runs) != 3 {
		t.Fatalf("the line is %v", runs)
	}
	if days := (runs[1][0].x - runs[0][1].x) / (runs[0][1].x - runs[0][0].x); math.Abs(days-4) > 1e-6 {
		t.Errorf("four days are as wide as %v", days)
	}
}

func TestRightToLeftTextIsOrderedAndJoined(t *testing.T) {
	setter := newTypesetter()
	runs := setter.leftToRight("مصر 25", false)
	if runs[0].Direction != di.DirectionLTR || runs[len(runs)-1].Runes.Offset != 0 {
		t.Error("the number is not to the left of the word")
	}
	alone, _ := arabicFace.load().NominalGlyph('ص')
	for _, glyph := range runs[len(runs)-1].Glyphs {
		if glyph.GlyphID == alone {
			t.Error("a letter inside a word has the form in which it stands alone")
		}
	}
}

func hasEmptyBox(run shaping.Output) bool {
	return slices.ContainsFunc(run.Glyphs, func(glyph shaping.Glyph) bool { return glyph.GlyphID == 0 })
}

func TestNoPictureHasAnEmptyBox(t *testing.T) {
	const covered = "é Ж Ω Ա א ع क ক ਕ ક க క ಕ ക ක ก " +
		"ກ က ა ሀ ក 中 國 あ カ 한 € − … ·"
	setter := newTypesetter()
	uncovered := []string{"🔥", "👩‍👩‍👧 family", "ᏣᎳᎩ", "a\u200bb", "\ufffd", "𠀋"}
	for _, label := range slices.Concat(strings.Fields(covered), uncovered) {
		for _, kind := range []Kind{Bar, Pie, Table} {
			c := chartOf(kind, 1)
			c.Title, c.Labels[0], c.Sheet.Rows[0][0] = label, label, label
			drawing, key := c.slide(setter)
			if len(key) > 0 && (strings.Contains(covered, label) || key["[1]"] != label) {
				t.Errorf("%q has the key %v", label, key)
			}
			for _, text := range drawing.Texts {
				if slices.ContainsFunc(setter.leftToRight(text.Text, text.bold), hasEmptyBox) {
					t.Errorf("%q is drawn with an empty box", text.Text)
				}
			}
		}
	}
}

func TestAnyNumbersStayInsideTheDrawing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edges := []float64{0, 1, 1 + 1e-15, 0.1, 7, 1e15, 1e15 + 1, 5e-324, 1e-300, math.MaxFloat64, 123456.789}
	for range 300 {
		kind := []Kind{Bar, Line, Pie}[random.IntN(3)]
		numbers := make([]float64, []int{1, 2, 3, 14, 40}[random.IntN(5)])
		for i := range numbers {
			numbers[i] = edges[random.IntN(len(edges))]
			if kind != Pie && random.IntN(3) == 0 {
				numbers[i] *= -1
			}
		}
		view := chartOf(kind, numbers...).View()
		if _, err := json.Marshal(view); err != nil {
			t.Fatalf("a %s of %v: %v", kind, numbers, err)
		}
		for _, drawing := range view.Drawings {
			isOutside := func(p point) bool { return min(p.x, p.y, drawing.Width-p.x, drawing.Height-p.y) < 0 }
			for _, shape := range drawing.Shapes {
				if slices.ContainsFunc(slices.Concat(shape.Path...), isOutside) {
					t.Fatalf("a %s of %v has %v", kind, numbers, shape)
				}
			}
		}
	}
}

func TestThePictureHasTheColoursOfTheLightTheme(t *testing.T) {
	light, _, _ := strings.Cut(viewCSS, `[data-theme="dark"]`)
	for name, c := range palette {
		if name != inkPaper && !strings.Contains(light, fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)) {
			t.Errorf("view.css lacks the colour of %s", name)
		}
	}
}

func BenchmarkPicture(b *testing.B) {
	for _, count := range []int{12, 1000} {
		numbers := make([]float64, count)
		for i := range numbers {
			numbers[i] = float64(i * i % 97)
		}
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := chartOf(Line, numbers...).Picture(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
