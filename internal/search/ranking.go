package search

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// maxK is the most rows that one search returns.
const maxK = 100

const gaveUp = "The search stopped before it had found enough rows that match. Narrow the filter."

// A hit is a row's id, with its score.
type hit struct {
	id    string
	score float64
}

// A ranking is hits that have passed the caller's View, best first.
type ranking struct {
	hits []hit
	// incomplete, unless empty, says why rows that match may be missing.
	incomplete string
}

// bestOf sorts hits and keeps n. It breaks ties by id.
func bestOf(hits []hit, n int) []hit {
	slices.SortFunc(hits, func(a, b hit) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.id, b.id))
	})
	return hits[:min(n, len(hits))]
}

func idsIn(hits []hit) []string {
	ids := make([]string, len(hits))
	for i, h := range hits {
		ids[i] = h.id
	}
	return ids
}

// Clamp returns the fallback for a number that was not given, and otherwise at most the ceiling.
func Clamp(given, fallback, ceiling int) int {
	if given <= 0 {
		return fallback
	}
	return min(given, ceiling)
}

func checkQueryText(text string, maxLength int) error {
	if strings.TrimSpace(text) == "" || utf8.RuneCountInString(text) > maxLength {
		return fault.Errorf(fault.InvalidArgument, "The query must be a text of 1 to %d characters.", maxLength)
	}
	return nil
}

// unavailable says why a class cannot be searched.
func unavailable(class, reason string) *fault.Error {
	message := "Class " + class + " cannot be searched: " + reason
	err := fault.AtlasSearch.Outage(errors.New(message))
	err.Message = message
	return err
}

// A wantedIndex is an Atlas index that the operator has yet to create.
type wantedIndex struct {
	// name is empty if any will do.
	name       string
	definition []byte
	// visible is whether the caller may know of every column in the definition.
	visible bool
}

// refusal completes a reason that ends in asking for the index. A definition that the caller may
// not see goes only to the log.
func (w wantedIndex) refusal(class, reason string) error {
	if w.name != "" {
		reason += " named " + w.name
	}
	if w.visible {
		return unavailable(class, reason+" with this definition: "+string(w.definition))
	}
	err := unavailable(class, reason+" with the definition in the log.")
	err.Cause = errors.New(err.Message + " " + string(w.definition))
	return err
}
