package agent

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The bounds of the samples that new rows of many shapes have taken.
const (
	maxSamples     = 64
	maxSampleBytes = 4 << 20
)

// classFacts is what writes have needed to know of their class.
type classFacts struct {
	// contents is by the columns that were sampled.
	contents      map[string]*security.Contents
	contentsBytes int
	hasBeforeSave *bool
	// storedFiles are the names that have been found uploaded.
	storedFiles map[string]bool
	// uploads has what became of each file that the change has sent, by its content and name.
	uploads map[string]sentUpload
}

// evidence lets a write ask about the data around it. row is nil for a new one.
func (p *planner) evidence(ctx context.Context, row *loadedRow, data json.RawMessage) security.Evidence {
	evidence := security.Evidence{
		MaxUploadSize: p.call.agent.app.maxUploadSize(),
		Contents:      func() (*security.Contents, error) { return p.contents(ctx, writtenColumns(data)) },
		Readable: func(pointers []security.Pointer) ([]security.Pointer, error) {
			err := p.lookFor(ctx, pointers)
			isHidden := func(pointer security.Pointer) bool { return !p.readable[pointer] }
			return slices.DeleteFunc(slices.Clone(pointers), isHidden), err
		},
	}
	if row == nil {
		return evidence
	}
	evidence.Row = row.stored
	evidence.Altered = row.mayBeAltered
	evidence.Reserve = func(value string) error { return p.keepTree(ctx, load.Columns, treeSize(gjson.Parse(value))) }
	evidence.Exact = func() (security.Row, bool, error) {
		found, err := p.exactRow(ctx, row)
		return found, p.call.agent.app.mongo != nil, err
	}
	evidence.Database = func() (bool, bool, error) { return p.call.databaseOf(ctx, row) }
	evidence.HasBeforeSave = func(column string) (bool, error) { return p.hasBeforeSave(ctx, column) }
	return evidence
}

func (p *planner) contents(ctx context.Context, columns []string) (*security.Contents, error) {
	key := strings.Join(columns, ",")
	if contents, isKnown := p.facts.contents[key]; isKnown {
		return contents, nil
	}
	contents, err := p.call.Contents(ctx, p.view, columns...)
	if isRefusedRead(err) {
		contents, err = nil, nil
	}
	if err != nil {
		return nil, err
	}
	if p.facts.contents == nil || len(p.facts.contents) == maxSamples || p.facts.contentsBytes > maxSampleBytes {
		p.facts.contents = map[string]*security.Contents{}
		p.facts.contentsBytes = 0
	}
	p.facts.contentsBytes += contents.Size()
	p.facts.contents[key] = contents
	return contents, nil
}

func (p *planner) hasBeforeSave(ctx context.Context, column string) (bool, error) {
	if p.facts.hasBeforeSave != nil {
		return *p.facts.hasBeforeSave, nil
	}
	rest, err := p.call.rest()
	if err != nil {
		return false, err
	}
	has, err := rest.HasBeforeSave(ctx, p.view.Class(), column)
	if err == nil {
		p.facts.hasBeforeSave = &has
	}
	return has, err
}

// isRefusedRead reports whether policy or a trigger keeps the caller from the rows, which are then no evidence.
func isRefusedRead(err error) bool {
	refusals := []security.Code{security.AccessDenied, security.PermissionDenied, security.ParseError}
	return err != nil && slices.Contains(refusals, security.AsError(err).Code)
}

func writtenColumns(data json.RawMessage) []string {
	columns := map[string]bool{}
	for key := range gjson.ParseBytes(data).ForEach {
		column, _, _ := strings.Cut(key.Str, ".")
		columns[column] = true
	}
	return slices.Sorted(maps.Keys(columns))
}

// readable returns those of the pointers whose rows are within the view.
func (c *Call) readable(ctx context.Context, pointers []security.Pointer) ([]security.Pointer, error) {
	var found []security.Pointer
	for class, ids := range idsByClass(pointers) {
		rows, err := c.locate(ctx, class, ids, []string{"objectId"})
		if isRefusedRead(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for id := range rows {
			found = append(found, security.Pointer{Class: class, ID: id})
		}
	}
	return found, nil
}

// exactRow returns the lists, Objects and Numbers of a loaded row, with nothing converted.
func (p *planner) exactRow(ctx context.Context, row *loadedRow) (security.Row, error) {
	if p.exact == nil {
		var columns []string
		for _, field := range p.view.Schema().Fields {
			if (security.Path{Field: field}).Nested() || field.Type == security.TypeNumber {
				columns = append(columns, field.Name)
			}
		}
		exact, err := p.exactRows(ctx, p.loaded, columns)
		if err != nil {
			return "", err
		}
		p.exact = exact
	}
	if p.exact[row.id] == "" && p.call.agent.app.mongo != nil {
		return "", errNotFound(p.view.Class())
	}
	return p.exact[row.id], nil
}

// exactRows reads again, with nothing converted, some columns of rows that the caller has been given.
func (p *planner) exactRows(ctx context.Context, ids, columns []string) (map[string]security.Row, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	view, err := p.view.Access().Locating(p.view.Class(), len(ids))
	if err != nil {
		return nil, err
	}
	rest, err := p.call.rest()
	if err != nil {
		return nil, err
	}
	return answerInTurn(ctx, lookUpByID, func(ctx context.Context) (map[string]security.Row, error) {
		if mongo := p.call.agent.app.mongo; mongo != nil {
			return mongo.ExactRows(ctx, view, ids, columns)
		}
		return rest.UnconvertedRows(ctx, view, ids, columns)
	})
}

// knowsStored reports whether exactRows gives what the database holds, which an afterFind may hide.
func (p *planner) knowsStored(ctx context.Context) bool {
	app := p.call.agent.app
	return app.mongo != nil || !app.parse.Triggers(ctx, p.view.Class()).After
}

func (c *Call) databaseOf(ctx context.Context, row *loadedRow) (mongoDB, postgreSQL bool, err error) {
	if c.agent.app.mongo != nil {
		return true, false, nil
	}
	rest, err := c.rest()
	if err != nil {
		return false, false, err
	}
	return rest.Database(ctx, row.view, row.id)
}
