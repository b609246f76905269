package parse

import (
	"context"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Parse Server's JSON has null for Infinity, -Infinity and NaN. Its filters tell them apart, so rows
// with a null where a number can be are held back, and one query asks if any of those nulls is false.
// Rows with no such null cost nothing.

const (
	// maxNullPlaces bounds the different paths that are asked about at once.
	maxNullPlaces = 200
	// maxNullDepth is past the paths that apps use, and within what MongoDB takes.
	maxNullDepth = 32
)

// nullCheck restores the numbers that Parse Server sent as null.
type nullCheck struct {
	reader Reader
	view   *security.View
	yield  func(context.Context, security.Row) (bool, error)

	held      []security.Row
	heldBytes int
	// nulls holds the nulls of the held rows, by class and then by place.
	nulls  map[string]map[place][]nullAt
	places int
}

// place is where in a row a null is.
type place struct {
	// path names each position in a list, as in "lines.2.qty".
	path string
	// spread leaves out the positions of objects, as in "lines.qty". Under a position, MongoDB takes
	// any object of the list for a null, since it lacks a key of that name.
	spread string
}

func (p place) below(key string, isObjectInList bool) place {
	p.path += "." + key
	if !isObjectInList {
		p.spread += "." + key
	}
	return p
}

func (p place) isInside() bool { return strings.Contains(p.path, ".") }

// nullAt is one null in a held row, or in a row that is included in it.
type nullAt struct {
	// id is that of the row which stores it.
	id string
	// held and offset say where its text is.
	held, offset int
}

// storedIn is the row whose columns are being walked.
type storedIn struct{ class, id string }

// add yields a row, or holds it back until flush. It reports whether more rows are wanted.
func (c *nullCheck) add(ctx context.Context, row security.Row) (bool, error) {
	if strings.Contains(string(row), "null") {
		c.noteRow(ctx, c.view, compactjson.Span{Text: string(row)}, 0)
	}
	if c.places == 0 {
		return c.yield(ctx, row)
	}
	c.held = append(c.held, row)
	c.heldBytes += len(row)
	if c.heldBytes < maxHeldBytes && c.places < maxNullPlaces/2 {
		return true, nil
	}
	return c.flush(ctx)
}

func (c *nullCheck) noteRow(ctx context.Context, view *security.View, row compactjson.Span, depth int) {
	// A null may be how an afterFind withholds a value.
	if c.reader.client.Triggers(ctx, view.Class()).After {
		return
	}
	in := storedIn{view.Class(), security.Row(row.Text).ID()}
	for key, value := range row.Members() {
		if !strings.Contains(value.Text, "null") {
			continue
		}
		column := compactjson.Unquote(key)
		field, err := view.Comparable(column)
		if err == nil && (value.IsObject() || value.IsArray() || field.Type == security.TypeNumber) {
			c.note(ctx, in, place{column, column}, value, depth)
		}
	}
}

func (c *nullCheck) note(ctx context.Context, in storedIn, at place, value compactjson.Span, depth int) {
	switch {
	case depth == maxNullDepth || !strings.Contains(value.Text, "null"):
	case value.Text == "null":
		c.noteNull(in, at, value.Start)
	case value.IsObject():
		c.noteObject(ctx, in, at, value, depth)
	case value.IsArray():
		position := 0
		for _, item := range value.Members() {
			c.note(ctx, in, at.below(strconv.Itoa(position), item.IsObject()), item, depth+1)
			position++
		}
	}
}

func (c *nullCheck) noteObject(ctx context.Context, in storedIn, at place, object compactjson.Span, depth int) {
	if parsed := gjson.Parse(object.Text); extjson.MemberText(parsed, "__type") == "Object" {
		if view, err := c.view.Access().View(extjson.MemberText(parsed, "className"), security.Get); err == nil {
			c.noteRow(ctx, view, object, depth+1)
		}
		return
	}
	for key, member := range object.Members() {
		if !strings.Contains(member.Text, "null") {
			continue
		}
		// Parse Server takes no other key in a filter.
		if name := compactjson.Unquote(key); names.IsPlainKey(name) {
			c.note(ctx, in, at.below(name, false), member, depth+1)
		}
	}
}

func (c *nullCheck) noteNull(in storedIn, at place, offset int) {
	if c.nulls[in.class][at] == nil {
		if c.places == maxNullPlaces {
			return
		}
		c.places++
	}
	if c.nulls == nil {
		c.nulls = map[string]map[place][]nullAt{}
	}
	if c.nulls[in.class] == nil {
		c.nulls[in.class] = map[place][]nullAt{}
	}
	c.nulls[in.class][at] = append(c.nulls[in.class][at], nullAt{in.id, len(c.held), offset})
}

// flush asks about the nulls, and yields the rows that were held back.
func (c *nullCheck) flush(ctx context.Context) (bool, error) {
	// restored holds, for a held row, the number at each offset.
	restored := map[int]map[int]float64{}
	for class, byPlace := range c.nulls {
		found, err := c.reader.nonFinite(ctx, class, byPlace)
		// A caller who may get a row but find none has no way to ask.
		if err != nil && !isRefusal(err) {
			return false, err
		}
		for at, number := range found {
			if restored[at.held] == nil {
				restored[at.held] = map[int]float64{}
			}
			restored[at.held][at.offset] = number
		}
	}
	held := c.held
	*c = nullCheck{reader: c.reader, view: c.view, yield: c.yield}
	for i, row := range held {
		wanted, err := c.yield(ctx, withNumbers(row, restored[i]))
		if err != nil || !wanted {
			return false, err
		}
	}
	return true, nil
}

// withNumbers replaces the null at each offset.
func withNumbers(row security.Row, byOffset map[int]float64) security.Row {
	for _, offset := range slices.Backward(slices.Sorted(maps.Keys(byOffset))) {
		number := numbers.AppendToRow(nil, byOffset[offset])
		row = row[:offset] + security.Row(number) + row[offset+len("null"):]
	}
	return row
}

var (
	aboveEveryNumber = clause{"$gt": math.MaxFloat64}
	belowEveryNumber = clause{"$lt": -math.MaxFloat64}
	anythingButNull  = clause{"$ne": nil}
)

// nonFinite returns the numbers behind those nulls of a class that are false.
func (r Reader) nonFinite(
	ctx context.Context, class string, byPlace map[place][]nullAt,
) (map[nullAt]float64, error) {
	s := search{client: r.client, as: r.as, class: class, triggers: r.client.Triggers(ctx, class)}
	s.params = url.Values{"order": {"objectId"}, "keys": {"objectId"}}
	places, err := s.placesForNumbers(ctx, slices.Collect(maps.Keys(byPlace)))
	if err != nil {
		return nil, err
	}
	found := map[nullAt]float64{}
	return found, s.findNonFinite(ctx, places, byPlace, found)
}

// placesForNumbers leaves out the places inside JSON on PostgreSQL, where every number is finite.
func (s search) placesForNumbers(ctx context.Context, places []place) ([]place, error) {
	if s.client.database.Load() == unknownDatabase && slices.ContainsFunc(places, place.isInside) {
		if _, err := s.onPostgres(ctx, security.Find); err != nil {
			return nil, err
		}
	}
	if s.client.database.Load() != mongoDatabase {
		return slices.DeleteFunc(places, place.isInside), nil
	}
	return places, nil
}

// findNonFinite asks about all the places at once, and then about each half of them if any is not null.
func (s search) findNonFinite(
	ctx context.Context, places []place, byPlace map[place][]nullAt, found map[nullAt]float64,
) error {
	var tests []clause
	for _, at := range places {
		isFalse := []clause{{at.spread: anythingButNull}, {at.path: aboveEveryNumber}, {at.path: belowEveryNumber}}
		tests = append(tests, clause{"$and": []clause{idIn(idsOf(byPlace[at])), {"$or": isFalse}}})
	}
	if tests == nil {
		return nil
	}
	suspects := s.and(clause{"$or": tests})
	id, err := suspects.firstID(ctx, 1)
	if err != nil || id == "" {
		return err
	}
	if len(places) == 1 {
		return suspects.nameNonFinite(ctx, places[0].path, byPlace[places[0]], found)
	}
	half := len(places) / 2
	if err := s.findNonFinite(ctx, places[:half], byPlace, found); err != nil {
		return err
	}
	return s.findNonFinite(ctx, places[half:], byPlace, found)
}

func idsOf(nulls []nullAt) []string {
	ids := make([]string, len(nulls))
	for i, at := range nulls {
		ids[i] = at.id
	}
	return ids
}

// nameNonFinite finds which number is at a path, in the search's rows, which store no null there.
func (s search) nameNonFinite(ctx context.Context, path string, nulls []nullAt, found map[nullAt]float64) error {
	column, _, _ := strings.Cut(path, ".")
	s = s.with("keys", column)
	notNull, err := s.idsShowingNull(ctx, path, len(nulls))
	if err != nil {
		return err
	}
	above, err := s.and(clause{path: aboveEveryNumber}).idsShowingNull(ctx, path, len(nulls))
	if err != nil {
		return err
	}
	below, err := s.and(clause{path: belowEveryNumber}).idsShowingNull(ctx, path, len(nulls))
	if err != nil {
		return err
	}
	for _, at := range nulls {
		switch {
		case above[at.id] && below[at.id]:
			// A beforeFind has replaced the filter, so its answers say nothing.
		case above[at.id]:
			found[at] = math.Inf(1)
		case below[at.id]:
			found[at] = math.Inf(-1)
		case notNull[at.id]:
			found[at] = math.NaN()
		}
	}
	return nil
}

// idsShowingNull returns those of the first rows that still come with a null at the path. The others
// have changed since they were read.
func (s search) idsShowingNull(ctx context.Context, path string, limit int) (map[string]bool, error) {
	ids := map[string]bool{}
	err := s.each(ctx, 0, limit, upTo(limit, func(row security.Row) (bool, error) {
		ids[strings.Clone(row.ID())] = gjson.Get(string(row), path).Raw == "null"
		return true, nil
	}))
	return ids, err
}

// eachRestored is [search.each] from the first row, for rows that are about to be judged in memory.
func (r Reader) eachRestored(ctx context.Context, s search, view *security.View, want int, yield rowFunc) error {
	give := func(_ context.Context, row security.Row) (bool, error) { return yield(row) }
	nulls := &nullCheck{reader: r, view: view, yield: give}
	err := s.each(ctx, 0, want, func(row security.Row) (bool, error) {
		wanted, err := nulls.add(ctx, row)
		// The rows that are held back may be all that are wanted.
		if err == nil && len(nulls.held) >= want {
			return nulls.flush(ctx)
		}
		return wanted, err
	})
	if err != nil {
		return err
	}
	_, err = nulls.flush(ctx)
	return err
}
