package pdf

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/responses"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
)

const (
	// A scan may carry a stamp or a page number as text, of up to maxStampLetters.
	maxStampLetters = 100
	// maxScanObjects is the most objects that are searched for a scan's image.
	maxScanObjects = 200
)

// A Document is an open PDF. It is not safe for concurrent use.
type Document struct {
	// PageCount is at least 1.
	PageCount int

	instance pdfium.Pdfium
	memory   *memory
	handle   references.FPDF_DOCUMENT
}

// A Page is the content of one page.
type Page struct {
	Text string
	// NeedsPicture is set if the text is missing, or is not what the page shows.
	NeedsPicture bool
}

// Read opens a PDF for as long as use runs, under the bounds of [files.WithDecoder].
func Read(ctx context.Context, data []byte, use func(context.Context, *Document) error) error {
	e := sharedEngine()
	if err := e.await(ctx); err != nil {
		return err
	}
	return files.WithDecoder(ctx, func(ctx context.Context) error {
		instance, used, err := e.newInstance(ctx)
		if err != nil {
			return fmt.Errorf("starting a PDF instance: %w", err)
		}
		// The instance is thrown away whole, so nothing in it has to be closed.
		ctx, discard := context.WithCancel(ctx)
		defer discard()
		context.AfterFunc(ctx, func() { _ = instance.Kill() })
		d := &Document{instance: instance, memory: used}
		if err := d.explain(ctx, "The PDF", d.open(data)); err != nil {
			return err
		}
		return use(ctx, d)
	})
}

func (d *Document) open(data []byte) error {
	opened, err := d.instance.OpenDocument(&requests.OpenDocument{File: &data})
	if err != nil {
		return err
	}
	d.handle = opened.Document
	counted, err := d.instance.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: d.handle})
	if err != nil {
		return err
	}
	d.PageCount = counted.PageCount
	if d.PageCount < 1 {
		return pdferrors.ErrPage
	}
	return nil
}

// explain words how a step has failed, which it may have done without an error.
func (d *Document) explain(ctx context.Context, subject string, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case d.memory.isExhausted:
		return files.ErrTooComplex(subject, "takes more than "+files.Size(files.DecoderMemory)+" once decoded")
	case err == nil:
		return nil
	case errors.Is(err, errTooMuchText):
		return files.ErrTooComplex(subject, "has far more text than a page can show")
	case errors.Is(err, pdferrors.ErrPassword), errors.Is(err, pdferrors.ErrSecurity):
		return fault.Errorf(fault.InvalidArgument,
			"The PDF is encrypted, and cannot be read without its password. It must be saved without one.")
	}
	return fault.Errorf(fault.InvalidArgument, "%s cannot be read: it is damaged or cut short.", subject)
}

func pageName(number int) string { return fmt.Sprintf("Page %d of the PDF", number) }

// Page reads a page. The first has the number 1.
func (d *Document) Page(ctx context.Context, number int) (Page, error) {
	page, err := d.readPage(number)
	return page, d.explain(ctx, pageName(number), err)
}

func (d *Document) readPage(number int) (Page, error) {
	at, err := d.loadFlattened(number)
	if err != nil {
		return Page{}, err
	}
	defer d.closePage(at)
	text, err := d.textOf(at)
	if err != nil {
		return Page{}, err
	}
	letters, garbled := countLetters(text)
	if garbled >= letters {
		return Page{NeedsPicture: true}, nil
	}
	page := Page{Text: strings.TrimSpace(tidier.Replace(text))}
	if letters <= maxStampLetters {
		page.NeedsPicture, err = d.isScan(at)
	}
	return page, err
}

func (d *Document) load(number int) (requests.Page, error) {
	loaded, err := d.instance.FPDF_LoadPage(&requests.FPDF_LoadPage{Document: d.handle, Index: number - 1})
	if err != nil {
		return requests.Page{}, err
	}
	return requests.Page{ByReference: &loaded.Page}, nil
}

// closePage frees memory for the next page. If it fails, so does the next step.
func (d *Document) closePage(at requests.Page) {
	_, _ = d.instance.FPDF_ClosePage(&requests.FPDF_ClosePage{Page: *at.ByReference})
}

// loadFlattened makes what has been filled into a form part of the page, whose text would lack it.
func (d *Document) loadFlattened(number int) (requests.Page, error) {
	at, err := d.load(number)
	if err != nil {
		return at, err
	}
	flattened, err := d.instance.FPDFPage_Flatten(
		&requests.FPDFPage_Flatten{Page: at, Usage: requests.FPDFPage_FlattenUsageNormalDisplay})
	if err != nil || flattened.Result != responses.FPDFPage_FlattenResultSuccess {
		return at, err
	}
	d.closePage(at)
	return d.load(number)
}

// countLetters counts as garbled what a font gives that does not say which characters it draws.
func countLetters(text string) (letters, garbled int) {
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
		case !unicode.IsGraphic(r) || r == unicode.ReplacementChar:
			garbled++
		default:
			letters++
		}
	}
	return letters, garbled
}

// isScan reports whether images cover a quarter of the page.
func (d *Document) isScan(at requests.Page) (bool, error) {
	size, err := d.instance.GetPageSize(&requests.GetPageSize{Page: at})
	if err != nil {
		return false, err
	}
	objects, err := d.instance.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: at})
	if err != nil {
		return false, err
	}
	covered := 0.0
	for i := range min(objects.Count, maxScanObjects) {
		area, err := d.imageArea(at, i)
		if err != nil {
			return false, err
		}
		covered += area
	}
	return covered >= size.Width*size.Height/4, nil
}

// imageArea is 0 for an object that is neither an image nor a group, which may hold one.
func (d *Document) imageArea(at requests.Page, index int) (float64, error) {
	found, err := d.instance.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: at, Index: index})
	if err != nil {
		return 0, err
	}
	kind, err := d.instance.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: found.PageObject})
	if err != nil || (kind.Type != enums.FPDF_PAGEOBJ_IMAGE && kind.Type != enums.FPDF_PAGEOBJ_FORM) {
		return 0, err
	}
	box, err := d.instance.FPDFPageObj_GetBounds(&requests.FPDFPageObj_GetBounds{PageObject: found.PageObject})
	if err != nil {
		return 0, err
	}
	return float64(box.Right-box.Left) * float64(box.Top-box.Bottom), nil
}

// Picture draws a page.
func (d *Document) Picture(ctx context.Context, number int) (files.Picture, error) {
	rendered, err := d.instance.RenderPageInPixels(&requests.RenderPageInPixels{
		Page:        requests.Page{ByIndex: &requests.PageByIndex{Document: d.handle, Index: number - 1}},
		Width:       files.MaxSide,
		Height:      files.MaxSide,
		RenderFlags: enums.FPDF_RENDER_FLAG_ANNOT,
	})
	if err := d.explain(ctx, pageName(number), err); err != nil {
		return files.Picture{}, err
	}
	defer rendered.Cleanup()
	return files.NewPicture(ctx, rendered.Result.RenderedImage, 0)
}
