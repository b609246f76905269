package files

import (
	"bytes"
	"compress/zlib"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var firstPage = []string{
	"Invoice 2041: the office is open. Größe, naïve café, 12,50 €.",
	"Счёт оплачен вчера.",
	"Ο λογαριασμός πληρώθηκε.",
	"请求已经处理。お問い合わせありがとう。",
	"문의해 주셔서 감사합니다",
	"החשבון 2041 שולם (Sample Pay) אתמול.",
	"لا، تم دفع الفاتورة 12.50 أمس",
	"السلام عليكم يا صديقي",
	"Say שלום עולם twice.",
	"भुगतान किया गया हिन्दी में",
	"ขอบคุณมาก น้ำดื่ม",
	"Smile 😀 done.",
}

func TestPDFsOfRealProgramsReadInEveryScript(t *testing.T) {
	for _, name := range []string{"chromium.pdf", "libreoffice.pdf"} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, sample(t, name), func(t *testing.T, got answer) {
				wantAll(t, got.Raw, `"type":"application/pdf"`, `"page_count":3`)
				wantAll(t, got.Get("pages.0.text").Str, strings.Join(firstPage, "\n"))
				wantAll(t, got.Get("pages.1").Raw, `{"page":2,"text":"Second page: the total is 1,280."}`)
				wantAll(t, got.Get("pages.2").Raw, `{"page":3,"text":"Third page: signed in Zürich."}`)
				if len(got.images) > 0 || got.Get("next_call").Exists() {
					t.Errorf("%d images came with %s", len(got.images), got.Raw)
				}
			})
		})
	}
}

func TestAScannedPageComesAsAnImage(t *testing.T) {
	eachWay(t, sample(t, "scanned.pdf"), func(t *testing.T, got answer) {
		wantAll(t, got.Raw, `"pages":[{"page":1,"image":1}]`)
		page := got.picture(t)
		if page.Bounds().Dy() != 1568 {
			t.Errorf("the page has the size %v", page.Bounds())
		}
		wantColor(t, page, 0.25, 0.85, black)
		wantColor(t, page, 0.75, 0.85, white)
	})
}

// A madePage is a page's content stream, and further entries of its dictionary.
type madePage struct{ content, entries string }

// makePDF writes what no ordinary program would. Further objects are numbered from 4.
func makePDF(tb testing.TB, pages []madePage, further ...string) []byte {
	objects := append([]string{
		"<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
	}, further...)
	var kids string
	for _, page := range pages {
		objects = append(objects, stream(tb, "", page.content))
		objects = append(objects, fmt.Sprintf("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents %d 0 R"+
			"/Resources<</Font<</F 3 0 R>>/XObject<</X 4 0 R>>>>%s>>", len(objects), page.entries))
		kids += fmt.Sprintf("%d 0 R ", len(objects))
	}
	objects[1] = fmt.Sprintf("<</Type/Pages/Count %d/Kids[%s]>>", len(pages), kids)
	file := []byte("%PDF-1.7\n")
	table := fmt.Sprintf("xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(file))
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(file, "%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n",
		table, len(objects)+1, len(file))
}

func stream(tb testing.TB, entries, content string) string {
	var packed bytes.Buffer
	packer, err := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	harness.Check(tb, err)
	_, err = packer.Write([]byte(content))
	harness.Check(tb, err)
	harness.Check(tb, packer.Close())
	return fmt.Sprintf("<<%s/Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream", entries, packed.Len(), &packed)
}

func textPage(lines ...string) madePage {
	return madePage{content: "BT/F 4 Tf 6 TL 20 780 Td(" + strings.Join(lines, ")Tj T*(") + ")Tj ET"}
}

func TestPagingAPDFNeitherSkipsNorRepeats(t *testing.T) {
	w := sharedWorld(t)
	var pages []madePage
	var want []string
	for i, count := range []int{3, 120, 1, 0, 0, 40, 2, 2, 90} {
		var lines []string
		for line := range count {
			lines = append(lines, fmt.Sprintf(`This is "line" %d of page %d`, line, i+1))
		}
		pages = append(pages, textPage(lines...))
		want = append(want, strings.Join(lines, "\n"))
	}
	args := w.note(t, "long.pdf", makePDF(t, pages))
	config := w.config()
	config.MaxResultTokens = 600
	ann := as(t, w.ann, config)

	for asked, numbers := range map[string][]int{
		`""`: {1, 2, 3, 4, 5, 6, 7, 8, 9}, `2`: {2}, `"9, 1-2,2"`: {1, 2, 9}, `"7-"`: {7, 8, 9}, `[3,8]`: {3, 8},
		`"8-50"`: {8, 9},
	} {
		texts, pictures := map[int]string{}, map[int]int{}
		for _, got := range ann.readAll(t, with(args, `"pages":`+asked)) {
			if got.Get("_cut").Exists() || len(got.Raw) > 4*config.MaxResultTokens {
				t.Fatalf("a result passes the limit: %s", got.Raw)
			}
			for _, page := range got.Get("pages").Array() {
				texts[int(page.Get("page").Int())] += page.Get("text").Str
				pictures[int(page.Get("page").Int())] += int(page.Get("image").Int())
			}
		}
		if len(texts) != len(numbers) {
			t.Errorf("pages %s gave %d pages", asked, len(texts))
		}
		for _, number := range numbers {
			if texts[number] != want[number-1] || (pictures[number] == 1) != (want[number-1] == "") {
				t.Errorf("pages %s gave page %d as %q, with %d images", asked, number, texts[number], pictures[number])
			}
		}
	}
	for members, says := range map[string]string{
		`"pages":"10"`: "last is page 9", `"pages":"0"`: "counted from 1", `"pages":"5-2"`: `"2-5"`,
		`"pages":"1","offset":9999`: "Page 1 has", `"offset":-1`: "negative",
	} {
		ann.refused(t, "read_file", with(args, members), security.InvalidArgument, says)
	}
}

func TestWhatIsFilledIntoAFormIsRead(t *testing.T) {
	w := sharedWorld(t)
	page := textPage("Name:")
	page.entries = "/Annots[<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Ada)" +
		"/F 4/Rect[60 700 160 720]/AP<</N 4 0 R>>>>]"
	filled := stream(t, "/Subtype/Form/BBox[0 0 100 20]/Resources<</Font<</F 3 0 R>>>>", "BT/F 9 Tf 2 5 Td(Ada)Tj ET")
	got := as(t, w.ann, w.config()).read(t, w.note(t, "form.pdf", makePDF(t, []madePage{page}, filled)))
	wantAll(t, got.Get("pages.0.text").Str, "Name:", "Ada")
}

func TestAScanWithAStampComesAsBoth(t *testing.T) {
	w := sharedWorld(t)
	page := madePage{content: "q 600 0 0 700 0 0 cm/X Do Q " + textPage("Scanned with an app").content}
	scan := stream(t, "/Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8", "\x00")
	got := as(t, w.ann, w.config()).read(t, w.note(t, "stamp.pdf", makePDF(t, []madePage{page}, scan)))
	wantAll(t, got.Raw, `{"page":1,"text":"Scanned with an app","image":1}`)
	wantColor(t, got.picture(t), 0.5, 0.5, black)
}

func TestABadPDFGetsAClearError(t *testing.T) {
	w := sharedWorld(t)
	ann := as(t, w.ann, w.config())
	whole := sample(t, "chromium.pdf")
	for says, data := range map[string][]byte{
		"encrypted": sample(t, "encrypted.pdf"),
		"cut short": whole[:len(whole)/3],
		"damaged":   []byte("%PDF-1.7\nand nothing else"),
	} {
		ann.refused(t, "read_file", w.note(t, "bad.pdf", data), security.InvalidArgument, says)
	}

	bomb := madePage{content: strings.Repeat(" ", 200<<20)}
	args := w.note(t, "bomb.pdf", makePDF(t, []madePage{textPage("One"), bomb, textPage("Three")}))
	message := ann.refused(t, "read_file", with(args, `"pages":"2-"`), security.InvalidArgument, "too large to read")
	wantAll(t, message, `"pages": "3"`)
	wantAll(t, ann.read(t, with(args, `"pages":"1,3"`)).Raw, `[{"page":1,"text":"One"},{"page":3,"text":"Three"}]`)
}

// The page would take minutes to draw, and the next file needs the same caller's decoder.
func TestASlowPDFEndsWithItsCall(t *testing.T) {
	w := sharedWorld(t)
	ann := as(t, w.ann, w.config())
	quick := w.note(t, "quick.pdf", makePDF(t, []madePage{textPage("One")}))
	ann.read(t, quick)

	page := madePage{content: strings.Repeat("0 0 m 600 1 l 599 800 l 1 799 l f\n", 100_000)}
	slow := agent.Request{Tool: "read_file", Arguments: []byte(w.note(t, "slow.pdf", makePDF(t, []madePage{page})))}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	if _, err := ann.Execute(ctx, slow); err == nil || security.AsError(err).Code != security.Timeout {
		t.Errorf("got %v, want a timeout", err)
	}
	wantAll(t, ann.read(t, quick).Raw, `"text":"One"`)
}
