package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	readFileName = "read_file"
	// maxFileNameBytes bounds a name that comes from a URL.
	maxFileNameBytes = 200
)

var readFile = &agent.Tool{
	Name:        readFileName,
	Description: "Read a row's image, PDF or text.",
	Category:    categoryQuery,
	Timeout:     55 * time.Second,
	Needs:       agent.NeedsFiles | agent.NeedsCredential,
	Args: []agent.Arg{
		classArg,
		objectIDArg,
		{Name: "field", Required: true},
		{Name: "pages", Aliases: []string{"page"}, Loose: true},
		{Name: "offset", Type: agent.Integer},
	},
	Run: agent.Handle(runReadFile),
}

type fileArgs struct {
	ClassName string          `json:"class_name"`
	ObjectID  string          `json:"object_id"`
	Field     string          `json:"field"`
	Pages     json.RawMessage `json:"pages,omitempty"`
	Offset    int             `json:"offset,omitempty"`
}

type fileResult struct {
	ClassName string `json:"class_name"`
	ObjectID  string `json:"object_id"`
	Field     string `json:"field"`
	Name      string `json:"name"`
	Type      string `json:"type"`
	// Size is in bytes.
	Size int `json:"size"`
	// Width and Height are an image's, upright and before it is scaled.
	Width  int `json:"width,omitempty"`
	Height int `json:"height,omitempty"`
	*textPart
	PageCount int             `json:"page_count,omitempty"`
	Pages     []pdfPage       `json:"pages,omitempty"`
	Note      string          `json:"note,omitempty"`
	Source    json.RawMessage `json:"_source,omitempty"`
	NextCall  *nextCall       `json:"next_call,omitempty"`
}

// textPart is a stretch of a text file. Offset and Length count characters.
type textPart struct {
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	Text   string `json:"text"`
}

// A fileReading is one call of read_file, once the file is at hand.
type fileReading struct {
	call   *agent.Call
	args   fileArgs
	result fileResult
}

func runReadFile(ctx context.Context, call *agent.Call, args fileArgs) (*fileResult, error) {
	pages, err := parsePages(args.Pages)
	if err != nil {
		return nil, err
	}
	if args.Offset < 0 {
		return nil, invalidArgument("Argument offset cannot be negative.")
	}
	file, err := call.ReadFile(ctx, args.ClassName, args.ObjectID, args.Field)
	if err != nil {
		return nil, err
	}
	kind, mediaType := files.Detect(file.Data)
	r := &fileReading{call: call, args: args, result: fileResult{
		ClassName: file.Class,
		ObjectID:  args.ObjectID,
		Field:     file.Field,
		Name:      compactjson.Prefix(file.Name, maxFileNameBytes),
		Type:      mediaType,
		Size:      len(file.Data),
		Source:    call.Source(file.Class, args.ObjectID),
	}}
	switch {
	case kind == files.PDF:
		err = r.readPDF(ctx, file.Data, pages)
	case kind == files.Other:
		r.result.Note = files.WhyUnread(mediaType)
	case pages[0].first > 1:
		err = invalidArgument("Only a PDF has pages, and this file is %s. Leave pages out.", mediaType)
	case kind == files.Text:
		err = r.readText(ctx, file.Data)
	default:
		err = r.readImage(ctx, file.Data)
	}
	return &r.result, err
}

func (r *fileReading) readImage(ctx context.Context, data []byte) error {
	if r.args.Offset != 0 {
		return invalidArgument("This file is an image, which comes whole. Leave offset out.")
	}
	picture, err := files.ReadImage(ctx, data, r.result.Type)
	if err != nil {
		return err
	}
	r.result.Width, r.result.Height = picture.Original.X, picture.Original.Y
	return r.attach(ctx, picture)
}

func (r *fileReading) attach(ctx context.Context, picture files.Picture) error {
	return r.call.AttachImage(ctx, agent.Image{MIMEType: picture.MIMEType, Data: picture.Data})
}

func (r *fileReading) readText(ctx context.Context, data []byte) error {
	text, note, err := files.DecodeText(ctx, data)
	if err != nil {
		return err
	}
	offset, length := r.args.Offset, utf8.RuneCount(text)
	if offset > length {
		return invalidArgument("The file has %d characters, so offset must be from 0 to that.", length)
	}
	for range offset {
		_, size := utf8.DecodeRune(text)
		text = text[size:]
	}
	room := max(r.room()-len(note), minPartBytes)
	// No more than this can fit, and the rest is not copied.
	candidate := bytes.ToValidUTF8(text[:min(len(text), room+utf8.UTFMax)], nil)
	part := wholeLines(string(candidate), room)
	r.result.textPart = &textPart{Offset: offset, Length: length, Text: part}
	r.result.Note = note
	if len(part) < len(text) {
		r.continueAt(nil, offset+utf8.RuneCountInString(part))
	}
	return nil
}

// room returns the bytes that a result has for the file's text.
func (r *fileReading) room() int {
	return roomForText(r.call.ResultBudget() - envelopeBytes - 2*len(r.call.Arguments()))
}

// wholeLines returns the start of a text that fits, up to the end of a line unless that is very long.
func wholeLines(text string, room int) string {
	part := compactjson.Prefix(text, room)
	if end := strings.LastIndexByte(part, '\n'); len(part) < len(text) && end >= len(part)/2 {
		return part[:end+1]
	}
	return part
}

func (r *fileReading) continueAt(pages pageRanges, offset int) {
	next := r.args
	next.Pages, next.Offset = nil, offset
	if pages != nil {
		next.Pages = json.RawMessage(compactjson.String(pages.String()))
	}
	r.result.NextCall = &nextCall{Tool: readFileName, Arguments: next}
}

// fileHint tells how the caller can use a column that holds files, if they can.
func fileHint(call *agent.Call, view *security.View, column security.Field) string {
	isFile := column.Type == security.TypeFile
	isLink := column.Type == security.TypeString && slices.Contains(view.Named(view.Policy().FileFields), column.Name)
	if !isFile && !isLink {
		return ""
	}
	listed := call.Agent().Tools()
	has := func(wanted *agent.Tool) bool {
		return slices.ContainsFunc(listed, func(tool *agent.Tool) bool {
			return tool.Name == wanted.Name && tool.Needs == wanted.Needs
		})
	}
	switch {
	case !has(readFile):
		return ""
	case isFile && (has(createObject) || has(updateObject)):
		return `Open with read_file. To upload, write {"name":"a.txt","text":…} or {"name":"a.png","base64":…}`
	}
	return "Open with read_file"
}
