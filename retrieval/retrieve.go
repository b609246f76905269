package retrieval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultK         = 5
	maxK             = 100
	defaultMaxChunks = 200
	maxMaxChunks     = 2000
	maxQueryLength   = 8000
)

var defaultWindow = Window{Size: 800, Overlap: 100}

// Query is one search. Only Class and Text are required.
type Query struct {
	Class string
	// Text has at most 8,000 characters.
	Text string
	// K is how many documents to find. Default: 5. At most 100.
	K int
	// Filters are wheres over the class's filter fields. Every one must hold.
	Filters []json.RawMessage

	// TextField is the source field that is cut into chunks. Default: the only one.
	TextField string
	// Window sizes the chunks. Default: 800 characters, overlapping by 100.
	Window *Window
	// MaxChunks caps the chunks of one document. Default: 200. At most 2,000.
	MaxChunks int

	// RoundScores keeps one decimal, after ranking. Exact scores let a caller work out the vectors.
	RoundScores bool
	// BeforeEmbed, if set, is called once nothing else can refuse the search, and before the
	// embedder is paid. Its error ends the search.
	BeforeEmbed func(*security.View) error
}

// Result is what a search found.
type Result struct {
	// Class is spelled as in the schema.
	Class string
	// Documents are best first. One whose text is blank is left out.
	Documents []Document
	// Incomplete, unless empty, says why rows that match may be missing.
	Incomplete string
	// NotReranked, unless empty, says that the class's reranker failed.
	NotReranked string
}

// Document is a row that a search found.
type Document struct {
	ObjectID string
	// Score lies in 0 to 1.
	Score float64
	// Chunks are the passages of the text field, in order.
	Chunks []string
	// Truncated is set if there were more than MaxChunks.
	Truncated bool
	// Source is the row as the caller may see it, without the text field and the large fields.
	Source json.RawMessage
}

// A hit is a row that has passed the caller's View, with its score.
type hit struct {
	id    string
	score float64
}

// bestOf sorts hits and keeps n. It breaks ties by id.
func bestOf(hits []hit, n int) []hit {
	slices.SortFunc(hits, func(a, b hit) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.id, b.id)) })
	return hits[:min(n, len(hits))]
}

// A ranking is hits, best first.
type ranking struct {
	hits       []hit
	incomplete string
}

// search is a Query that policy has approved, with its defaults filled in.
type search struct {
	Query
	class *searchable
	rows  mongodb.Matching
}

// Retrieve returns the rows nearest in meaning to a text, among those that an Access can find.
// The Access holds the caller's scope and tenants, and must come from the Retriever's Policy. The
// message of a [*security.Error] is fit for the caller.
func (r *Retriever) Retrieve(ctx context.Context, access *security.Access, query Query) (*Result, error) {
	s, err := r.approve(access, query)
	if err != nil {
		return nil, err
	}
	ranked, err := r.rank(ctx, s)
	if err != nil {
		return nil, err
	}
	found, err := r.fetch(ctx, s, ranked.hits)
	if err != nil {
		return nil, err
	}
	result := &Result{Class: s.rows.View.Class(), Incomplete: ranked.incomplete}
	found, result.NotReranked = r.rerank(ctx, s, found)
	for _, row := range found[:min(s.K, len(found))] {
		result.Documents = append(result.Documents, s.document(row))
	}
	return result, nil
}

func (r *Retriever) approve(access *security.Access, q Query) (*search, error) {
	view, err := access.View(q.Class, security.Find)
	if err != nil {
		return nil, err
	}
	if err := view.CheckSearchable(); err != nil {
		return nil, err
	}
	s := &search{Query: q, class: classOf(r.classes, view), rows: mongodb.Matching{View: view}}
	if s.class == nil {
		return nil, errors.New("the Access is not of this Retriever's Policy")
	}
	s.K, s.MaxChunks, s.Window = clamp(q.K, defaultK, maxK), clamp(q.MaxChunks, defaultMaxChunks, maxMaxChunks), cmp.Or(q.Window, &defaultWindow)
	if strings.TrimSpace(q.Text) == "" || utf8.RuneCountInString(q.Text) > maxQueryLength {
		return nil, security.Errorf(security.InvalidArgument, "The query must be a text of 1 to %d characters.", maxQueryLength)
	}
	for _, written := range q.Filters {
		where, err := view.SearchWhere(written)
		if err != nil {
			return nil, err
		}
		s.rows.Where = security.And(s.rows.Where, where)
	}
	return s, cmp.Or(s.resolveTextField(), s.Window.validate())
}

// classOf allows for an operator who wrote User for _User.
func classOf[T any](classes map[string]*T, view *security.View) *T {
	return cmp.Or(classes[view.Class()], classes[strings.TrimPrefix(view.Class(), "_")])
}

func clamp(given, fallback, ceiling int) int {
	if given <= 0 {
		return fallback
	}
	return min(given, ceiling)
}

func (s *search) resolveTextField() error {
	view := s.rows.View
	sources := view.Named(s.class.embed.Fields)
	if s.TextField == "" && len(sources) == 1 {
		s.TextField = sources[0]
	}
	if named := view.Named([]string{s.TextField}); len(named) == 1 && slices.Contains(sources, named[0]) {
		s.TextField = named[0]
		return nil
	}
	err := security.Errorf(security.InvalidArgument, "text_field must be one of: %s.%s", strings.Join(sources, ", "), names.DidYouMean(s.TextField, sources))
	err.Details = &security.Details{AllowedFields: sources}
	return err
}

// A fetched row is a hit with the row as the caller may see it, and the text to cut.
type fetched struct {
	hit
	row  gjson.Result
	text string
}

// fetch reads the hits under the View, which checks the tenant on each once more. It keeps their
// order, and leaves out those that have no text or are no longer within reach.
func (r *Retriever) fetch(ctx context.Context, s *search, hits []hit) ([]fetched, error) {
	selection, err := s.rows.View.Select(nil, nil)
	if err != nil || len(hits) == 0 {
		return nil, err
	}
	ids, rows := idsIn(hits), make([]fetched, len(hits))
	err = r.mongo.Documents(ctx, s.rows.Among(ids), func(id string, stored security.Row) {
		shaped, admitted := selection.Shape(stored)
		if i := slices.Index(ids, id); admitted && i >= 0 {
			row := gjson.ParseBytes(shaped)
			rows[i] = fetched{hits[i], row, row.Get(s.TextField).Str}
		}
	})
	return slices.DeleteFunc(rows, func(f fetched) bool { return strings.TrimSpace(f.text) == "" }), err
}

func (s *search) document(f fetched) Document {
	d := Document{ObjectID: f.id, Score: max(0, min(f.score, 1))}
	if s.RoundScores {
		d.Score = math.Round(d.Score*10) / 10
	}
	for chunk := range s.class.chunker.Chunks(f.text, *s.Window) {
		if d.Truncated = len(d.Chunks) == s.MaxChunks; d.Truncated {
			break
		}
		d.Chunks = append(d.Chunks, chunk)
	}
	large := s.rows.View.Named(s.rows.View.Policy().LargeFields)
	var members []string
	for key, value := range f.row.ForEach {
		if key.Str != s.TextField && !slices.Contains(large, key.Str) {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	d.Source = json.RawMessage("{" + strings.Join(members, ",") + "}")
	return d
}
