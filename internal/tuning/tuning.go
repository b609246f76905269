// Package tuning holds the values and defaults of the options that tune a search. None of them
// bears on who may see what. It imports nothing else from this module.
package tuning

import (
	"errors"
	"fmt"
	"slices"
)

// MaxDimensions is the widest vector that Atlas indexes.
const MaxDimensions = 8192

// The kinds of index. The empty kind is Auto.
const (
	Auto     = "auto"
	Embedded = "embedded"
	Atlas    = "atlas"
)

// The similarities, as Atlas spells them. The empty one is Cosine.
const (
	Cosine     = "cosine"
	Euclidean  = "euclidean"
	DotProduct = "dotProduct"
)

const (
	// DefaultMaxRows bounds the memory of an embedded index.
	DefaultMaxRows = 1_000_000
	// DefaultRankConstant lets the leader of either branch beat a row that is middling in both, which
	// the usual 60 does not.
	DefaultRankConstant = 1
)

// Options are as the operator wrote them. A search by keywords has only the first three.
type Options struct {
	Index     string
	IndexName string
	MaxRows   int

	Similarity   string
	Hybrid       bool
	RankConstant int
}

// Validate reports the first mistake.
func (o Options) Validate() error {
	switch {
	case !slices.Contains([]string{"", Auto, Embedded, Atlas}, o.Index):
		return fmt.Errorf("index is %q: use auto, embedded or atlas", o.Index)
	case o.IndexName != "" && o.Index == Embedded:
		return errors.New("an embedded index has no name")
	case !slices.Contains([]string{"", Cosine, Euclidean, DotProduct}, o.Similarity):
		return fmt.Errorf("similarity is %q: use cosine, euclidean or dotProduct", o.Similarity)
	case o.RankConstant < 0, o.RankConstant > 0 && !o.Hybrid:
		return errors.New("rank_constant takes a positive number, and needs hybrid")
	case o.MaxRows < 0:
		return errors.New("max_rows cannot be negative")
	}
	return nil
}
