package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// manyRows is the size from which a scan costs more than the rest of a call.
const manyRows = 1000

// An indexNeed is a stored column that our queries look rows up by.
type indexNeed struct {
	class, column, purpose string
	// fromRows is the size below which the index is not worth advising.
	fromRows int64
}

func (n indexNeed) isMetBy(index security.Index) bool {
	if len(index.Keys) == 0 {
		return false
	}
	first := index.Keys[0]
	return first.Field == mongolayout.APIName(n.column) && first.Kind != "text"
}

func (c *checker) checkIndexes(ctx context.Context) {
	before := c.findings()
	needs := slices.Concat(c.rowIndexes(), c.identityIndexes(), c.pollingIndexes(ctx))
	for _, need := range needs {
		indexes, rows, err := c.survey(ctx, need.class)
		if err != nil {
			c.unanswered("The indexes of "+need.class+" cannot be listed", err)
			return
		}
		if rows < need.fromRows || slices.ContainsFunc(indexes, need.isMetBy) {
			continue
		}
		collection := c.endpoint.Spec.App.CollectionPrefix + need.class
		c.warn(fmt.Sprintf("On MongoDB, run db.getCollection(%q).createIndex({%q: 1})", collection, need.column),
			"%s has no index that starts with %s, so %s reads all of it.",
			need.class, mongolayout.APIName(need.column), need.purpose)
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
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	return c.backend.Mongo.Survey(ctx, class)
}

// rowIndexes are those that find a caller's rows: by tenant, or else by ACL.
func (c *checker) rowIndexes() []indexNeed {
	obeysACLs := c.anyAgent(func(rule *admit.Rule) bool { return !isMaster(rule) })
	var needs []indexNeed
	for _, view := range c.exposed() {
		class := view.Class()
		all, _ := c.whole.View(class, security.Find) // It has every class that is exposed.
		tenant, err := all.Column(view.Policy().TenantScope)
		switch {
		case err == nil && tenant.Name != "objectId":
			column := mongolayout.Column(security.Path{Field: tenant})
			needs = append(needs, indexNeed{class, column, "each call for one tenant", 0})
		case obeysACLs && c.sameApp && openToClients(all):
			needs = append(needs, indexNeed{class, "_rperm", "a call by a user who may read few of its rows", manyRows})
		}
	}
	return needs
}

// identityIndexes are those that find a caller's session and roles.
func (c *checker) identityIndexes() []indexNeed {
	if !c.sameApp {
		return nil
	}
	var needs []indexNeed
	if c.anyAgent(func(rule *admit.Rule) bool { return !isMaster(rule) && rule.Scope.Kind != admit.ScopePublic }) {
		needs = append(needs,
			indexNeed{"_Join:users:_Role", "relatedId", "each look-up of a user's roles", manyRows},
			indexNeed{"_Join:roles:_Role", "relatedId", "each look-up of inherited roles", manyRows})
	}
	if c.anyAgent(func(rule *admit.Rule) bool { return hasSession(rule.Scope) }) {
		needs = append(needs, indexNeed{"_Session", "_session_token", "each check of a session token", manyRows})
	}
	return needs
}

// pollingIndexes are those of the classes that are followed for changes, on a server with no change streams.
func (c *checker) pollingIndexes(ctx context.Context) []indexNeed {
	if !c.sameApp {
		return nil
	}
	const purpose = "polling for changes, every second,"
	var needs []indexNeed
	for _, view := range c.exposed() {
		if !isFollowed(view.Policy()) || !c.polls(ctx, view.Class()) {
			continue
		}
		needs = append(needs, indexNeed{view.Class(), "_updated_at", purpose, 0})
		if embed, searched := view.Policy().SearchedEmbed(); searched {
			embeddedAt := embed.Columns(view.Schema()).Meta + ".embedded_at"
			needs = append(needs, indexNeed{view.Class(), embeddedAt, purpose, 0})
		}
	}
	return needs
}

func isFollowed(policy security.ClassPolicy) bool {
	_, searched := policy.SearchedEmbed()
	keptFresh := slices.ContainsFunc(policy.Embeds, func(embed security.Embed) bool { return embed.KeepFresh })
	return searched || keptFresh || policy.TextSearch != nil
}

func (c *checker) polls(ctx context.Context, class string) bool {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	err := c.backend.Mongo.Watch(ctx, class, nil, func([]string, bson.Raw) error { return context.Canceled })
	return errors.Is(err, mongodb.ErrNoChangeStreams)
}
