package parse

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Parse Server would round the numbers that a $select finds, or lose them. So they are read here, and
// compared as a caller's own numbers are.

// maxSelectedDecimals bounds the selected numbers that no double holds. Each is sent as a range.
const maxSelectedDecimals = 1000

func mayHoldNumbers(path security.Path) bool {
	return path.Nested() || path.Field.Type == security.TypeNumber || path.Field.Type == ""
}

// selected holds the different values that a $select has found.
type selected struct {
	// plain values can be sent as they came, and odd ones are numbers that cannot.
	plain []any
	odd   []security.Value
	// inexact counts those of odd that no double holds.
	inexact int
	// mayBeRounded says that a number may have been a 64-bit integer, which Parse Server rounds.
	mayBeRounded bool
	// large are those of plain of which that is so.
	large []any

	seen map[string]bool
	size int
}

func (s *selected) add(ctx context.Context, value gjson.Result) error {
	text := "null"
	if value.Exists() {
		text = strings.Clone(value.Raw)
	}
	if s.seen[text] {
		return nil
	}
	s.seen[text] = true
	s.size += len(text)
	if s.size > maxListBytes {
		return errLongList
	}
	number, isNumber := numbers.InRow(value)
	_, holds := numbers.Double(text)
	s.mayBeRounded = s.mayBeRounded || numbers.MayBeRoundedInteger(number)
	switch {
	case value.Type == gjson.Number && !holds:
		s.odd = append(s.odd, security.Decimal(text))
		s.inexact++
	case numbers.MayBeRoundedInteger(number):
		s.large = append(s.large, json.RawMessage(text))
		s.plain = append(s.plain, json.RawMessage(text))
	case isNumber && isOddNumber(number):
		s.odd = append(s.odd, number)
	default:
		s.plain = append(s.plain, json.RawMessage(text))
	}
	return load.KeepFilter(ctx, load.IDBytes+listCopies*len(text))
}

// addRow takes a row's value at a key. As in Parse Server, a list gives its members.
func (s *selected) addRow(ctx context.Context, row security.Row, key string) error {
	value := gjson.Get(string(row), key)
	if !value.IsArray() {
		return s.add(ctx, value)
	}
	for _, member := range value.ForEach {
		if err := s.add(ctx, member); err != nil {
			return err
		}
	}
	return nil
}

// selectNumbers renders a $select whose values may be numbers.
func (r renderer) selectNumbers(ctx context.Context, node security.SubQuery, sub inner) (clause, error) {
	database, err := r.reader.findDatabase(ctx, security.Query{View: node.View, Where: node.Where})
	if err != nil {
		return nil, err
	}
	onlyDoubles := database == postgresDatabase
	maxRows := r.reader.maxScanRows
	if !sub.triggers.Any() {
		maxRows = max(maxRows, maxPageRows)
	}
	if !sub.triggers.Any() && onlyDoubles {
		// Parse Server compares doubles rightly, so it can be left a long list.
		maxRows = maxPageRows
	}
	found := &selected{seen: map[string]bool{}}
	err = r.readSelected(ctx, node.View, sub, maxRows, found)
	switch {
	case errors.Is(err, errLongList) && sub.triggers.Any():
		return nil, r.reader.budget.errSpent(sub.class)
	case errors.Is(err, errLongList) && onlyDoubles:
		return r.compareAsSent(ctx, node.Path, sub)
	case errors.Is(err, errLongList):
		return r.selectUnread(ctx, node, sub)
	case err != nil:
		return nil, err
	case found.inexact > maxSelectedDecimals:
		return nil, fault.Errorf(fault.InvalidQuery, "Through Parse Server, a $select takes at most %d numbers "+
			"that no double holds. Narrow its where, and combine the answers.", maxSelectedDecimals)
	}
	if found.mayBeRounded && !onlyDoubles {
		if err := sub.refuseRounded(ctx, *node.Key, found.large); err != nil {
			return nil, err
		}
	}
	return r.compareSelected(ctx, node, found, onlyDoubles)
}

// refuseRounded fails unless each large number at the key is stored as it came. MongoDB compares a
// 64-bit integer with a double exactly, so one that was rounded equals none of those that came.
func (sub inner) refuseRounded(ctx context.Context, key security.Path, large []any) error {
	refusal := fault.Errorf(fault.InvalidQuery, "Parse Server rounds integers beyond 2^53, so a $select cannot "+
		`compare those in %s of class %s. Leave them out with {"$gt": -9e15, "$lt": 9e15}.`, sub.key, sub.class)
	// One member of a list could hide another from the test, and a trigger could hide a row.
	if large == nil || key.Field.Type != security.TypeNumber || sub.triggers.Any() {
		return refusal
	}
	const least, most = float64(numbers.MaxSafe), float64(1 << 63)
	isLarge := clause{"$or": []clause{
		{sub.key: clause{"$gte": least, "$lte": most}},
		{sub.key: clause{"$gte": -most, "$lte": -least}},
	}}
	rounded, err := sub.and(isLarge).and(clause{sub.key: clause{"$nin": large}}).firstID(ctx, 1)
	if err != nil || rounded == "" {
		return err
	}
	return refusal
}

func (r renderer) readSelected(
	ctx context.Context, view *security.View, sub inner, maxRows int, found *selected,
) error {
	keep := func(ctx context.Context, row security.Row) (bool, error) {
		return true, found.addRow(ctx, row, sub.key)
	}
	nulls := &nullCheck{reader: r.reader, view: view, yield: keep}
	read := 0
	err := sub.read(everyRow, func(row security.Row) (bool, error) {
		read++
		if read > maxRows {
			return false, errLongList
		}
		if read == maxPageRows+1 && !sub.triggers.Any() {
			// One request spares all the pages of a list that would prove too long.
			tooLong, err := sub.findsMoreThan(ctx, min(maxRows, read+r.reader.budget.left()))
			if err != nil {
				return false, err
			}
			if tooLong {
				return false, errLongList
			}
		}
		return nulls.add(ctx, row)
	})
	if err != nil {
		return err
	}
	_, err = nulls.flush(ctx)
	return err
}

func (r renderer) compareSelected(
	ctx context.Context, node security.SubQuery, found *selected, onlyDoubles bool,
) (clause, error) {
	// An empty list must not be sent as null.
	plain := append([]any{}, found.plain...)
	if found.odd == nil && node.Negated {
		return r.onPath(ctx, node.Path, clause{"$nin": plain})
	}
	if found.odd == nil {
		return r.onPath(ctx, node.Path, clause{"$in": plain})
	}
	w := numberWriter{reader: r.reader, query: security.Query{View: r.view, Where: r.whole}, onlyDoubles: onlyDoubles}
	equalsOdd, err := w.condition(ctx, compare(node.Path, security.In, found.odd...))
	if err == nil && onlyDoubles {
		equalsOdd, err = adapter{}.adapt(equalsOdd)
	}
	if err != nil {
		return nil, err
	}
	rendered, err := r.render(ctx, equalsOdd)
	if err != nil {
		return nil, err
	}
	branches := []clause{rendered}
	if len(plain) > 0 {
		branches = append(branches, clause{node.Path.String(): clause{"$in": plain}})
	}
	if node.Negated {
		return clause{"$nor": branches}, nil
	}
	return clause{"$or": branches}, nil
}
