package parse

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// CountStored returns how many stored rows of a View match a filter, whatever an afterFind makes of
// them. It reports false if Parse Server cannot say: the Reader may not count, or a beforeFind
// replaces the query.
func (r Reader) CountStored(
	ctx context.Context, view *security.View, filter security.Filter,
) (count int, known bool, err error) {
	s, err := r.search(ctx, security.Query{View: view, Where: filter}, nil)
	if err != nil {
		return 0, false, err
	}
	if s.triggers.Before {
		stray, known, err := s.and(nothing()).countIfAble(ctx)
		if err != nil || !known || stray > 0 {
			return 0, false, err
		}
	}
	return s.countIfAble(ctx)
}
