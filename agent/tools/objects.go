package tools

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxIDs         = 50
	defaultSamples = 5
	maxSamples     = 20
)

const getObjectName = "get_object"

var getObject = &agent.Tool{
	Name:        getObjectName,
	Description: "One row by id.",
	Category:    categoryQuery,
	Timeout:     10 * time.Second,
	Args: []agent.Arg{
		classArg,
		{Name: "object_id", Required: true},
		includeArg,
		canonicalArg,
		{Name: "field", Description: "Read one long field in parts"},
		{Name: "offset", Type: agent.Integer},
	},
	Run: agent.Handle(runGetObject),
}

type getArgs struct {
	target
	ObjectID string   `json:"object_id"`
	IDs      []string `json:"ids,omitempty"`
	Include  []string `json:"include,omitempty"`
	Field    string   `json:"field,omitempty"`
	Offset   int      `json:"offset,omitempty"`
}

func (args getArgs) query(
	ctx context.Context, call *agent.Call, op security.Operation, ids []string,
) (q security.Query, err error) {
	for _, id := range ids {
		if !names.IsObjectID(id) {
			return q, invalidArgument("%s is not an object id.", names.Quote(id))
		}
	}
	q.View, err = args.view(ctx, call, op)
	if err != nil {
		return q, err
	}
	q.Where = security.IDs(ids...)
	q.Limit = len(ids)
	q.Order, err = q.View.Order("", nil)
	if err != nil {
		return q, err
	}
	q.Select, err = q.View.Select(nil, args.Include)
	return q, err
}

type objectResult struct {
	ClassName  string              `json:"class_name"`
	ObjectID   string              `json:"object_id"`
	CreatedAt  string              `json:"created_at"`
	UpdatedAt  string              `json:"updated_at"`
	URL        string              `json:"url,omitempty"`
	Object     json.RawMessage     `json:"object"`
	LeftOut    map[string][]string `json:"truncated_include_fields,omitempty"`
	Truncation *truncation         `json:"_truncated,omitempty"`
	NextCall   *nextCall           `json:"next_call,omitempty"`
}

func runGetObject(ctx context.Context, call *agent.Call, args getArgs) (any, error) {
	q, err := args.query(ctx, call, security.Get, []string{args.ObjectID})
	if err != nil {
		return nil, err
	}
	if args.Field != "" {
		return args.readPart(ctx, call, q)
	}
	if args.Offset != 0 {
		return nil, invalidArgument("Argument offset goes with field, the one to read in parts.")
	}
	row, err := findOne(ctx, call, q)
	if err != nil {
		return nil, err
	}
	url := q.View.URL(row)
	shown := newPage(call)
	shown.rowBudget -= len(url)
	shown.add(call.Cite(q.View.Class(), row))
	result := &objectResult{
		ClassName:  q.View.Class(),
		ObjectID:   args.ObjectID,
		CreatedAt:  gjson.GetBytes(shown.rows[0], "createdAt").Str,
		UpdatedAt:  gjson.GetBytes(shown.rows[0], "updatedAt").Str,
		URL:        url,
		Object:     shown.rows[0],
		LeftOut:    q.Select.LeftOut(),
		Truncation: shown.truncation("next_call begins with the first."),
	}
	if result.Truncation != nil {
		args.Field = result.Truncation.DroppedFields[0]
		result.NextCall = &nextCall{Tool: getObjectName, Arguments: args}
	}
	return result, nil
}

var getObjects = &agent.Tool{
	Name:        "get_objects",
	Description: "Up to 50 rows by id.",
	Category:    categoryQuery,
	Timeout:     20 * time.Second,
	Args:        []agent.Arg{classArg, {Name: "ids", Type: agent.Names, Required: true}, includeArg, canonicalArg},
	Run:         agent.Handle(runGetObjects),
}

type objectsResult struct {
	ClassName  string                     `json:"class_name"`
	Objects    map[string]json.RawMessage `json:"objects"`
	Missing    []string                   `json:"missing"`
	Requested  int                        `json:"requested"`
	Found      int                        `json:"found"`
	LeftOut    map[string][]string        `json:"truncated_include_fields,omitempty"`
	Truncation *truncation                `json:"_truncated,omitempty"`
}

func runGetObjects(ctx context.Context, call *agent.Call, args getArgs) (*objectsResult, error) {
	var ids []string
	for _, id := range args.IDs {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if len(ids) > maxIDs {
			return nil, invalidArgument(
				"ids holds more than %d different ids. Split the call, or use query_class with $in.", maxIDs)
		}
	}
	q, err := args.query(ctx, call, security.Find, ids)
	if err != nil {
		return nil, err
	}
	rows := newPage(call)
	var found []string
	// Rows that no longer fit are still read, one at a time, to tell them from the missing ones.
	for row, err := range call.Find(ctx, q) {
		if err != nil {
			return nil, err
		}
		found = append(found, gjson.GetBytes(row, "objectId").Str)
		rows.add(call.Cite(q.View.Class(), row))
	}
	missing := []string{}
	for _, id := range ids {
		if !slices.Contains(found, id) {
			missing = append(missing, id)
		}
	}
	result := &objectsResult{
		ClassName:  q.View.Class(),
		Objects:    map[string]json.RawMessage{},
		Missing:    missing,
		Requested:  len(ids),
		Found:      len(found),
		LeftOut:    q.Select.LeftOut(),
		Truncation: rows.truncation("Ask again for any ids in dropped_for_size."),
	}
	for i, row := range rows.rows {
		result.Objects[found[i]] = row
	}
	if rows.cut() {
		result.Truncation.DroppedForSize = found[len(rows.rows):]
	}
	return result, nil
}

var getSampleObjects = &agent.Tool{
	Name:        "get_sample_objects",
	Description: "The newest rows (default 5, max 20).",
	Category:    categoryQuery,
	Timeout:     15 * time.Second,
	Args:        []agent.Arg{classArg, limitArg},
	Run:         agent.Handle(runGetSampleObjects),
}

type samplesResult struct {
	ClassName   string            `json:"class_name"`
	SampleCount int               `json:"sample_count"`
	Samples     []json.RawMessage `json:"samples"`
	Note        string            `json:"note"`
	Truncation  *truncation       `json:"_truncated,omitempty"`
}

func runGetSampleObjects(ctx context.Context, call *agent.Call, args rowArgs) (*samplesResult, error) {
	args.Order = "-createdAt"
	q, err := args.query(ctx, call)
	if err != nil {
		return nil, err
	}
	q.Limit, err = clamp("limit", args.Limit, defaultSamples, maxSamples)
	if err != nil {
		return nil, err
	}
	rows := newPage(call)
	for row, err := range call.Find(ctx, q) {
		if err != nil {
			return nil, err
		}
		if !rows.add(call.Cite(q.View.Class(), row)) {
			break
		}
	}
	return &samplesResult{
		ClassName:   q.View.Class(),
		SampleCount: len(rows.rows),
		Samples:     rows.rows,
		Note:        "The newest rows, not a random sample.",
		Truncation:  rows.truncation("Use query_class with keys to see more."),
	}, nil
}
