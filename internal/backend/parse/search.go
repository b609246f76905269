package parse

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// errNoCount is the cause when a count is answered with rows, as by a beforeFind that returns objects.
var errNoCount = errors.New("parse server: the reply holds no count")

func isNoCount(err error) bool { return errors.Is(err, errNoCount) }

// search is one query of a class, as one caller. Each of its methods makes one request.
type search struct {
	client   *Client
	as       Credential
	class    string
	triggers Triggers
	where    criteria
	// access is nil where the rows are for no caller.
	access *security.Access
	// params holds keys, include and order.
	params url.Values
	// compared are the columns that may be compared in memory.
	compared []string
	// onDecimal, if set, is given each row that holds a Decimal128, as it was sent.
	onDecimal func(sent security.Row)
	// budget, if set, is charged for the rows that are paged through.
	budget *SubQueryBudget
}

// and returns the search with one more condition.
func (s search) and(condition clause) search {
	s.where = s.where.and(condition)
	return s
}

// with returns the search with one parameter set.
func (s search) with(name, value string) search {
	params := url.Values{}
	maps.Copy(params, s.params)
	params.Set(name, value)
	s.params = params
	return s
}

// without returns the search less the named parameters.
func (s search) without(names ...string) search {
	s.params = maps.Clone(s.params)
	for _, name := range names {
		s.params.Del(name)
	}
	return s
}

func (s search) send(ctx context.Context, consume func(io.Reader) error) error {
	where, err := json.Marshal(s.where.clause(s.triggers))
	if err != nil {
		return err
	}
	params := s.with("where", string(where)).params
	err = s.client.read(ctx, s.as, ClassRoute(s.class), params, consume)
	if s.where.hasPattern && errors.Is(err, errInternal) {
		// This is how Parse passes on the database's refusal of a pattern or a language.
		return fault.Errorf(fault.InvalidQuery,
			`Parse Server failed on this filter. Check its $text or $regex, which is PCRE: é is \x{e9}, not \u00e9.`)
	}
	return err
}

// page yields the rows of one reply until yield returns false.
func (s search) page(ctx context.Context, skip, limit int, yield func(security.Row) bool) error {
	s = s.with("limit", strconv.Itoa(limit))
	if skip > 0 {
		s = s.with("skip", strconv.Itoa(skip))
	}
	return s.send(ctx, func(body io.Reader) error { return streamRows(ctx, body, s.decodingDecimals(yield)) })
}

// firstID returns the id of the first page's first row, or "" if it has none.
func (s search) firstID(ctx context.Context, limit int) (string, error) {
	var id string
	err := s.page(ctx, 0, limit, func(row security.Row) bool {
		id = row.ID()
		return false
	})
	return id, err
}

// findsMoreThan reports whether more than so many stored rows match. Unlike a count, it takes no
// other permission than a find, and stops there.
func (s search) findsMoreThan(ctx context.Context, rows int) (bool, error) {
	found := false
	err := s.without("order").page(ctx, rows, 1, func(security.Row) bool {
		found = true
		return false
	})
	return found, err
}

// count returns how many stored rows match. An afterFind has no say in that.
func (s search) count(ctx context.Context) (int64, error) {
	if s.where.isEmpty() && s.as.Master {
		// With no filter at all, the database answers with an estimate.
		s = s.and(clause{"objectId": clause{"$exists": true}})
	}
	s.params = url.Values{"count": {"1"}, "limit": {"0"}}
	var reply struct {
		Count json.RawMessage `json:"count"`
	}
	if err := s.send(ctx, into(&reply)); err != nil {
		return 0, err
	}
	// Where pointer permissions leave the caller nothing, Parse answers with an empty list.
	if string(reply.Count) == "[]" {
		return 0, nil
	}
	count, err := json.Number(reply.Count).Int64()
	if err != nil {
		return 0, fault.ParseServer.Outage(errNoCount)
	}
	return count, nil
}

// countIfAble is count for a search that can do without: the app may not let the caller count.
func (s search) countIfAble(ctx context.Context) (count int, known bool, err error) {
	counted, err := s.count(ctx)
	if isRefusal(err) || isNoCount(err) {
		return 0, false, nil
	}
	return int(counted), err == nil, err
}
