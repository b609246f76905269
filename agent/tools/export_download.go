package tools

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/sheet"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// countTimeout leaves the tool the time to answer without a count.
	countTimeout = 20 * time.Second
	// maxRecountedRows is the size up to which a fetch counts first. A larger one would be slow to start, and
	// is broken off if its rows have grown past the limit.
	maxRecountedRows = 100_000

	offerDownload = " For a file of all the rows, whole, call with download: true and no row_cap, in csv or xlsx."
)

type linkResult struct {
	URL       string `json:"url"`
	ExpiresAt string `json:"expires_at"`
	// RowCount is null if the rows took too long to count.
	RowCount *int   `json:"row_count"`
	Format   string `json:"format"`
	Preview  string `json:"preview"`
	// Truncated means that the call's own limit or row_cap leaves rows out.
	Truncated bool   `json:"truncated,omitempty"`
	Hint      string `json:"hint"`
}

// A rowLimit is how many rows a download may have.
type rowLimit struct {
	rows int
	// refusal is nil if the caller chose the number, and wants the rest left out.
	refusal error
}

// runDownload makes a link, or writes the file when that link is fetched.
func (args exportArgs) runDownload(ctx context.Context, call *agent.Call, columns []column) (any, error) {
	if err := args.checkDownload(columns); err != nil {
		return nil, err
	}
	linker, fetch := download.LinkerOf(ctx), download.FetchOf(ctx)
	if linker == nil && fetch == nil {
		return nil, invalidArgument("This server gives no downloads. Leave download out, and follow next_call.")
	}
	args.wholeBytes = true
	source, err := args.downloadSource(ctx, call, columns)
	if err != nil {
		return nil, err
	}
	refusal := call.RefuseScan(ctx, source.view, source.filter)
	switch {
	case refusal != nil && fetch != nil:
		return nil, security.Errorf(security.InvalidQuery, "%s", refusal.Suggestion)
	case refusal != nil:
		return refusal, nil
	case fetch != nil:
		return args.writeFile(ctx, call, source, fetch)
	}
	return args.makeLink(ctx, call, source, linker)
}

// checkDownload refuses what would give another file than was asked for, since the model never sees it.
func (args exportArgs) checkDownload(columns []column) error {
	choosesRows := len(gjson.ParseBytes(args.Where).Map()) > 0 || args.Skip != 0 || len(args.Order) > 0
	switch {
	case !slices.Contains([]string{formatCSV, formatXLSX, formatJSONL}, args.Format):
		return invalidArgument("A download's format is csv, xlsx or jsonl.")
	case args.Limit < 0:
		return invalidArgument("Argument limit cannot be negative.")
	case args.Pipeline != nil && (choosesRows || len(args.Keys) > 0 || len(args.Include) > 0):
		return invalidArgument("A pipeline takes the place of where, order, skip, keys and include. " +
			"Leave them out, and use $match, $sort, $skip, $project or $lookup.")
	}
	headers := map[string]bool{}
	for _, c := range columns {
		if headers[c.header] && args.Format == formatJSONL {
			return invalidArgument(`Two columns have the header %s, and jsonl would lose one. `+
				`Rename it, as in {"path":"Header"}.`, names.Quote(c.header))
		}
		headers[c.header] = true
	}
	return nil
}

func (args exportArgs) rowLimit(maxRows int) rowLimit {
	// The readers count in 32 bits, and are asked for one row more.
	maxRows = min(maxRows, math.MaxInt32-1)
	limit := rowLimit{rows: maxRows, refusal: fault.LimitDownloadRows.Errorf(fault.InvalidArgument,
		"More than %d rows match, which is max_download_rows. Narrow the filter, for instance to a range of "+
			"createdAt, or ask for only the first rows with a limit of at most %[1]d.", maxRows)}
	if args.Format == formatXLSX && maxRows > sheet.MaxXLSXRows {
		limit = rowLimit{rows: sheet.MaxXLSXRows, refusal: invalidArgument(
			"More than %d rows match, which is all that an XLSX sheet holds. Ask for csv or jsonl.", sheet.MaxXLSXRows)}
	}
	for _, chosen := range []int{args.Limit, valueOr(args.RowCap, 0)} {
		if chosen > 0 && chosen <= limit.rows {
			limit = rowLimit{rows: chosen}
		}
	}
	return limit
}

// toRead returns how many rows to ask for: one more shows that there are too many.
func (l rowLimit) toRead() int {
	if l.refusal == nil {
		return l.rows
	}
	return l.rows + 1
}

// check refuses a number of rows that is past the limit.
func (l rowLimit) check(rows int) error {
	if rows > l.rows {
		return l.refusal
	}
	return nil
}

func (args exportArgs) makeLink(
	ctx context.Context, call *agent.Call, source *downloadSource, linker download.Linker,
) (*linkResult, error) {
	limit := args.rowLimit(linker.MaxRows())
	preview, err := source.preview(ctx, call, args.Format, limit.rows)
	if err != nil {
		return nil, err
	}
	count, err := source.countInTime(ctx, limit.rows+1)
	if err != nil {
		return nil, err
	}
	if err := limit.check(count); err != nil {
		return nil, err
	}
	inFile := min(count, limit.rows)
	identity := call.Agent().Identity()
	owner := download.Owner{Agent: identity.Agent, Principal: call.Agent().Principal(), UserID: identity.UserID}
	link, err := linker.Link(owner, call.Arguments(), inFile)
	if err != nil {
		return nil, err
	}
	result := &linkResult{
		URL:       link.URL,
		ExpiresAt: security.FormatTime(link.Expires),
		RowCount:  &inFile,
		Format:    args.Format,
		Preview:   preview,
		Truncated: count > limit.rows,
		Hint:      "Fetch url with the same credential header as this call: it gives nobody else anything.",
	}
	if link.OpensInBrowser {
		result.Hint = "Give the user url exactly as it is. They sign in to open it, and nobody else can."
	}
	switch {
	case count == download.UnknownCount:
		result.RowCount = nil
		result.Hint += " The rows took too long to count."
	case result.Truncated:
		result.Hint += fmt.Sprintf(" More than %d rows match: for all, leave limit and row_cap out.", limit.rows)
	case count == 0:
		result.Hint = cmp.Or(args.whyEmpty(ctx, call, source.view), result.Hint)
	}
	return result, nil
}

func (args exportArgs) whyEmpty(ctx context.Context, call *agent.Call, view *security.View) string {
	if args.Pipeline != nil {
		return emptyResultHint(ctx, call, view, leadingMatches(args.Pipeline)...)
	}
	return args.emptyHint(ctx, call, view, 0)
}

// countInTime counts at least as far as most, or returns [download.UnknownCount].
func (s *downloadSource) countInTime(ctx context.Context, most int) (int, error) {
	timed, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	count, known, err := s.count(timed, most)
	if err == nil && !known {
		count, err = countRows(s.rows(timed, most))
	}
	if err == nil {
		return count, nil
	}
	// MongoDB is told the deadline, and may report it first.
	ranOut := timed.Err() != nil || security.AsError(err).Code == security.Timeout
	if ranOut && ctx.Err() == nil {
		return download.UnknownCount, nil
	}
	return 0, err
}

func countRows(rows rowSeq) (int, error) {
	count := 0
	for _, err := range rows {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

func (args exportArgs) writeFile(
	ctx context.Context, call *agent.Call, source *downloadSource, fetch *download.Fetch,
) (download.Result, error) {
	limit := args.rowLimit(fetch.MaxRows)
	if err := source.prepare(ctx, call, args.Format, limit, fetch.RowCount); err != nil {
		return download.Result{}, err
	}
	file, err := newRowFile(ctx, args.Format, source, fetch.File)
	if err != nil {
		return download.Result{}, err
	}
	written := 0
	for row, err := range source.screenedRows(ctx, call, limit.toRead()) {
		if err != nil {
			return download.Result{}, err
		}
		written++
		if err := limit.check(written); err != nil {
			return download.Result{}, err
		}
		if err := file.write(ctx, row); err != nil {
			return download.Result{}, err
		}
	}
	return download.Result{RowsWritten: &written}, file.close()
}

// prepare does what has to come before a file's first byte. The link has counted so many rows.
func (s *downloadSource) prepare(
	ctx context.Context, call *agent.Call, format string, limit rowLimit, counted int,
) error {
	if s.columns == nil && format != formatJSONL {
		return s.findColumns(ctx, s.screenedRows(ctx, call, limit.toRead()), limit)
	}
	isLarge := counted == download.UnknownCount || counted > maxRecountedRows
	if limit.refusal == nil || isLarge && counted <= limit.rows {
		return nil
	}
	count, _, err := s.count(ctx, limit.toRead())
	if err != nil {
		return err
	}
	return limit.check(count)
}
