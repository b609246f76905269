package mongodb

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// ErrNoSearch comes from a MongoDB without Atlas Search.
var ErrNoSearch = errors.New("mongodb: search is not enabled")

// codeMongotDown is CommandFailed.
const codeMongotDown = 125

// noSearchCodes are SearchNotEnabled, and what servers from before it say instead.
var noSearchCodes = []int32{31082, 6047401, 40324, 115, 59}

// SearchIndex is an index of Atlas Search or Atlas Vector Search.
type SearchIndex struct {
	Name       string   `bson:"name"`
	Type       string   `bson:"type"`
	Status     string   `bson:"status"`
	Queryable  bool     `bson:"queryable"`
	Definition bson.Raw `bson:"latestDefinition"`
}

// SearchIndexes lists a class's search indexes, or returns [ErrNoSearch].
func (c *Client) SearchIndexes(ctx context.Context, class string) ([]SearchIndex, error) {
	var indexes []SearchIndex
	var malformed error
	command := c.aggregateCommand(class, bson.A{doc("$listSearchIndexes", bson.D{})})
	err := c.each(ctx, class, command, func(listed bson.Raw) bool {
		var index SearchIndex
		malformed = bson.Unmarshal(slices.Clone(listed), &index)
		indexes = append(indexes, index)
		return malformed == nil
	})
	refused, _ := errors.AsType[mongo.CommandError](err)
	switch {
	case slices.Contains(noSearchCodes, refused.Code):
		return nil, ErrNoSearch
	case refused.Code == codeMongotDown:
		return nil, fault.AtlasSearch.Outage(errors.New("mongodb: mongod cannot reach its search process"))
	case err != nil:
		return nil, failure(ctx, err)
	}
	return indexes, malformed
}

// VectorSearch is a $vectorSearch stage.
type VectorSearch struct {
	Index      string    `bson:"index"`
	Path       string    `bson:"path"`
	Vector     []float32 `bson:"queryVector"`
	Limit      int       `bson:"limit"`
	Candidates int       `bson:"numCandidates"`
	Filter     bson.D    `bson:"filter,omitempty"`
}

// Nearest returns the ids that a stage finds. They have passed no View.
func (c *Client) Nearest(ctx context.Context, class string, search VectorSearch) ([]string, error) {
	return c.aggregateIDs(ctx, class, bson.A{doc("$vectorSearch", search)})
}

// NearestMatching returns the first n ids that a stage finds among some rows.
func (c *Client) NearestMatching(ctx context.Context, m Matching, search VectorSearch, n int) ([]string, error) {
	filter, err := c.matching(ctx, m)
	if err != nil {
		return nil, err
	}
	stages := bson.A{doc("$vectorSearch", search), doc("$match", filter), doc("$limit", n)}
	return c.aggregateIDs(ctx, m.View.Class(), stages)
}

func (c *Client) aggregateIDs(ctx context.Context, class string, stages bson.A) (ids []string, err error) {
	command := c.aggregateCommand(class, append(stages, doc("$project", doc("_id", 1))))
	err = c.eachWithID(ctx, class, command, func(id string, _ bson.Raw) { ids = append(ids, id) })
	return ids, err
}

// PreFilter returns as much of a filter as $vectorSearch can apply to the indexed paths, or nil.
// It admits at least the rows that the filter does.
func PreFilter(filter security.Filter, indexed []string) bson.D {
	var parts bson.A
	for _, conjunct := range Conjuncts(filter) {
		if part, ok := preFilter(conjunct, indexed); ok {
			parts = append(parts, part)
		}
	}
	if parts == nil {
		return nil
	}
	return doc("$and", parts)
}

// preFilter renders a filter exactly, or not at all.
func preFilter(filter security.Filter, indexed []string) (bson.D, bool) {
	logical := func(operator string, members []security.Filter) (bson.D, bool) {
		parts := make(bson.A, len(members))
		for i, member := range members {
			part, ok := preFilter(member, indexed)
			if !ok {
				return nil, false
			}
			parts[i] = part
		}
		return doc(operator, parts), len(parts) > 0
	}
	switch node := filter.(type) {
	case security.All:
		return logical("$and", node)
	case security.Any:
		return logical("$or", node)
	case security.None:
		return logical("$nor", node)
	case security.ACL:
		// Parse's own spelling has a null in the list, which Atlas refuses.
		granted := doc("_rperm", doc("$in", node.Subjects))
		public := doc("_rperm", doc("$exists", false))
		return doc("$or", bson.A{granted, public}), slices.Contains(indexed, "_rperm")
	case security.Condition:
		return condition(node), slices.Contains(indexed, compared(node.Path)) && atlasCompares(node)
	}
	return nil, false
}

func atlasCompares(c security.Condition) bool {
	unsupported := []security.Operator{security.ContainsAll, security.ContainedBy, security.Exists, security.Matches}
	if !direct.Takes(c) {
		return false
	}
	if len(c.Values) == 0 || slices.Contains(unsupported, c.Op) || c.Path.Field.Type == security.TypeRelation {
		return false
	}
	for _, value := range c.Values {
		if !isAtlasScalar(stored(c.Path, value)) || reflect.TypeOf(value) != reflect.TypeOf(c.Values[0]) {
			return false
		}
	}
	return true
}

func isAtlasScalar(value any) bool {
	switch value.(type) {
	case string, float64, bool, time.Time:
		return true
	}
	return false
}
