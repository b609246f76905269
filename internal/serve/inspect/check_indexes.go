package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// manyRows is the size from which a scan costs more than the rest of a call.
const manyRows = 1000

// A need is a stored column that our queries look rows up by.
type need struct {
	class, column, purpose string
	// fromRows is the size below which the index is not worth advising.
	fromRows int64
}

func (c *checker) checkIndexes(ctx context.Context) {
	before, needs := c.findings(), append(c.neededIndexes(), c.pollingIndexes(ctx)...)
	for _, n := range needs {
		indexes, rows, err := c.survey(ctx, n.class)
		if c.failed(err, "The indexes of "+n.class+" cannot be listed") {
			return
		}
		serves := func(index security.Index) bool {
			return len(index.Keys) > 0 && index.Keys[0].Field == mongolayout.APIName(n.column) && index.Keys[0].Kind != "text"
		}
		if rows >= n.fromRows && !slices.ContainsFunc(indexes, serves) {
			c.warn(fmt.Sprintf("On MongoDB, run db.getCollection(%q).createIndex({%q: 1})", c.CollectionPrefix+n.class, n.column),
				"%s has no index that starts with %s, so %s reads all of it.", n.class, mongolayout.APIName(n.column), n.purpose)
		}
	}
	if c.findings() == before && len(needs) > 0 {
		c.ok("No index that our queries need is missing.")
	}
}

// survey falls back on Parse Server, which lists the indexes that it knows of, and no sizes.
func (c *checker) survey(ctx context.Context, class string) ([]security.Index, int64, error) {
	if !c.sameApp {
		return c.schema.Class(class).Indexes, 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.mongo.Survey(ctx, class)
}

func (c *checker) neededIndexes() (needs []need) {
	scoped := slices.ContainsFunc(c.Agents, func(a Agent) bool { return a.Scope != Master })
	for _, view := range c.exposed() {
		all, _ := c.whole.View(view.Class(), security.Find)
		if tenant, err := all.Column(view.Policy().TenantScope); err == nil && tenant.Name != "objectId" {
			needs = append(needs, need{view.Class(), mongolayout.Column(security.Path{Field: tenant}), "each call for one tenant", 0})
		} else if scoped && c.sameApp && openToClients(all) {
			needs = append(needs, need{view.Class(), "_rperm", "a call by a user who may read few of its rows", manyRows})
		}
	}
	if !c.sameApp {
		return needs
	}
	if slices.ContainsFunc(c.Agents, func(a Agent) bool { return a.Scope != Master && a.Scope != Public }) {
		needs = append(needs,
			need{"_Join:users:_Role", "relatedId", "each look-up of a user's roles", manyRows},
			need{"_Join:roles:_Role", "relatedId", "each look-up of inherited roles", manyRows})
	}
	if slices.ContainsFunc(c.Agents, func(a Agent) bool { return a.Scope == SignedIn || a.Scope == Session }) {
		needs = append(needs, need{"_Session", "_session_token", "each check of a session token", manyRows})
	}
	return needs
}

// pollingIndexes are those of the classes that are followed for changes, on a server with no change streams.
func (c *checker) pollingIndexes(ctx context.Context) (needs []need) {
	const purpose = "polling for changes, every second,"
	for _, view := range c.exposed() {
		policy := view.Policy()
		embed, searched := policy.SearchedEmbed()
		followed := searched || policy.TextSearch != nil || slices.ContainsFunc(policy.Embeds, func(e security.Embed) bool { return e.KeepFresh })
		if !followed || !c.sameApp || !c.polls(ctx, view.Class()) {
			continue
		}
		needs = append(needs, need{view.Class(), "_updated_at", purpose, 0})
		if searched {
			needs = append(needs, need{view.Class(), embed.Columns(view.Schema()).Meta + ".embedded_at", purpose, 0})
		}
	}
	return needs
}

func (c *checker) polls(ctx context.Context, class string) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.mongo.Watch(ctx, class, nil, func([]string, bson.Raw) error { return context.Canceled })
	return errors.Is(err, mongodb.ErrNoChangeStreams)
}
