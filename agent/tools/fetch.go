package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxMetadataValue is the size past which a field is part of a document's text.
const maxMetadataValue = 200

func (classes linkedClasses) fetchTool() *agent.Tool {
	return &agent.Tool{
		Name:        "fetch",
		Description: "Read a document by its id from search.",
		Category:    categoryQuery,
		Timeout:     10 * time.Second,
		Args:        []agent.Arg{{Name: "id", Required: true}},
		OutputSchema: json.RawMessage(`{"type":"object","properties":{"id":{"type":"string"},` +
			`"title":{"type":"string"},"text":{"type":"string"},"url":{"type":"string"},` +
			`"metadata":{"type":"object"}},"required":["id","title","text","url"]}`),
		Run: agent.Handle(classes.fetch),
	}
}

type fetchArgs struct {
	ID string `json:"id"`
}

type document struct {
	citation
	Text     string            `json:"text"`
	Metadata map[string]string `json:"metadata"`
}

func (classes linkedClasses) fetch(ctx context.Context, call *agent.Call, args fetchArgs) (*document, error) {
	views, err := classes.views(ctx, call)
	if err != nil {
		return nil, err
	}
	// Any other class gets one answer, whether it is hidden, has no link or does not exist.
	class, id, _ := strings.Cut(args.ID, idSeparator)
	i := slices.IndexFunc(views, func(view *security.View) bool { return view.Class() == class })
	if i < 0 || !names.IsObjectID(id) {
		return nil, invalidArgument(`%s is not an id from search. Those are like "%s%s<objectId>".`,
			names.Quote(args.ID), views[0].Class(), idSeparator)
	}
	q, err := getArgs{target: target{ClassName: class}}.query(ctx, call, security.Find, []string{id})
	if err != nil {
		return nil, err
	}
	row, err := findOne(ctx, call, q)
	if err != nil {
		return nil, err
	}
	return newDocument(call, q.View, row), nil
}

// newDocument makes the text of the searched fields and the long ones, and the metadata of the rest.
func newDocument(call *agent.Call, view *security.View, row json.RawMessage) *document {
	result := &document{citation: cite(call, view, row), Metadata: map[string]string{}}
	inText := searchedFields(view)
	metadataRoom := call.ResultBudget() / 4
	for key, value := range gjson.ParseBytes(row).ForEach {
		if value.Type == gjson.Null || slices.Contains(inText, key.Str) {
			continue
		}
		size := len(key.Raw) + compactjson.EscapedLength(printed(value)) + len(`:"",`)
		if size > min(maxMetadataValue, metadataRoom) {
			inText = append(inText, key.Str)
			continue
		}
		result.Metadata[key.Str] = printed(value)
		metadataRoom -= size
	}
	result.setText(labelled(row, inText), call.ResultBudget())
	return result
}

// labelled joins the fields that have a value, each after its name.
func labelled(row json.RawMessage, fields []string) string {
	var paragraphs []string
	for _, field := range fields {
		if text := printed(gjson.GetBytes(row, field)); text != "" {
			paragraphs = append(paragraphs, field+": "+text)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

// printed returns a string as it is, nothing for null, and any other value as JSON.
func printed(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}

// setText keeps as much of the text as the rest of the document leaves room for, and says if that is not all.
func (d *document) setText(text string, budget int) {
	const noticeBytes = 160
	rest, _ := compactjson.Marshal(d) // It holds only strings and valid JSON.
	room := roomForText(budget - len(rest) - noticeBytes)
	d.Text = compactjson.Prefix(text, max(room, minPartBytes))
	if len(d.Text) < len(text) {
		d.Text += fmt.Sprintf("\n\n[Cut: %d more characters. get_object with field reads one field in parts.]",
			utf8.RuneCountInString(text[len(d.Text):]))
	}
}
