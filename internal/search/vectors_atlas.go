package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxAtlasCandidates is Atlas's own limit.
	maxAtlasCandidates = 10_000
	atlasOversampling  = 10
	// maxExactRows is how many rows are scored without the index, where it cannot single them out.
	maxExactRows = 2000
)

// atlasFilterTypes are those that a vector index can filter by.
var atlasFilterTypes = []security.FieldType{
	security.TypeString, security.TypeNumber, security.TypeBoolean,
	security.TypeDate, security.TypePointer, security.TypeArray,
}

// atlasVectors is $vectorSearch, which knows every rule that is on a path of its index.
type atlasVectors struct {
	mongo *mongodb.Client
	rows  mongodb.Matching
	space index.Space
	index *atlasIndex
	// forget has the class's indexes looked at again.
	forget func()
}

func (a atlasVectors) stage(query []float32, limit int) mongodb.VectorSearch {
	return mongodb.VectorSearch{
		Index:      a.index.name,
		Path:       a.space.Column,
		Vector:     query,
		Limit:      min(limit, maxAtlasCandidates),
		Candidates: min(atlasOversampling*limit, maxAtlasCandidates),
		Filter:     mongodb.PreFilter(security.And(a.rows.View.Rows(), a.rows.Where), a.index.filterPaths),
	}
}

func (a atlasVectors) nearest(ctx context.Context, query []float32, n int) ([]string, error) {
	return a.run(a.stage(query, n), func(stage mongodb.VectorSearch) ([]string, error) {
		return a.mongo.Nearest(ctx, a.rows.View.Class(), stage)
	})
}

// run tries again without the filter, which only saves work, if Atlas refuses a stage. The filter may
// have too many clauses, or an edit of the index may just have taken one of its paths away.
func (a atlasVectors) run(
	stage mongodb.VectorSearch, search func(mongodb.VectorSearch) ([]string, error),
) ([]string, error) {
	ids, err := search(stage)
	if !errors.Is(err, mongodb.ErrSearchRefused) || stage.Filter == nil {
		return ids, err
	}
	a.forget()
	stage.Filter = nil
	return search(stage)
}

func (a atlasVectors) nearestMatching(ctx context.Context, query []float32, n int) ([]string, bool, error) {
	inSpace := a.rows
	inSpace.Stored = a.space.Filter()
	ids, err := a.mongo.IDs(ctx, inSpace, maxExactRows+1)
	if err != nil || len(ids) <= maxExactRows {
		return ids, false, err
	}
	ids, err = a.run(a.stage(query, maxAtlasCandidates), func(stage mongodb.VectorSearch) ([]string, error) {
		return a.mongo.NearestMatching(ctx, inSpace, stage, n)
	})
	return ids, len(ids) < n, err
}

// atlasIndex is a vector index that fits a class and can be queried.
type atlasIndex struct {
	name        string
	filterPaths []string
}

// atlasDefinition is that of a vector index.
type atlasDefinition struct {
	Fields []atlasField `json:"fields" bson:"fields"`
}

type atlasField struct {
	Type       string `json:"type" bson:"type"`
	Path       string `json:"path" bson:"path"`
	Dimensions int    `json:"numDimensions,omitempty" bson:"numDimensions"`
	Similarity string `json:"similarity,omitempty" bson:"similarity"`
}

// atlasIndexError is what is wrong with a class's Atlas index. It is put in words for each caller.
type atlasIndexError struct {
	state string
	// building is set if there is nothing to do but wait.
	building bool
}

func (e atlasIndexError) Error() string { return e.state }

// atlasIndex returns the class's Atlas index, or nil if it is to be searched in memory. Atlas
// answers a search of a missing index with no rows and no error, so it is looked at first.
func (s *Semantic) atlasIndex(ctx context.Context, space index.Space) (*atlasIndex, error) {
	if s.class.Index == tuning.Embedded {
		return nil, nil
	}
	mongo := s.engine.mongo
	class := s.rows.View.Class()
	wanted, visible := definitionFor(s.rows.View, space)
	found, err := s.engine.vectorIndexes.Get(ctx, class, func(ctx context.Context) (*atlasIndex, error) {
		listed, err := mongo.SearchIndexes(ctx, class)
		if errors.Is(err, mongodb.ErrNoSearch) && s.class.Index != tuning.Atlas {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return chooseAtlasIndex(listed, s.class.IndexName, space.Column, wanted)
	})
	if errors.Is(err, mongodb.ErrNoSearch) {
		return nil, unavailable(class,
			"it has index atlas, and this MongoDB has no Atlas Search. The operator can set index auto.")
	}
	unfit, isUnfit := errors.AsType[atlasIndexError](err)
	if !isUnfit {
		return found, err
	}
	if unfit.building {
		return nil, unavailable(class, "its Atlas vector index is still building. Try again shortly.")
	}
	definition, _ := json.Marshal(wanted) // strings and numbers always encode
	reason := fmt.Sprintf(
		"its Atlas vector index %s. The operator can set index embedded, or create a vectorSearch index on %s",
		unfit.state, mongo.Collection(class))
	return nil, wantedIndex{name: s.class.IndexName, definition: definition, visible: visible}.refusal(class, reason)
}

// definitionFor returns the least that a class's index must hold, which is the same for every
// caller, and whether this caller may know of all the columns in it.
func definitionFor(view *security.View, space index.Space) (wanted atlasDefinition, visible bool) {
	wanted.Fields = []atlasField{
		{Type: "vector", Path: space.Column, Dimensions: space.Dimensions, Similarity: space.Similarity},
		{Type: "filter", Path: "_rperm"},
	}
	columns := view.FilterFields()
	if tenant, _ := view.TenantScope(); tenant.Name != "" {
		columns = append([]string{tenant.Name}, columns...)
	}
	for _, name := range columns {
		field, _ := view.Schema().Field(name)
		filter := atlasField{Type: "filter", Path: storedColumn(view, name)}
		if slices.Contains(atlasFilterTypes, field.Type) && !slices.Contains(wanted.Fields, filter) {
			wanted.Fields = append(wanted.Fields, filter)
		}
	}
	return wanted, len(view.Named(columns)) == len(columns)
}

// chooseAtlasIndex looks at the index with the name or, with no name, at those of the vector's column.
func chooseAtlasIndex(listed []mongodb.SearchIndex, name, column string, wanted atlasDefinition) (*atlasIndex, error) {
	unfit := atlasIndexError{state: "is missing"}
	for _, listing := range listed {
		latest := definitionOf(listing.Definition)
		serving := servingDefinition(listing, wanted)
		if name != "" && listing.Name != name {
			continue
		}
		if name == "" && !latest.hasVector(column) && !serving.hasVector(column) {
			continue
		}
		// While an edit that adds filter paths is being built, the old index serves without them.
		fits := serving.includes(wanted) || (latest.includes(wanted) && serving.includes(wanted.vectorOnly()))
		switch {
		case fits && listing.Queryable:
			return &atlasIndex{name: listing.Name, filterPaths: serving.filterPaths()}, nil
		case !latest.includes(wanted):
			unfit.state = "has another width or similarity, or lacks a filter path"
		case listing.IsBuilding():
			unfit.building = true
		default:
			unfit.state = "is in the state " + listing.Status
		}
	}
	return nil, unfit
}

// servingDefinition returns the fields that every host answers by. Where an edit leaves that unknown, it
// counts on no more than the vector, since Atlas refuses a query for one that it lacks.
func servingDefinition(listing mongodb.SearchIndex, wanted atlasDefinition) atlasDefinition {
	serving := listing.Serving()
	if len(serving) == 0 {
		return definitionOf(listing.Definition).sharedWith(wanted.vectorOnly())
	}
	shared := definitionOf(serving[0])
	for _, other := range serving[1:] {
		shared = shared.sharedWith(definitionOf(other))
	}
	return shared
}

// definitionOf returns no fields for an index of another kind.
func definitionOf(listed bson.Raw) atlasDefinition {
	var definition atlasDefinition
	if err := bson.Unmarshal(listed, &definition); err != nil {
		return atlasDefinition{}
	}
	return definition
}

func (d atlasDefinition) sharedWith(other atlasDefinition) atlasDefinition {
	return d.without(func(f atlasField) bool { return !slices.Contains(other.Fields, f) })
}

func (d atlasDefinition) vectorOnly() atlasDefinition {
	return d.without(func(f atlasField) bool { return f.Type != "vector" })
}

func (d atlasDefinition) without(unwanted func(atlasField) bool) atlasDefinition {
	return atlasDefinition{Fields: slices.DeleteFunc(slices.Clone(d.Fields), unwanted)}
}

func (d atlasDefinition) hasVector(column string) bool {
	return slices.ContainsFunc(d.Fields, func(f atlasField) bool { return f.Type == "vector" && f.Path == column })
}

func (d atlasDefinition) includes(other atlasDefinition) bool {
	for _, field := range other.Fields {
		if !slices.Contains(d.Fields, field) {
			return false
		}
	}
	return true
}

func (d atlasDefinition) filterPaths() []string {
	var paths []string
	for _, field := range d.Fields {
		if field.Type == "filter" {
			paths = append(paths, field.Path)
		}
	}
	return paths
}
