package search

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxMatches is as deep as a search goes. So many of Parse's ids fit in one MongoDB command.
	maxMatches = 250_000
	// screenBatch is how many suggested rows are put to MongoDB at once.
	screenBatch = 5000
)

// rank returns the k best rows.
func (s *keywordSearch) rank(ctx context.Context, k int) (ranking, error) {
	rank := s.rankStored
	if s.given != nil {
		rank = s.rankGiven
	}
	ranked, err := rank(ctx, k)
	ranked.incomplete = cmp.Or(ranked.incomplete, s.notIndexed)
	return ranked, err
}

// rankStored goes deeper until k suggested rows have passed the View and the filters, or none are left.
func (s *keywordSearch) rankStored(ctx context.Context, k int) (ranking, error) {
	var passed []hit
	seen := map[string]bool{}
	for _, depth := range []int{k + k/2, max(2*k, screenBatch/2), maxMatches} {
		hits, err := s.candidates(ctx, depth)
		if err != nil {
			return ranking{}, err
		}
		isAll := len(hits) < depth
		unseen := slices.DeleteFunc(hits, func(h hit) bool { return seen[h.id] })
		for batch := range slices.Chunk(unseen, s.batchSize(ctx)) {
			for _, h := range batch {
				seen[h.id] = true
			}
			kept, err := s.screen(ctx, batch)
			if err != nil {
				return ranking{}, err
			}
			passed = append(passed, kept...)
			if len(passed) >= k {
				return ranking{hits: passed[:k]}, nil
			}
		}
		if isAll {
			return ranking{hits: passed}, nil
		}
	}
	return ranking{hits: passed, incomplete: gaveUp}, nil
}

// batchSize leaves room for a Match whose sub-query sends the rows through Parse Server.
func (s *keywordSearch) batchSize(ctx context.Context) int {
	if caller := callerIn(ctx); s.query.Match != nil && caller.Rows != nil {
		return min(screenBatch, caller.MaxScanRows)
	}
	return screenBatch
}

// screen keeps the hits that MongoDB finds among the search's rows.
func (s *keywordSearch) screen(ctx context.Context, hits []hit) ([]hit, error) {
	if s.onAtlas && s.query.Match == nil {
		return hits, nil
	}
	ids, err := s.passing(ctx, idsIn(hits))
	if err != nil {
		return nil, err
	}
	passes := make(map[string]bool, len(ids))
	for _, id := range ids {
		passes[id] = true
	}
	return slices.DeleteFunc(hits, func(h hit) bool { return !passes[h.id] }), nil
}

// passing returns those of the ids whose rows pass the View and the filters.
func (s *keywordSearch) passing(ctx context.Context, ids []string) ([]string, error) {
	switch {
	case s.query.Match != nil:
		return s.passingMatch(ctx, ids)
	case s.sources != nil && len(ids) <= 2*maxK:
		// Reading a few rows whole saves asking twice.
		if err := s.engine.readShaped(ctx, s.rows, ids, s.sources); err != nil {
			return nil, err
		}
		return slices.DeleteFunc(ids, func(id string) bool { return s.sources[id] == nil }), nil
	}
	return s.engine.mongo.IDs(ctx, s.rows.Among(ids), 0)
}

func (s *keywordSearch) passingMatch(ctx context.Context, ids []string) ([]string, error) {
	plan, err := s.compile(ctx, s.rows.Among(ids).Where)
	if err != nil {
		return nil, err
	}
	plan, err = plan.Supply(ctx)
	if err != nil {
		return nil, err
	}
	var passed []string
	err = s.engine.mongo.Aggregate(ctx, plan.Class, plan.Stages, func(row json.RawMessage) bool {
		passed = append(passed, gjson.GetBytes(row, "objectId").Str)
		return true
	})
	return passed, err
}

// compile returns a pipeline over the View that yields the ids of the rows that pass Match.
func (s *keywordSearch) compile(ctx context.Context, where security.Filter) (*pipeline.Plan, error) {
	if !json.Valid(s.query.Match) {
		return nil, fault.Errorf(fault.InvalidQuery, "The filter is not valid JSON.")
	}
	type stage struct {
		Match   json.RawMessage `json:"$match,omitempty"`
		Project map[string]int  `json:"$project,omitempty"`
	}
	stages, err := compactjson.Marshal([]stage{{Match: s.query.Match}, {Project: map[string]int{"objectId": 1}}})
	if err != nil {
		return nil, err
	}
	return pipeline.Compile(ctx, s.engine.mongo, pipeline.Request{
		View:   s.rows.View,
		Where:  where,
		Stages: stages,
		Rows:   callerIn(ctx).Rows,
	})
}

// candidates returns up to n suggested rows, best first. Those of Atlas have passed the View.
func (s *keywordSearch) candidates(ctx context.Context, n int) ([]hit, error) {
	if len(words.Typed(s.query.Text)) == 0 {
		return nil, nil
	}
	cached, err := s.atlasTextIndex(ctx)
	if err != nil {
		return nil, err
	}
	if cached == nil {
		return s.embeddedCandidates(ctx, n)
	}
	hits, err := s.atlasCandidates(ctx, cached, n)
	if len(hits) > 0 || (err != nil && !errors.Is(err, mongodb.ErrSearchRefused)) {
		return hits, err
	}
	refusal := err

	// Atlas finds nothing in an index that has been dropped since it was last looked at, and refuses to
	// complete a column that an edit has taken out of it.
	s.engine.textIndexes.Forget(s.rows.View.Class())
	current, err := s.atlasTextIndex(ctx)
	switch {
	case err != nil:
		return nil, err
	case current == nil:
		return s.embeddedCandidates(ctx, n)
	case current.name != cached.name:
		return s.atlasCandidates(ctx, current, n)
	}
	return nil, refusal
}

// storedColumn returns the name under which MongoDB holds a column.
func storedColumn(view *security.View, name string) string {
	field, _ := view.Schema().Field(name)
	return mongolayout.Column(security.Path{Field: field})
}

func (s *keywordSearch) stored(fields []string) []string {
	columns := make([]string, len(fields))
	for i, name := range fields {
		columns[i] = storedColumn(s.rows.View, name)
	}
	return columns
}

func (s *keywordSearch) embeddedCandidates(ctx context.Context, n int) ([]hit, error) {
	s.onAtlas = false
	source := index.SourceOf(s.rows.View, s.class.MaxRows)
	keywords, err := s.class.embedded.Keywords(source, s.stored(s.indexed), s.class.language)
	if err != nil {
		return nil, err
	}
	if err := keywords.Ready(ctx); err != nil {
		return nil, err
	}
	if s.selection != nil {
		return s.searchIn(ctx, keywords, s.selection, n)
	}
	s.selection, err = s.engine.findable(ctx, s.rows, source.MaxRows)
	if err != nil {
		return nil, err
	}
	check := gapCheck{mongo: s.engine.mongo, rows: s.rows, given: s.given}
	check.find = func(among index.Selection, n int) index.Gaps {
		return keywords.Gaps(among, s.stored(s.query.Fields), n)
	}
	s.notIndexed, err = check.notice(ctx, s.selection)
	if err != nil {
		return nil, err
	}
	return s.searchIn(ctx, keywords, s.selection, n)
}

// findable selects the rows that the caller can find, with or without the canonical filter. Word
// statistics may come from those.
func (e *Engine) findable(ctx context.Context, searched mongodb.Matching, maxRows int) (index.Selection, error) {
	view, err := searched.View.Access().WithoutCanonicalFilters().View(searched.View.Class(), security.Find)
	if err != nil {
		return nil, err
	}
	if indexKnowsEveryRule(view) {
		return index.Readable(view), nil
	}
	rows := mongodb.Matching{View: view, Unconfirmed: searched.Unconfirmed}
	ids, err := e.mongo.IDs(ctx, rows, maxRows+1)
	if err != nil {
		return nil, err
	}
	if len(ids) > maxRows {
		return nil, tooLarge(view.Class())
	}
	return index.Only(ids), nil
}

// indexKnowsEveryRule reports whether only the ACL and the tenant limit a View's rows.
func indexKnowsEveryRule(view *security.View) bool {
	besidesACL := 0
	for _, rule := range mongodb.Conjuncts(view.Rows()) {
		if _, isACL := rule.(security.ACL); rule != nil && !isACL {
			besidesACL++
		}
	}
	if _, tenants := view.TenantScope(); len(tenants) > 0 {
		return besidesACL == 1
	}
	return besidesACL == 0
}
