package retrieval

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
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

// keywordClass is what a Retriever holds for a class with text_search.
type keywordClass struct {
	security.TextSearch
	language words.Language
	embedded *index.Lease
}

func (r *Retriever) addKeywordClasses(config Config, database mongodb.Config) error {
	r.keywords = map[string]*keywordClass{}
	r.textIndexes = cache.New[[]*textIndex](len(config.Policy.Classes)+1, atlasIndexTTL, lookupTimeout)
	for _, name := range slices.Sorted(maps.Keys(config.Policy.Classes)) {
		if search := config.Policy.Classes[name].TextSearch; search != nil {
			class, err := newKeywordClass(config, database, name, *search)
			if err != nil {
				return fmt.Errorf("class %s: %w", name, err)
			}
			r.keywords[name] = class
		}
	}
	return nil
}

func newKeywordClass(config Config, database mongodb.Config, name string, search security.TextSearch) (c *keywordClass, err error) {
	c = &keywordClass{TextSearch: search, language: cmp.Or(words.Language(search.Language), words.English)}
	c.MaxRows = cmp.Or(c.MaxRows, defaultMaxRows)
	switch {
	case !slices.Contains(words.Languages(), string(c.language)):
		return nil, fmt.Errorf("text_search has no language %s: use one of %s", names.Quote(search.Language), strings.Join(words.Languages(), ", "))
	case c.MaxRows > index.MaxKeywordRows:
		return nil, fmt.Errorf("the max_rows of text_search can be at most %d", index.MaxKeywordRows)
	}
	settings := [...]any{"keywords", name, config.Policy.Classes[name].TenantScope, strings.Join(c.Fields, " "), c.language, c.MaxRows}
	c.embedded, err = config.Indexes.pool.Hold(index.Key{Database: database, Settings: settings}, config.Logger)
	return c, err
}

// keywordSearch is a KeywordQuery whose fields policy has approved and resolved.
type keywordSearch struct {
	*Retriever
	KeywordQuery
	class *keywordClass
	rows  mongodb.Matching
	// indexed are all the class's searched columns, whether or not the caller sees them.
	indexed []string

	onAtlas bool
	// selection is kept between the tries of a search on the embedded index.
	selection index.Selection
	// sources, unless nil, collects the rows that have been read, as the caller may see them.
	sources map[string]json.RawMessage
}

// newKeywordSearch refuses a nil class, which is one without text_search.
func (r *Retriever) newKeywordSearch(class *keywordClass, rows mongodb.Matching, q KeywordQuery) (*keywordSearch, error) {
	view := rows.View
	s := &keywordSearch{Retriever: r, KeywordQuery: q, rows: rows, class: class}
	var settings *security.TextSearch
	if s.class != nil {
		settings = &s.class.TextSearch
	}
	indexed, usable, err := view.KeywordFields(settings)
	if err != nil {
		return nil, err
	}
	if s.indexed, s.Fields = indexed, usable; len(q.Fields) > 0 {
		s.Fields = nil
	}
	for _, name := range q.Fields {
		field, err := view.KeywordField(name, usable)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(s.Fields, field) {
			s.Fields = append(s.Fields, field)
		}
	}
	if q.Highlight != "" {
		s.Highlight, err = view.KeywordField(q.Highlight, usable)
	}
	return s, err
}

// rank goes deeper until k suggested rows have passed the View and the filters, or none are left.
func (s *keywordSearch) rank(ctx context.Context, k int) (ranking, error) {
	var passed []hit
	seen := map[string]bool{}
	for _, depth := range []int{k + k/2, max(2*k, screenBatch/2), maxMatches} {
		hits, err := s.candidates(ctx, depth)
		if err != nil {
			return ranking{}, err
		}
		isAll := len(hits) < depth
		for batch := range slices.Chunk(slices.DeleteFunc(hits, func(h hit) bool { return seen[h.id] }), screenBatch) {
			for _, h := range batch {
				seen[h.id] = true
			}
			if batch, err = s.screen(ctx, batch); err != nil {
				return ranking{}, err
			}
			if passed = append(passed, batch...); len(passed) >= k {
				return ranking{hits: passed[:k]}, nil
			}
		}
		if isAll {
			return ranking{hits: passed}, nil
		}
	}
	return ranking{passed, gaveUp}, nil
}

// screen keeps the hits that are among the search's rows now.
func (s *keywordSearch) screen(ctx context.Context, hits []hit) ([]hit, error) {
	if s.onAtlas && s.Match == nil {
		return hits, nil
	}
	passes := map[string]bool{}
	among := s.rows.Among(idsIn(hits))
	var err error
	switch {
	case s.Match == nil && s.sources != nil && len(hits) <= 2*maxK:
		// Reading a few rows whole saves asking twice.
		err = s.read(ctx, idsIn(hits))
		return slices.DeleteFunc(hits, func(h hit) bool { return s.sources[h.id] == nil }), err
	case s.Match == nil:
		err = s.mongo.Stored(ctx, among, 0, nil, func(id string, _ bson.Raw) { passes[id] = true })
	default:
		var plan *pipeline.Plan
		if plan, err = s.compile(ctx, among.Where); err == nil {
			err = s.mongo.Aggregate(ctx, s.rows.View.Class(), plan.Stages, func(row json.RawMessage) bool {
				passes[gjson.GetBytes(row, "objectId").Str] = true
				return true
			})
		}
	}
	return slices.DeleteFunc(hits, func(h hit) bool { return !passes[h.id] }), err
}

// compile returns a pipeline over the View that yields the ids of the rows that pass Match.
func (s *keywordSearch) compile(ctx context.Context, where security.Filter) (*pipeline.Plan, error) {
	if !json.Valid(s.Match) {
		return nil, security.Errorf(security.InvalidQuery, "The filter is not valid JSON.")
	}
	stages := `[{"$match":` + string(s.Match) + `},{"$project":{"objectId":1}}]`
	return pipeline.Compile(ctx, s.mongo, pipeline.Request{View: s.rows.View, Where: where, Stages: json.RawMessage(stages), Joinable: (*security.View).CheckDirect})
}

// candidates returns up to n suggested rows, best first. Those of Atlas have passed the View.
func (s *keywordSearch) candidates(ctx context.Context, n int) (hits []hit, err error) {
	if len(words.Distinct(s.Text)) == 0 {
		return nil, nil
	}
	found, err := s.atlasTextIndex(ctx)
	if found != nil {
		if hits, err = s.atlasCandidates(ctx, found, n); err != nil || len(hits) > 0 {
			return hits, err
		}
		// Atlas finds nothing in an index that has been dropped since it was last looked at.
		s.textIndexes.Forget(s.rows.View.Class())
		was := found.name
		if found, err = s.atlasTextIndex(ctx); found != nil && found.name != was {
			return s.atlasCandidates(ctx, found, n)
		}
	}
	if err != nil || found != nil {
		return nil, err
	}
	return s.embeddedCandidates(ctx, n)
}

func (s *keywordSearch) stored(fields []string) []string {
	columns := make([]string, len(fields))
	for i, name := range fields {
		field, _ := s.rows.View.Schema().Field(name)
		columns[i] = mongolayout.Column(security.Path{Field: field})
	}
	return columns
}

func (s *keywordSearch) embeddedCandidates(ctx context.Context, n int) ([]hit, error) {
	s.onAtlas = false
	keywords, err := s.class.embedded.Keywords(index.SourceOf(s.rows.View, s.class.MaxRows), s.stored(s.indexed), s.class.language)
	if err == nil {
		err = keywords.Ready(ctx)
	}
	if err == nil && s.selection == nil {
		s.selection, err = s.reach(ctx)
	}
	if err != nil {
		return nil, err
	}
	var matches []index.Match
	if s.Prefix {
		matches = keywords.Complete(words.Prefixes(s.Text, s.Fuzzy), s.stored(s.Fields)[0], s.selection, n)
	} else {
		matches = keywords.Search(s.Text, s.stored(s.Fields), s.selection, n)
	}
	hits := make([]hit, len(matches))
	for i, match := range matches {
		hits[i] = hit{match.ID, match.Score}
	}
	return hits, nil
}

// reach selects the rows from which word statistics may come: those that the caller can find, with
// or without the canonical filter. The index knows ACLs and tenants; other rules take MongoDB.
func (s *keywordSearch) reach(ctx context.Context) (index.Selection, error) {
	view, err := s.rows.View.Access().WithoutCanonicalFilters().View(s.rows.View.Class(), security.Find)
	if err != nil {
		return nil, err
	}
	_, tenants := view.TenantScope()
	others := -min(len(tenants), 1)
	for _, rule := range mongodb.Conjuncts(view.Rows()) {
		if _, isACL := rule.(security.ACL); rule != nil && !isACL {
			others++
		}
	}
	if others == 0 {
		return index.Readable(view), nil
	}
	ids, err := idsOf(ctx, s.mongo, mongodb.Matching{View: view}, s.class.MaxRows+1)
	if len(ids) > s.class.MaxRows {
		return nil, searchUnavailable(view.Class(), "it is too large for this server's search index. The operator can raise max_rows.", "")
	}
	return index.Only(ids), err
}
