package tools

import (
	"context"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// minPartBytes lets a read in parts get on, however low the limit on tokens is.
const minPartBytes = 100

// partResult is a stretch of one field. Offset and Length count characters.
type partResult struct {
	ClassName string `json:"class_name"`
	ObjectID  string `json:"object_id"`
	// UpdatedAt shows whether the row has changed between two parts.
	UpdatedAt string `json:"updated_at"`
	Field     string `json:"field"`
	// Encoding is "text" for a string, and "json" where the parts join into any other value's JSON.
	Encoding string    `json:"encoding"`
	Offset   int       `json:"offset"`
	Length   int       `json:"length"`
	Part     string    `json:"part"`
	NextCall *nextCall `json:"next_call,omitempty"`
}

// readPart gives as much of a field as fits a result, from an offset.
func (args getArgs) readPart(ctx context.Context, call *agent.Call, q security.Query) (*partResult, error) {
	name, inside, isInside := strings.Cut(args.Field, ".")
	column, err := q.View.Column(name)
	if err != nil {
		return nil, err
	}
	q.Select, err = q.View.Select([]string{args.Field}, args.Include)
	if err != nil {
		return nil, err
	}
	row, err := findOne(ctx, call, q)
	if err != nil {
		return nil, err
	}
	parsed := gjson.ParseBytes(row)
	value := valueAt(parsed, column.Name)
	if isInside {
		value = valueAt(value, inside)
	}
	result := &partResult{
		ClassName: q.View.Class(),
		ObjectID:  args.ObjectID,
		UpdatedAt: parsed.Get("updatedAt").Str,
		Field:     args.Field,
		Offset:    args.Offset,
	}
	text := result.textOf(value)
	result.Length = utf8.RuneCountInString(text)
	if args.Offset < 0 || args.Offset > result.Length {
		return nil, invalidArgument("Field %s has %d characters, so offset must be from 0 to that.",
			names.Quote(args.Field), result.Length)
	}
	rest := afterCharacters(text, args.Offset)
	room := roomForText(call.ResultBudget() - envelopeBytes - len(call.Arguments()))
	result.Part = compactjson.Prefix(rest, max(room, minPartBytes))
	if len(result.Part) < len(rest) {
		args.Offset += utf8.RuneCountInString(result.Part)
		result.NextCall = &nextCall{Tool: getObjectName, Arguments: args}
	}
	return result, nil
}

// textOf returns what the parts are cut from, and sets the Encoding.
func (r *partResult) textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		r.Encoding = "text"
		return value.Str
	}
	r.Encoding = "json"
	if !value.Exists() {
		return "null"
	}
	return value.Raw
}

func afterCharacters(text string, count int) string {
	for i := range text {
		if count == 0 {
			return text[i:]
		}
		count--
	}
	return ""
}

// findOne returns the row of a query by id.
func findOne(ctx context.Context, call *agent.Call, q security.Query) (json.RawMessage, error) {
	for row, err := range call.Find(ctx, q) {
		return row, err
	}
	return nil, security.Errorf(security.ParseError, "Object not found in class %s.", q.View.Class())
}
