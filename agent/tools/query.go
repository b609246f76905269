package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultQueryLimit = 100
	maxQueryLimit     = option.MaxQueryLimit
	maxRowsAsJSON     = 50
)

var queryClass = &agent.Tool{
	Name:        "query_class",
	Description: "Find rows, 50 at a time: follow next_call. To count, use count_objects.",
	Category:    categoryQuery,
	Tabular:     true,
	Timeout:     30 * time.Second,
	Args: []agent.Arg{
		classArg,
		described(whereArg, `Parse filter, e.g. `+
			`{"status":"open","team":"<objectId>","user":"me","createdAt":{"$gte":"2025-01-31"}}. `+
			`A day, "2025-01", "today" or "last month" is the whole period. `+
			`Operators: $ne $lt $lte $gt $gte $in $nin $all $exists $regex $or $and $inQuery{className,where}`),
		described(limitArg, "Default 100, max 1000"),
		skipArg,
		cursorArg,
		described(orderArg, `E.g. "-createdAt,name"`),
		described(keysArg, `Fields to return; "owner.name" follows a pointer`),
		described(includeArg, "Pointers to expand"),
		described(canonicalArg, "false adds rows the class omits by default"),
		{Name: "format", Enum: []string{formatJSON, formatCSV, formatMarkdown, formatTable}},
	},
	Run: agent.Handle(runQueryClass),
}

// rowArgs is the arguments that choose rows.
type rowArgs struct {
	target
	Limit   int             `json:"limit"`
	Skip    int             `json:"skip"`
	Cursor  string          `json:"cursor,omitempty"`
	Where   json.RawMessage `json:"where,omitempty"`
	Order   string          `json:"order,omitempty"`
	Keys    []string        `json:"keys,omitempty"`
	Include []string        `json:"include,omitempty"`
}

// query parses the arguments, all but the limit.
func (args rowArgs) query(ctx context.Context, call *agent.Call) (q security.Query, err error) {
	q.Skip, err = clamp("skip", args.Skip, 0, math.MaxInt32)
	if err != nil {
		return q, err
	}
	q.View, err = args.view(ctx, call, operationOf(args.Where))
	if err != nil {
		return q, err
	}
	q.Where, err = q.View.Where(args.Where)
	if err != nil {
		return q, err
	}
	q.Order, err = q.View.Order(args.Order, q.Where)
	if err != nil {
		return q, err
	}
	q.Select, err = q.View.Select(args.Keys, args.Include)
	return q, err
}

// operationOf follows Parse Server, for which a filter of nothing but an objectId is a get.
func operationOf(where json.RawMessage) security.Operation {
	conditions := 0
	for key, value := range gjson.ParseBytes(where).ForEach {
		if key.Str != "objectId" || !names.IsObjectID(value.Str) {
			return security.Find
		}
		conditions++
	}
	if conditions != 1 {
		return security.Find
	}
	return security.Get
}

type queryArgs struct {
	rowArgs
	Format string `json:"format,omitempty"`
	// named is set if the arguments are those of a named query.
	named *namedQuery
}

func (args queryArgs) asJSON() bool { return args.Format == "" || args.Format == formatJSON }

// queryResult is followed by its rows, as results.
type queryResult struct {
	ClassName     string              `json:"class_name"`
	ResultCount   int                 `json:"result_count"`
	Pagination    pagination          `json:"pagination"`
	Truncated     bool                `json:"truncated"`
	TruncatedNote string              `json:"truncated_note,omitempty"`
	LeftOut       map[string][]string `json:"truncated_include_fields,omitempty"`
	continuation
}

type pagination struct {
	Limit   int  `json:"limit"`
	Skip    int  `json:"skip"`
	HasMore bool `json:"has_more"`
}

// continuation says what a page left out, and how to go on.
type continuation struct {
	NextCall   *nextCall   `json:"next_call,omitempty"`
	Truncation *truncation `json:"_truncated,omitempty"`
	PagingNote string      `json:"paging_note,omitempty"`
	Hint       string      `json:"hint,omitempty"`
	skip       int
	hasMore    bool
}

type nextCall struct {
	Tool      string `json:"tool"`
	Arguments any    `json:"arguments"`
}

const tooLongToRepeat = "More rows exist, and the arguments are too long to repeat in next_call. " +
	"Send them again, with next_skip as skip and next_cursor as cursor."

// emptyHint says why a first page has no rows. A later one has only run out of them.
func (args rowArgs) emptyHint(ctx context.Context, call *agent.Call, view *security.View, shown int) string {
	if args.Skip > 0 || args.Cursor != "" {
		return ""
	}
	return filterHint(ctx, call, view, args.Where, shown > 0)
}

func runQueryClass(ctx context.Context, call *agent.Call, args queryArgs) (any, error) {
	var err error
	args.Limit, err = clamp("limit", args.Limit, defaultQueryLimit, maxQueryLimit)
	if err != nil {
		return nil, err
	}
	q, err := args.query(ctx, call)
	if err != nil {
		return nil, err
	}
	if refusal := call.RefuseScan(ctx, q.View, q.Where); refusal != nil {
		return refusal, nil
	}
	if !args.asJSON() {
		return queryAsText(ctx, call, args, q)
	}
	rows := newPage(call)
	next, err := readPage(ctx, call, args, q, rows, min(args.Limit, mostRowsAsJSON(ctx)))
	if err != nil {
		return nil, err
	}
	result := queryResult{
		ClassName:    q.View.Class(),
		ResultCount:  len(rows.rows),
		Pagination:   pagination{Limit: args.Limit, Skip: next.skip, HasMore: next.hasMore},
		Truncated:    next.hasMore && len(rows.rows) < args.Limit,
		LeftOut:      q.Select.LeftOut(),
		continuation: next,
	}
	if result.Truncated && next.NextCall != nil {
		result.TruncatedNote = fmt.Sprintf("Showing %d rows, and more exist. Follow next_call.", result.ResultCount)
	}
	return compactjson.WithList{Head: result, Key: "results", Items: rows.rows}, nil
}

// readPage fills a page with up to wanted rows.
func readPage(
	ctx context.Context, call *agent.Call, args queryArgs, q security.Query, rows *page, wanted int,
) (continuation, error) {
	pager, err := call.Pager(q, args.Where, args.Cursor)
	if err != nil {
		return continuation{}, err
	}
	for row, err := range pager.Rows(ctx, wanted) {
		if err != nil {
			return continuation{}, err
		}
		if args.asJSON() {
			row = call.Cite(q.View.Class(), row)
		}
		if !rows.add(row) {
			break
		}
	}
	shown := len(rows.rows)
	end, err := pager.Finish(ctx, shown)
	if err != nil {
		return continuation{}, err
	}
	next := continuation{
		Truncation: rows.truncation("Ask for fewer fields with keys, or follow next_call for any further rows."),
		PagingNote: end.Note,
		skip:       pager.Skip(),
		hasMore:    end.Cursor != "",
	}
	if args.named == nil {
		next.Hint = args.emptyHint(ctx, call, q.View, shown)
	} else if next.Truncation != nil {
		next.Truncation.Hint = namedPageHint
	}
	if !next.hasMore {
		return next, nil
	}
	args.Skip = pager.Skip() + shown
	args.Cursor = end.Cursor
	if canRepeat(call, call.Arguments()) {
		next.NextCall = args.asNextCall(call)
	} else {
		next.Truncation = rows.report(tooLongToRepeat)
		next.Truncation.NextCursor = end.Cursor
	}
	if next.Truncation != nil {
		next.Truncation.NextSkip = &args.Skip
	}
	return next, nil
}

func (args queryArgs) asNextCall(call *agent.Call) *nextCall {
	if args.named != nil {
		return args.named.nextCall(call, args.rowArgs)
	}
	return &nextCall{Tool: "query_class", Arguments: args}
}

type queryTextResult struct {
	textResult
	continuation
}

func queryAsText(ctx context.Context, call *agent.Call, args queryArgs, q security.Query) (any, error) {
	text := newTable(args.Format, nil, q.Select.Keys())
	rows := newTextPage(call, text)
	next, err := readPage(ctx, call, args, q, rows, args.Limit)
	if err != nil {
		return nil, err
	}
	text.keep(len(rows.rows))
	return queryTextResult{textResult: text.result(q.View.Class()), continuation: next}, nil
}
