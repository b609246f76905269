package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const maxNumCandidates = 10_000

type vectorQuery struct {
	Index         string    `bson:"index"`
	Path          string    `bson:"path"`
	Vector        []float64 `bson:"queryVector"`
	Limit         int       `bson:"limit"`
	NumCandidates int       `bson:"numCandidates"`
	Filter        bson.D    `bson:"filter"`
}

type vectorField struct {
	Type       string `bson:"type"`
	Path       string `bson:"path"`
	Dimensions int    `bson:"numDimensions"`
	Similarity string `bson:"similarity"`
}

type vectorHit struct {
	ID    bson.RawValue `bson:"_id"`
	Score float64       `bson:"$vectorSearchScore"`
}

func (a *Atlas) vectorSearch(ctx context.Context, c mongotCommand) (bson.M, error) {
	var query vectorQuery
	if err := bson.Unmarshal(c.Raw, &query); err != nil {
		return nil, err
	}
	if query.NumCandidates < query.Limit || query.NumCandidates > maxNumCandidates {
		return nil, errors.New("numCandidates must be from limit to 10000")
	}
	definition, err := a.definition(c, query.Index, "vectorSearch")
	if definition == nil {
		return cursorOf[vectorHit](c, "nextBatch", nil), err
	}
	field, err := query.check(definition)
	if err != nil {
		return nil, err
	}
	rows, err := a.indexedRows(ctx, c, query.Filter)
	var hits []vectorHit
	for _, row := range rows {
		var vector []float64
		if row.Lookup(query.Path).Unmarshal(&vector) == nil && len(vector) == field.Dimensions {
			hits = append(hits, vectorHit{row.Lookup("_id"), VectorScore(field.Similarity, query.Vector, vector)})
		}
	}
	slices.SortStableFunc(hits, func(a, b vectorHit) int { return cmp.Compare(b.Score, a.Score) })
	return cursorOf(c, "nextBatch", hits[:min(len(hits), query.Limit)]), err
}

// check returns the index's field for the query's vector.
func (q vectorQuery) check(definition bson.Raw) (field vectorField, err error) {
	var fields []vectorField
	if err := definition.Lookup("fields").Unmarshal(&fields); err != nil {
		return field, err
	}
	var filterPaths []string
	for _, f := range fields {
		if f.Type == "filter" {
			filterPaths = append(filterPaths, f.Path)
		} else if f.Path == q.Path {
			field = f
		}
	}
	switch {
	case field.Type != "vector":
		return field, fmt.Errorf("%s is not indexed as a vector", q.Path)
	case len(q.Vector) != field.Dimensions:
		return field, fmt.Errorf("the index has %d dimensions, and the query %d", field.Dimensions, len(q.Vector))
	case field.Similarity == "cosine" && !slices.ContainsFunc(q.Vector, func(x float64) bool { return x != 0 }):
		return field, errors.New("cosine takes no zero vector")
	}
	return field, checkVectorFilter(q.Filter, filterPaths)
}

func checkVectorFilter(filter bson.D, paths []string) (err error) {
	for _, clause := range filter {
		switch branches, _ := clause.Value.(bson.A); {
		case slices.Contains([]string{"$and", "$or", "$nor"}, clause.Key):
			for _, branch := range branches {
				document, _ := branch.(bson.D)
				err = errors.Join(err, checkVectorFilter(document, paths))
			}
		case !slices.Contains(paths, clause.Key):
			return fmt.Errorf("path %s needs to be indexed as a filter", clause.Key)
		default:
			err = errors.Join(err, checkComparison(clause.Value))
		}
	}
	return err
}

func checkComparison(comparison any) (err error) {
	operators, isDocument := comparison.(bson.D)
	if !isDocument {
		return checkOperands(comparison)
	}
	for _, operator := range operators {
		switch list, _ := operator.Value.(bson.A); operator.Key {
		case "$eq", "$ne", "$exists":
			err = errors.Join(err, checkOperands(operator.Value))
		case "$gt", "$gte", "$lt", "$lte":
			if _, isBool := operator.Value.(bool); isBool {
				return errors.New("a boolean has no range")
			}
			err = errors.Join(err, checkOperands(operator.Value))
		case "$in", "$nin":
			err = errors.Join(err, checkOperands(list...))
		case "$not":
			err = errors.Join(err, checkComparison(operator.Value))
		default:
			return fmt.Errorf("%s cannot be used in a filter", operator.Key)
		}
	}
	return err
}

// checkOperands refuses every null: where mongot takes one, it does not match a missing field.
func checkOperands(values ...any) error {
	if len(values) == 0 {
		return errors.New("a list cannot be empty")
	}
	for _, value := range values {
		switch value.(type) {
		case bool, bson.DateTime, int32, int64, float64, bson.ObjectID, string:
		default:
			return fmt.Errorf("a filter cannot compare a %T", value)
		}
		if reflect.TypeOf(value) != reflect.TypeOf(values[0]) {
			return errors.New("a list must be of one type")
		}
	}
	return nil
}

// VectorScore is Atlas's documented score for the similarity cosine, euclidean or dotProduct.
func VectorScore[A, B float32 | float64](similarity string, a []A, b []B) float64 {
	var product, squaresA, squaresB float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		product, squaresA, squaresB = product+x*y, squaresA+x*x, squaresB+y*y
	}
	switch similarity {
	case "euclidean":
		return 1 / (1 + math.Sqrt(max(0, squaresA+squaresB-2*product)))
	case "dotProduct":
		return (1 + product) / 2
	}
	return (1 + product/math.Sqrt(squaresA*squaresB)) / 2
}
