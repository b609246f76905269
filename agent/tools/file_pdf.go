package tools

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/files/pdf"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// pageEnvelopeBytes is what a page takes in a result beside its text.
	pageEnvelopeBytes = 48
	// pictureBytes is the text that would cost a model as many tokens as the picture of a page does.
	pictureBytes = 2300 * tokens.Bytes
	maxPictures  = 4
	// No further page is begun after pagingTime, so that a slow document still gets on.
	pagingTime = 4 * time.Second
)

// pdfPage is a page, or what is left of it after Offset characters.
type pdfPage struct {
	Page   int    `json:"page"`
	Offset int    `json:"offset,omitempty"`
	Text   string `json:"text,omitempty"`
	// Image says which of the result's images shows the page, from 1 on.
	Image int `json:"image,omitempty"`
}

// A pdfReading fills a result with pages.
type pdfReading struct {
	*fileReading
	document *pdf.Document
	// left are the pages that are still to come, and offset is how much of the first has been given.
	left     pageRanges
	offset   int
	room     int
	pictures int
}

func (r *fileReading) readPDF(ctx context.Context, data []byte, pages pageRanges) error {
	reading := pdfReading{fileReading: r, offset: r.args.Offset}
	err := pdf.Read(ctx, data, func(ctx context.Context, document *pdf.Document) error {
		r.result.PageCount = document.PageCount
		left, err := pages.within(document.PageCount)
		if err != nil {
			return err
		}
		reading.document = document
		reading.left = left
		reading.room = r.room()
		return reading.fill(ctx)
	})
	// Only here has a page that was too slow become an error of its own.
	if err != nil && len(reading.left) > 0 {
		return reading.withWayOn(err)
	}
	return err
}

func (r *pdfReading) fill(ctx context.Context) error {
	began := time.Now()
	for len(r.left) > 0 {
		isWhole, err := r.addPage(ctx, r.left[0].first)
		// After other pages a failure ends the result, and the next call reports it.
		if err != nil && len(r.result.Pages) == 0 {
			return err
		}
		if err != nil || !isWhole {
			break
		}
		r.left, r.offset = r.left.afterFirst(), 0
		if time.Since(began) > pagingTime {
			break
		}
	}
	if r.pictures > 0 {
		r.result.Note = "A page with no text, or a scan, comes as an image."
	}
	if len(r.left) > 0 {
		r.continueAt(r.left, r.offset)
	}
	return nil
}

// withWayOn says how to pass over a page that cannot be read.
func (r *pdfReading) withWayOn(err error) error {
	failure := *security.AsError(err)
	rest := r.left.afterFirst()
	if failure.Code != security.InvalidArgument || len(rest) == 0 || r.offset > 0 {
		return err
	}
	failure.Message += ` To go on without it, give "pages": "` + rest.String() + `".`
	return &failure
}

// addPage adds a page if it fits. One that is the result's first is cut to fit.
func (r *pdfReading) addPage(ctx context.Context, number int) (isWhole bool, err error) {
	page, err := r.document.Page(ctx, number)
	if err != nil {
		return false, err
	}
	if length := utf8.RuneCountInString(page.Text); r.offset > length {
		return false, invalidArgument("Page %d has %d characters, so offset must be from 0 to that. "+
			`Choose a PDF's pages with pages, as in "2-5".`, number, length)
	}
	text := afterCharacters(page.Text, r.offset)
	needsPicture := page.NeedsPicture && r.offset == 0
	cost := pageEnvelopeBytes + compactjson.EscapedLength(text)
	if needsPicture {
		cost += pictureBytes
	}
	fits := cost <= r.room && (!needsPicture || r.pictures < maxPictures)
	if !fits && len(r.result.Pages) > 0 {
		return false, nil
	}
	part := wholeLines(text, max(r.room-pageEnvelopeBytes, minPartBytes))
	shown := pdfPage{Page: number, Offset: r.offset, Text: strings.Clone(part)}
	if needsPicture {
		picture, err := r.document.Picture(ctx, number)
		if err != nil {
			return false, err
		}
		if err := r.attach(ctx, picture); err != nil {
			return false, err
		}
		r.pictures++
		shown.Image = r.pictures
	}
	r.result.Pages = append(r.result.Pages, shown)
	r.room -= cost
	r.offset += utf8.RuneCountInString(part)
	return len(part) == len(text), nil
}
