package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// TextSearch is a $search stage. Its operators take text, and have no query syntax.
type TextSearch struct {
	Index, Text string
	Paths       []string
	// Alternates are searched beside the Paths, except for a Prefix.
	Alternates []AlternatePath
	// Prefix completes words in the only path, and Fuzzy then allows one edit.
	Prefix, Fuzzy bool
	// Tokens reports whether the index holds a path's strings whole, so that it can filter by them.
	Tokens func(path string) bool
}

// AlternatePath is a path as one of the further analyzers of its mapping cuts it.
type AlternatePath struct {
	Value string `bson:"value"`
	Multi string `bson:"multi"`
}

// SearchText yields the ids and scores of the n best matches among some rows. The stage's filter
// only saves work: the View is matched after it, on the rows as they are now.
func (c *Client) SearchText(
	ctx context.Context, m Matching, search TextSearch, n int, yield func(id string, score float64),
) error {
	filter, err := c.matching(ctx, m)
	if err != nil {
		return err
	}
	compound := doc("must", bson.A{search.operator()})
	if clauses := search.filter(m.View); clauses != nil {
		compound = append(compound, bson.E{Key: "filter", Value: clauses})
	}
	command := c.aggregateCommand(m.View.Class(), bson.A{
		doc("$search", bson.D{{Key: "index", Value: search.Index}, {Key: "compound", Value: compound}}),
		doc("$match", filter),
		doc("$limit", n),
		doc("$project", doc("score", doc("$meta", "searchScore"))),
	})
	return c.eachFound(ctx, m.View.Class(), command, func(id string, row bson.Raw) {
		score, _ := row.Lookup("score").AsFloat64OK()
		yield(id, score)
	})
}

func (s TextSearch) operator() bson.D {
	if !s.Prefix {
		var paths bson.A
		for _, path := range s.Paths {
			paths = append(paths, path)
		}
		for _, path := range s.Alternates {
			paths = append(paths, path)
		}
		return doc("text", bson.M{"query": s.Text, "path": paths})
	}
	spec := bson.M{"query": s.Text, "path": s.Paths[0]}
	if s.Fuzzy {
		spec["fuzzy"] = doc("maxEdits", 1)
	}
	return doc("autocomplete", spec)
}

// filter admits at least the rows that the View's ACL and tenant rules do.
func (s TextSearch) filter(view *security.View) (clauses bson.A) {
	in := func(path string, values []string) bson.D { return doc("in", bson.M{"path": path, "value": values}) }
	for _, rule := range Conjuncts(view.Rows()) {
		if acl, ok := rule.(security.ACL); ok && s.Tokens("_rperm") {
			public := doc("compound", doc("mustNot", bson.A{doc("exists", doc("path", "_rperm"))}))
			either := bson.M{"should": bson.A{in("_rperm", acl.Subjects), public}, "minimumShouldMatch": 1}
			clauses = append(clauses, doc("compound", either))
		}
	}
	column, tenants := view.TenantScope()
	if path := mongolayout.Column(security.Path{Field: column}); len(tenants) > 0 && s.Tokens(path) {
		stored := make([]string, len(tenants))
		for i, tenant := range tenants {
			stored[i] = tenant
			if column.Type == security.TypePointer {
				stored[i] = column.TargetClass + "$" + tenant
			}
		}
		clauses = append(clauses, in(path, stored))
	}
	return clauses
}
