package parse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// screen checks the rows of a class with a trigger against the query that was sent, since a
// beforeFind may have put another in its place.
type screen struct {
	search
	view *security.View
	// matches evaluates the caller's filter on a row. It is nil if that takes more than the row.
	matches security.RowTest
	// tested is set once replaced is known.
	tested, replaced bool
}

func newScreen(s search, q security.Query) *screen {
	return &screen{search: s, view: q.View, matches: security.Matcher(q.Where), tested: !s.triggers.Before}
}

// passesFilter is false if that cannot be told from the row.
func (s *screen) passesFilter(ctx context.Context, row security.Row) (bool, error) {
	if s.matches == nil {
		return false, nil
	}
	return s.matches(ctx, row)
}

// admits reports whether a row that Parse Server gave belongs in the answer.
func (s *screen) admits(ctx context.Context, row security.Row) (bool, error) {
	inView := s.view.Admits(row)
	inFilter, err := s.passesFilter(ctx, row)
	if err != nil {
		return false, err
	}
	if inView && inFilter && showsNarrowing(s.view, s.triggers) {
		return true, nil
	}
	replaced, err := s.isReplaced(ctx)
	switch {
	case err != nil:
		return false, err
	case replaced && s.matches == nil:
		return false, errFilterReplaced(s.class)
	case replaced && !showsNarrowing(s.view, s.triggers):
		return false, errClosed(s.class, errors.New("its beforeFind replaces the query, and its afterFind "+
			"may change the columns that policy filters on"))
	case replaced:
		return false, nil
	case inView:
		// The stored row passed the filter, and an afterFind then changed it.
		return true, nil
	}
	return false, s.checkAdded(ctx, row)
}

// checkAdded fails if a row that does not pass the narrowing did so as it is stored: to leave it out
// would make the answer short. The other way to get such a row is that an afterFind added it.
func (s *screen) checkAdded(ctx context.Context, row security.Row) error {
	stored, known, err := s.and(idIn([]string{row.ID()})).countIfAble(ctx)
	if err != nil || known && stored == 0 {
		return err
	}
	return errClosed(s.class, fmt.Errorf("a find trigger changes or removes one of the columns %v, "+
		"which policy filters on", s.view.NarrowingColumns()))
}

// isReplaced reports whether rows come that the where does not match. It adds a condition that no
// row meets, and sees if any come still.
func (s *screen) isReplaced(ctx context.Context) (bool, error) {
	if s.tested {
		return s.replaced, nil
	}
	impossible := s.and(nothing())
	id, err := impossible.firstID(ctx, maxPageRows)
	if err != nil {
		return false, err
	}
	s.replaced = id != ""
	if s.triggers.After {
		// An afterFind can empty a page, or fill one. It cannot change a count.
		stored, known, err := impossible.countIfAble(ctx)
		if err != nil {
			return false, err
		}
		s.replaced = s.replaced || known && stored > 0
		if !known && !s.replaced {
			// Rows may come after a first page that was dropped whole.
			err = impossible.each(ctx, 0, maxPageRows, func(security.Row) (bool, error) {
				s.replaced = true
				return false, nil
			})
			if err != nil {
				return false, err
			}
		}
	}
	s.tested = true
	return s.replaced, nil
}

// showsNarrowing reports whether a row that passes the View's narrowing as Parse Server gives it
// also passes as it is stored. An afterFind that blanks a value can make a row pass a test for what
// it is not, but hardly a test for what it is.
func showsNarrowing(view *security.View, triggers Triggers) bool {
	return !triggers.After || listsValues(view.Narrowing())
}

// listsValues reports whether a filter only asks for columns to hold given values.
func listsValues(filter security.Filter) bool {
	isOther := func(member security.Filter) bool { return !listsValues(member) }
	switch node := filter.(type) {
	case nil:
		return true
	case security.All:
		return !slices.ContainsFunc(node, isOther)
	case security.Any:
		return !slices.ContainsFunc(node, isOther)
	case security.Condition:
		isList := node.Op == security.Equal || node.Op == security.In
		return isList && !slices.ContainsFunc(node.Values, isBlank)
	}
	return false
}

func isBlank(value security.Value) bool {
	switch v := value.(type) {
	case string:
		return v == ""
	case float64:
		return v == 0
	case bool:
		// A flag has too few values for either to be unlikely.
		return true
	}
	return value == nil
}

func errFilterReplaced(class string) error {
	return fault.Errorf(fault.InvalidQuery,
		"A trigger of class %s puts its own query in place of yours, so only plain conditions on the row's fields "+
			"can be applied. Leave out sub-queries, Relations, $text, geo conditions and unusual patterns.", class)
}

// errClosed refuses a class whose policy cannot be applied through Parse Server.
func errClosed(class string, cause error) error {
	closed := fault.Denied(fault.UnenforceableScope,
		"The policy of class %s cannot be applied, so it is closed. The operator's log says why.", class)
	closed.Cause = fmt.Errorf("class %s: %w", class, cause)
	return closed
}
