package mongodb

import (
	"context"
	"errors"
	"fmt"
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

// ErrSearchRefused is in the cause of an error that the search process gave to one search.
var ErrSearchRefused = errors.New("the search process refused the query")

const (
	// codeMongotDown is CommandFailed, and codeMongotUnreachable is HostUnreachable.
	codeMongotDown        = 125
	codeMongotUnreachable = 6
)

// noSearchCodes are SearchNotEnabled, and what servers from before it say instead.
var noSearchCodes = []int32{31082, 6047401, 40324, 115, 59}

// SearchIndex is an index of Atlas Search or Atlas Vector Search.
type SearchIndex struct {
	Name      string `bson:"name"`
	Type      string `bson:"type"`
	Status    string `bson:"status"`
	Queryable bool   `bson:"queryable"`
	// Definition is the latest, which may not be built yet. Queryable is about those in [SearchIndex.Serving].
	Definition bson.Raw `bson:"latestDefinition"`
	Hosts      []struct {
		Main struct {
			Queryable bool `bson:"queryable"`
			// Definition may have any type, so that one odd host does not end every search.
			Definition bson.RawValue `bson:"definition"`
		} `bson:"mainIndex"`
	} `bson:"statusDetail"`
}

// IsBuilding reports whether the latest definition only needs time.
func (i SearchIndex) IsBuilding() bool { return i.Status == "PENDING" || i.Status == "BUILDING" }

// Serving returns the definitions by which a query may be answered. After an edit, each host goes on with
// the old one until it has built the new. It returns none if the listing does not say which that is.
func (i SearchIndex) Serving() []bson.Raw {
	var definitions []bson.Raw
	for _, host := range i.Hosts {
		definition, isKnown := host.Main.Definition.DocumentOK()
		if host.Main.Queryable && isKnown {
			definitions = append(definitions, definition)
		}
	}
	isEdited := i.Queryable && (i.IsBuilding() || i.Status == "FAILED")
	if definitions == nil && !isEdited {
		return []bson.Raw{i.Definition}
	}
	return definitions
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
	err = c.eachFound(ctx, class, command, func(id string, _ bson.Raw) { ids = append(ids, id) })
	return ids, err
}

// eachFound is eachWithID for a command that the search process runs.
func (c *Client) eachFound(ctx context.Context, class string, command bson.D, yield func(string, bson.Raw)) error {
	err := c.each(ctx, class, command, withID(yield))
	refused, isRefusal := errors.AsType[mongo.CommandError](err)
	if !isRefusal || slices.Contains([]int32{0, codeMongotUnreachable, codeMaxTimeExpired}, refused.Code) {
		return failure(ctx, err)
	}
	told := fault.AsError(failure(ctx, err))
	marked := *told
	marked.Cause = fmt.Errorf("%w: %w", ErrSearchRefused, fault.Cause(told))
	return &marked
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
