package demand

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func TestWhatAFilterAsksOfTheDatabase(t *testing.T) {
	tags := security.Path{Field: security.Field{Name: "tags", Type: security.TypeArray}}
	on := func(op security.Operator, values ...security.Value) security.Filter {
		return security.Condition{Path: tags, Op: op, Values: values}
	}
	ids := security.IDs("a", "b")
	word := on(security.Matches, security.Regex{Pattern: "foo"})
	slow := on(security.Matches, security.Regex{Pattern: "foo.*bar"})
	for name, test := range map[string]struct {
		where security.Filter
		want  load.Query
	}{
		"no filter":           {nil, load.Query{}},
		"ids":                 {ids, load.Query{ByID: true}},
		"ids and a word":      {security.All{word, ids}, load.Query{ByID: true}},
		"ids or a word":       {security.Any{word, ids}, load.Query{}},
		"ids and a sub-query": {security.All{ids, security.SubQuery{}}, load.Query{}},
		"ids and a slow one":  {security.All{ids, security.None{slow}}, load.Query{Unbroken: true}},
		"in a sub-query":      {security.SubQuery{Where: slow}, load.Query{Unbroken: true}},
		"in $elemMatch":       {on(security.ElemMatch, security.Member{Where: slow}), load.Query{Unbroken: true}},
		"a long list": {
			on(security.ContainedBy, make([]security.Value, longList+1)...), load.Query{Unbroken: true},
		},
	} {
		if got := Of(test.where, false); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
