package caddymodule

import (
	"encoding/json"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type namedQuery = security.NamedQuery

var queryOptions = grammar[namedQuery]{
	"title":       text("<text>", func(q *namedQuery) *string { return &q.Title }),
	"description": text("<text>", func(q *namedQuery) *string { return &q.Description }),
	"class":       text("<class>", func(q *namedQuery) *string { return &q.Class }),
	"param":       params(func(q *namedQuery) *[]security.Param { return &q.Params }),
	"where":       jsonValue(whereExample, func(q *namedQuery) *json.RawMessage { return &q.Where }),
	"keys":        list("<field>...", func(q *namedQuery) *[]string { return &q.Keys }),
	"include":     list("<field>...", func(q *namedQuery) *[]string { return &q.Include }),
	"order":       {"<field>...", once, parseOrder},
	"limit":       number(func(q *namedQuery) *int { return &q.Limit }),
	"pipeline":    jsonValue(`[{"$count": "rows"}]`, func(q *namedQuery) *json.RawMessage { return &q.Pipeline }),
}

func parseQuery(h *Handler, l *line) error {
	h.Queries = append(h.Queries, namedQuery{Name: l.args[0]})
	return queryOptions.parseBlock(l, &h.Queries[len(h.Queries)-1])
}

func parseOrder(q *namedQuery, l *line) error {
	q.Order = strings.Join(l.args, ",")
	return nil
}
