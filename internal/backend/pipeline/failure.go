package pipeline

import (
	"regexp"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Some mistakes show only in the data. MongoDB has no operator that raises an error, so a pipeline
// converts a marker to a number, and MongoDB quotes the marker when it refuses. Such a test runs after
// the View's projection, like the caller's own expressions.

const failureMarker = "mcpFailure"

var quotedFailure = regexp.MustCompile(failureMarker + `(\d+):(\w*);`)

// failIf returns an expression that fails the pipeline where the test holds, and is false elsewhere.
// The detail is an expression for a word, which is passed to mistake.
func (c *compiler) failIf(test, detail any, mistake func(detail string) error) bson.D {
	marker := op("$concat", failureMarker+strconv.Itoa(len(c.failures))+":", detail, ";")
	c.failures = append(c.failures, mistake)
	return op("$toInt", op("$cond", test, marker, 0))
}

// Our own expressions join lists member by member, which takes time by the square of their length.
const (
	pairsMarker    = "mcpTooManyPairs"
	maxPairs       = 100_000
	maxPairsInLoop = 2500
	// copiesPerPair is how many members are copied in the time that two are compared.
	copiesPerPair = 500
)

// withinPairs returns a value, or fails the pipeline if it takes too many pairs of members.
func withinPairs(pairs any, limit int, value any) bson.D {
	return op("$cond", op("$toInt", op("$cond", op("$gt", pairs, limit), pairsMarker, 0)), nil, value)
}

// check runs an expression that can fail on every document. As a $match, it could be merged with a
// later one and then skipped.
func (f *flow) check(failure any) {
	f.emit("$replaceWith", op("$cond", failure, nil, "$$ROOT"))
}

// explain returns the error with which running the plan ended, or the mistake that it stands for.
func (p *Plan) explain(err error) error {
	if err == nil {
		return nil
	}
	if strings.Contains(fault.AsError(err).Message, pairsMarker) {
		return tooCostly("A row has too long a list of lists, or sets of text and of dates or pointers with more "+
			"than %d pairs (%d in a loop). $unwind the list first, or cut it with $slice.", maxPairs, maxPairsInLoop)
	}
	found := quotedFailure.FindStringSubmatch(fault.AsError(err).Message)
	if found == nil {
		return err
	}
	i, unreadable := strconv.Atoi(found[1])
	if unreadable != nil || i >= len(p.compiled.failures) {
		return err
	}
	return p.compiled.failures[i](found[2])
}
