package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

// searchOperator is the part of $search's language that the stand-in knows. It refuses the rest.
type searchOperator struct {
	Index    string
	Compound *struct {
		Must, Filter, Should, MustNot []searchOperator
		MinimumShouldMatch            int
	}
	Text *struct {
		Query string
		// Each Path is a name, or an object with a value and a multi.
		Path []json.RawMessage
	}
	Autocomplete *struct {
		Query, Path string
		Fuzzy       *struct{ MaxEdits int }
	}
	In *struct {
		Path  string
		Value []string
	}
	Exists *struct{ Path string }
}

type textHit struct {
	ID    bson.RawValue `bson:"_id"`
	Score float64       `bson:"$searchScore"`
}

// A textIndex scores rows by position. As in Atlas, its statistics cover every row. It does not stem.
type textIndex struct {
	mappings gjson.Result
	rows     []bson.Raw
	lagging  bool
}

// scores holds the rows that match.
type scores map[int]float64

func (a *Atlas) textSearch(ctx context.Context, c mongotCommand) (bson.M, error) {
	written, err := bson.MarshalExtJSON(c.Lookup("query").Document(), false, false)
	if err != nil {
		return nil, err
	}
	var query searchOperator
	decoder := json.NewDecoder(strings.NewReader(string(written)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&query); err != nil {
		return nil, err
	}
	if query.clauses() > maxClauses {
		return nil, errors.New("maxClauseCount is set to 1024")
	}
	definition, err := a.definition(c, query.Index, "search")
	if definition == nil {
		return cursorOf[textHit](c, "nextBatch", nil), err
	}
	defined, err := bson.MarshalExtJSON(definition, false, false)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	index := textIndex{mappings: gjson.GetBytes(defined, "mappings"), lagging: a.lagging}
	a.mu.Unlock()
	index.rows, err = a.indexedRows(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	found, err := index.run(query)
	var hits []textHit
	for i, row := range index.rows {
		if score, matches := found[i]; matches {
			hits = append(hits, textHit{row.Lookup("_id"), score})
		}
	}
	slices.SortStableFunc(hits, func(a, b textHit) int { return cmp.Compare(b.Score, a.Score) })
	return cursorOf(c, "nextBatch", hits), err
}

func (x textIndex) has(path, kind string) bool {
	mapped := x.mappings.Get("fields." + path)
	return slices.ContainsFunc(mapped.Array(), func(m gjson.Result) bool { return m.Get("type").Str == kind }) ||
		kind == "string" && !mapped.Exists() && x.mappings.Get("dynamic").Bool()
}

func (x textIndex) run(op searchOperator) (scores, error) {
	found := scores{}
	switch {
	case op.Compound != nil:
		return x.compound(op)
	case op.Text != nil && op.Text.Query != "":
		for _, path := range op.Text.Path {
			if err := x.addText(found, gjson.ParseBytes(path), op.Text.Query); err != nil {
				return nil, err
			}
		}
	case op.Autocomplete != nil && x.has(op.Autocomplete.Path, "autocomplete"):
		fuzzy := op.Autocomplete.Fuzzy != nil && op.Autocomplete.Fuzzy.MaxEdits == 1
		x.addWords(found, op.Autocomplete.Path, op.Autocomplete.Query, x.completes(op.Autocomplete.Path, fuzzy))
	case op.In != nil && x.has(op.In.Path, "token") && len(op.In.Value) > 0:
		x.addRows(found, op.In.Path, func(value string) bool { return slices.Contains(op.In.Value, value) })
	case op.Exists != nil:
		x.addRows(found, op.Exists.Path, func(string) bool { return x.has(op.Exists.Path, "token") })
	default:
		return nil, errors.New("an operator is missing, has an empty query, or needs its path indexed as another type")
	}
	return found, nil
}

// addText imitates the analyzer that a path names.
func (x textIndex) addText(found scores, path gjson.Result, query string) error {
	if !path.IsObject() {
		// A path that is not indexed matches nothing, and is no error.
		if x.has(path.Str, "string") {
			x.addWords(found, path.Str, query, func(word, wanted string) bool { return word == wanted })
		}
		return nil
	}
	column := path.Get("value").Str
	for _, mapping := range x.mappings.Get("fields." + column).Array() {
		switch mapping.Get("multi." + path.Get("multi").Str + ".analyzer").Str {
		case "":
			continue
		case "lucene.cjk", "lucene.thai":
			x.addWords(found, column, query, strings.Contains)
		default:
			loose := collate.New(language.Und, collate.Loose)
			x.addWords(found, column, query, func(word, wanted string) bool {
				return loose.CompareString(word, wanted) == 0
			})
		}
		return nil
	}
	return errors.New("a path names a multi that the index lacks")
}

func (x textIndex) compound(op searchOperator) (scores, error) {
	c := op.Compound
	if x.lagging {
		c.Filter = nil
	}
	if len(c.Must)+len(c.Filter)+len(c.Should)+len(c.MustNot) == 0 || c.MinimumShouldMatch > len(c.Should) {
		return nil, errors.New("compound has too few clauses")
	}
	var failure error
	// count returns how many of the clauses each row matches, and the sum of their scores.
	count := func(clauses []searchOperator) (map[int]int, scores) {
		matched, sum := map[int]int{}, scores{}
		for _, clause := range clauses {
			found, err := x.run(clause)
			failure = errors.Join(failure, err)
			for i, score := range found {
				matched[i], sum[i] = matched[i]+1, sum[i]+score
			}
		}
		return matched, sum
	}
	must, sum := count(c.Must)
	filter, _ := count(c.Filter)
	should, _ := count(c.Should)
	mustNot, _ := count(c.MustNot)
	found := scores{}
	for i := range x.rows {
		if must[i] == len(c.Must) && filter[i] == len(c.Filter) && should[i] >= c.MinimumShouldMatch &&
			mustNot[i] == 0 {
			found[i] = sum[i]
		}
	}
	return found, failure
}

func (x textIndex) addRows(found scores, path string, matches func(string) bool) {
	for i, row := range x.rows {
		if slices.ContainsFunc(stringsAt(row, path), matches) {
			found[i] = 1
		}
	}
}

func (x textIndex) addWords(found scores, path, query string, matches func(word, wanted string) bool) {
	for _, wanted := range plainWords(query) {
		lengths := map[int]int{}
		for i, row := range x.rows {
			all := plainWords(strings.Join(stringsAt(row, path), " "))
			if slices.ContainsFunc(all, func(word string) bool { return matches(word, wanted) }) {
				lengths[i] = len(all)
			}
		}
		for i, length := range lengths {
			found[i] += math.Log1p(float64(len(x.rows))/float64(len(lengths))) * (1 + 1/float64(length))
		}
	}
}

func stringsAt(row bson.Raw, path string) (texts []string) {
	values := []bson.RawValue{row.Lookup(path)}
	if array, ok := values[0].ArrayOK(); ok {
		values, _ = array.Values()
	}
	for _, value := range values {
		if text, ok := value.StringValueOK(); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func plainWords(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

// StartsWithinOneEdit tries every drop, swap, change and addition of one character in typed.
func StartsWithinOneEdit(word, typed string) bool {
	t := strings.Split(typed, "")
	for i := range t {
		edits := [][]string{slices.Concat(t[:i], t[i+1:])}
		if i > 0 {
			edits = append(edits, slices.Concat(t[:i-1], []string{t[i], t[i-1]}, t[i+1:]))
		}
		for c := range strings.SplitSeq(word, "") {
			edits = append(edits, slices.Concat(t[:i], []string{c}, t[i+1:]), slices.Concat(t[:i], []string{c}, t[i:]))
		}
		startsWord := func(edit []string) bool { return strings.HasPrefix(word, strings.Join(edit, "")) }
		if slices.ContainsFunc(edits, startsWord) {
			return true
		}
	}
	return false
}
