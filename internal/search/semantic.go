package search

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultK       = 5
	maxQueryLength = 8000
)

// Query is one search by meaning. The Query of package retrieval describes its fields.
type Query struct {
	Class       string
	Text        string
	K           int
	Filters     []json.RawMessage
	TextField   string
	WholeRows   bool
	RoundScores bool
	BeforeEmbed func(*security.View) error
}

// Result is what a search by meaning found.
type Result struct {
	// Class is spelled as in the schema.
	Class string
	// Rows are best first.
	Rows []Row
	// Incomplete and NotReranked are notices for the caller, or empty.
	Incomplete  string
	NotReranked string
}

// Row is one that a search by meaning found.
type Row struct {
	ID string
	// Score lies in 0 to 1.
	Score float64
	// Text is that of the text field, and is not blank.
	Text string
	// Source is the row as the caller may see it, without the text field and the large fields.
	Source json.RawMessage
}

// Semantic is a Query that policy has approved, with its defaults filled in.
type Semantic struct {
	engine *Engine
	query  Query
	class  *semanticClass
	rows   mongodb.Matching
	// textFields are those that a row's text is made of.
	textFields []string
	// given is set by Run, if Parse Server chooses the rows.
	given *given
	// shortened is a notice that only some of the query was embedded, or empty.
	shortened string
}

// Approve checks a Query against an Access, which must come from the Engine's Policy. It contacts nothing.
func (e *Engine) Approve(access *security.Access, query Query) (*Semantic, error) {
	view, err := access.View(query.Class, security.Find)
	if err != nil {
		return nil, err
	}
	if err := view.CheckSearchable(); err != nil {
		return nil, err
	}
	class := settingsOf(e.semantic, view)
	if class == nil {
		return nil, errors.New("the Access is not of this Retriever's Policy")
	}
	if err := checkQueryText(query.Text, maxQueryLength); err != nil {
		return nil, err
	}
	rows := mongodb.Matching{View: view}
	for _, written := range query.Filters {
		where, err := view.SearchWhere(written)
		if err != nil {
			return nil, err
		}
		rows.Where = security.And(rows.Where, where)
	}
	query.K = Clamp(query.K, defaultK, maxK)
	textFields := view.Named(class.embed.Fields)
	if !query.WholeRows {
		field, err := resolveTextField(view, class.embed, query.TextField)
		if err != nil {
			return nil, err
		}
		textFields = []string{field}
	}
	return &Semantic{engine: e, query: query, class: class, rows: rows, textFields: textFields}, nil
}

func resolveTextField(view *security.View, embed security.Embed, name string) (string, error) {
	sources := view.Named(embed.Fields)
	if name == "" && len(sources) == 1 {
		name = sources[0]
	}
	named := view.Named([]string{name})
	if len(named) == 1 && slices.Contains(sources, named[0]) {
		return named[0], nil
	}
	err := fault.Errorf(fault.InvalidArgument, "text_field must be one of: %s.%s",
		strings.Join(sources, ", "), names.DidYouMean(name, sources))
	err.Details = &fault.Details{AllowedFields: sources}
	return "", err
}

// PolicyName returns the name under which the policy holds the class.
func (s *Semantic) PolicyName() string { return s.class.policyName }

// Run ranks the rows, reads the best under the View, and has them reranked.
func (s *Semantic) Run(ctx context.Context) (*Result, error) {
	compared := s.ranksBy()
	if s.class.Hybrid {
		compared = append(compared, s.rows.View.Named(s.class.keywords.Fields)...)
	}
	var err error
	s.given, err = s.engine.openGiven(ctx, s.rows.View, compared)
	if err != nil {
		return nil, err
	}
	s.rows.Unconfirmed = s.given != nil
	if s.given != nil {
		if err := s.given.refuseLongText(ctx, s.rows.Where); err != nil {
			return nil, err
		}
	}
	ranked, err := s.rank(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.fetch(ctx, ranked.hits)
	if err != nil {
		return nil, err
	}
	found, notReranked := s.rerank(ctx, found)
	incomplete := cmp.Or(ranked.incomplete, s.shortened)
	result := &Result{Class: s.rows.View.Class(), Incomplete: incomplete, NotReranked: notReranked}
	for _, row := range found[:min(s.query.K, len(found))] {
		result.Rows = append(result.Rows, s.row(row))
	}
	return result, nil
}

// ranksBy returns the columns whose stored values decide whether a row is found by its vector.
func (s *Semantic) ranksBy() []string {
	return append(s.rows.View.Named(s.class.embed.Fields), columnsIn(s.rows.Where)...)
}

// showsBy returns the columns whose stored values decide whether a row that was found is returned.
func (s *Semantic) showsBy() []string { return append(columnsIn(s.rows.Where), s.textFields...) }

func (s *Semantic) textOf(row gjson.Result) string {
	texts := make([]string, len(s.textFields))
	for i, field := range s.textFields {
		texts[i] = row.Get(field).Str
	}
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// A fetched row is a hit with the row as the caller may see it, and the text of its text field.
type fetched struct {
	hit
	row  gjson.Result
	text string
}

// fetch reads the hits under the View, which checks the tenant on each once more. It keeps their
// order, and leaves out those that have no text or are no longer within reach.
func (s *Semantic) fetch(ctx context.Context, hits []hit) ([]fetched, error) {
	shaped := make(map[string]json.RawMessage, len(hits))
	var err error
	if s.given != nil {
		err = s.given.shaped(ctx, idsIn(hits), s.showsBy(), shaped)
	} else {
		err = s.engine.readShaped(ctx, s.rows, idsIn(hits), shaped)
	}
	if err != nil {
		return nil, err
	}
	rows := make([]fetched, 0, len(hits))
	for _, h := range hits {
		row := gjson.ParseBytes(shaped[h.id])
		text := s.textOf(row)
		if strings.TrimSpace(text) != "" {
			rows = append(rows, fetched{hit: h, row: row, text: text})
		}
	}
	return rows, nil
}

// readShaped adds to a map those of some rows that the View admits, as the caller may see them.
func (e *Engine) readShaped(
	ctx context.Context, rows mongodb.Matching, ids []string, into map[string]json.RawMessage,
) error {
	selection, err := rows.View.Select(nil, nil)
	if err != nil || len(ids) == 0 {
		return err
	}
	held := load.NewHold(ctx, load.Rows)
	defer held.Release()
	var refusal error
	err = e.mongo.Documents(ctx, rows.Among(ids), func(id string, stored security.Row) {
		if refusal == nil {
			// It is kept shaped, and parsed for its text.
			refusal = held.KeepRow(2 * len(stored))
		}
		if refusal != nil {
			return
		}
		if shaped, admitted := selection.Shape(stored); admitted {
			into[id] = shaped
		}
	})
	if refusal != nil {
		return refusal
	}
	return err
}

func (s *Semantic) row(found fetched) Row {
	score := max(0, min(found.score, 1))
	if s.query.RoundScores {
		score = math.Round(score*10) / 10
	}
	var leftOut []string
	if !s.query.WholeRows {
		view := s.rows.View
		leftOut = slices.Concat(s.textFields, view.Named(view.Policy().LargeFields))
	}
	return Row{ID: found.id, Score: score, Text: found.text, Source: compactjson.Without(found.row, leftOut...)}
}
