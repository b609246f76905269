package retrieval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxAtlasCandidates is Atlas's own limit.
	maxAtlasCandidates = 10_000
	atlasOversampling  = 10
	// maxExactRows is how many rows are scored without the index, where it cannot single them out.
	maxExactRows = 2000
)

// atlas is $vectorSearch, which knows every rule that is on a path of its index.
type atlas struct {
	mongo *mongodb.Client
	rows  mongodb.Matching
	space index.Space
	index *atlasIndex
}

func (a atlas) stage(query []float32, limit int) mongodb.VectorSearch {
	return mongodb.VectorSearch{
		Index: a.index.name, Path: a.space.Column, Vector: query,
		Limit: min(limit, maxAtlasCandidates), Candidates: min(atlasOversampling*limit, maxAtlasCandidates),
		Filter: mongodb.PreFilter(security.And(a.rows.View.Rows(), a.rows.Where), a.index.filterPaths),
	}
}

func (a atlas) nearest(ctx context.Context, query []float32, n int) ([]string, error) {
	return a.mongo.Nearest(ctx, a.rows.View.Class(), a.stage(query, n))
}

func (a atlas) nearestMatching(ctx context.Context, query []float32, n int) ([]string, bool, error) {
	a.rows.Stored = a.space.Filter()
	ids, err := idsOf(ctx, a.mongo, a.rows, maxExactRows+1)
	if err != nil || len(ids) <= maxExactRows {
		return ids, false, err
	}
	ids, err = a.mongo.NearestMatching(ctx, a.rows, a.stage(query, maxAtlasCandidates), n)
	return ids, len(ids) < n, err
}

// atlasIndex is an index that fits a class and can be queried.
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

// errAtlasIndex is what is wrong with a class's Atlas index. It is put in words for each caller.
type errAtlasIndex struct {
	state string
	// building is set if there is nothing to do but wait.
	building bool
}

func (e errAtlasIndex) Error() string { return e.state }

// atlasIndex returns the class's Atlas index, or nil if it is to be searched in memory. Atlas
// answers a search of a missing index with no rows and no error, so it is looked at first.
func (r *Retriever) atlasIndex(ctx context.Context, s *search, space index.Space) (*atlasIndex, error) {
	if s.class.Index == "embedded" {
		return nil, nil
	}
	class := s.rows.View.Class()
	wanted, visible := definitionFor(s.rows.View, space)
	found, err := r.atlasIndexes.Get(ctx, class, func(ctx context.Context) (*atlasIndex, error) {
		listed, err := r.mongo.SearchIndexes(ctx, class)
		if errors.Is(err, mongodb.ErrNoSearch) && s.class.Index != "atlas" {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return chooseAtlasIndex(listed, s.class.IndexName, wanted)
	})
	if errors.Is(err, mongodb.ErrNoSearch) {
		return nil, searchUnavailable(class, "it has index atlas, and this MongoDB has no Atlas Search. The operator can set index auto.", "")
	}
	fault, isFault := errors.AsType[errAtlasIndex](err)
	switch {
	case !isFault:
		return found, err
	case fault.building:
		return nil, searchUnavailable(class, "its Atlas vector index is still building. Try again shortly.", "")
	}
	definition, _ := json.Marshal(wanted) // strings and numbers always encode
	reason := fmt.Sprintf("its Atlas vector index %s. The operator can set index embedded, or create a vectorSearch index on %s", fault, r.mongo.Collection(class))
	if s.class.IndexName != "" {
		reason += " named " + s.class.IndexName
	}
	if !visible {
		return nil, searchUnavailable(class, reason+" with the definition in the log.", " "+string(definition))
	}
	return nil, searchUnavailable(class, reason+" with this definition: "+string(definition), "")
}

func searchUnavailable(class, reason, forOperator string) error {
	message := "Class " + class + " cannot be searched: " + reason
	err := fault.AtlasSearch.Outage(errors.New(message + forOperator))
	err.Message = message
	return err
}

// definitionFor returns the least that a class's index must hold, which is the same for every
// caller, and whether this caller may know of all the columns in it.
func definitionFor(view *security.View, space index.Space) (wanted atlasDefinition, visible bool) {
	wanted.Fields = []atlasField{{"vector", space.Column, space.Dimensions, space.Similarity}, {Type: "filter", Path: "_rperm"}}
	columns := view.FilterFields()
	if tenant, _ := view.TenantScope(); tenant.Name != "" {
		columns = append([]string{tenant.Name}, columns...)
	}
	indexable := []security.FieldType{security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypeDate, security.TypePointer, security.TypeArray}
	for _, name := range columns {
		field, _ := view.Schema().Field(name)
		filter := atlasField{Type: "filter", Path: mongolayout.Column(security.Path{Field: field})}
		if slices.Contains(indexable, field.Type) && !slices.Contains(wanted.Fields, filter) {
			wanted.Fields = append(wanted.Fields, filter)
		}
	}
	return wanted, len(view.Named(columns)) == len(columns)
}

func chooseAtlasIndex(listed []mongodb.SearchIndex, name string, wanted atlasDefinition) (*atlasIndex, error) {
	fault := errAtlasIndex{state: "is missing"}
	for _, candidate := range listed {
		var has atlasDefinition
		if bson.Unmarshal(candidate.Definition, &has) != nil {
			has.Fields = nil
		}
		coversVector := slices.ContainsFunc(has.Fields, func(f atlasField) bool { return f.Type == "vector" && f.Path == wanted.Fields[0].Path })
		switch {
		case name != "" && candidate.Name != name, name == "" && !coversVector:
		case slices.ContainsFunc(wanted.Fields, func(f atlasField) bool { return !slices.Contains(has.Fields, f) }):
			fault.state = "has another width or similarity, or lacks a filter path"
		case candidate.Queryable:
			return &atlasIndex{candidate.Name, has.filterPaths()}, nil
		case candidate.Status == "PENDING" || candidate.Status == "BUILDING":
			fault.building = true
		default:
			fault.state = "is in the state " + candidate.Status
		}
	}
	return nil, fault
}

func (d atlasDefinition) filterPaths() (paths []string) {
	for _, field := range d.Fields {
		if field.Type == "filter" {
			paths = append(paths, field.Path)
		}
	}
	return paths
}
