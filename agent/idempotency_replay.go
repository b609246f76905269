package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxExactDigits is the longest that a number can be written and be sure to fit a double.
	maxExactDigits = 15
	// maxWatchedRows is the most rows that a result may show and still be given again.
	maxWatchedRows = 200
)

// withheldReplay stands for a result that cannot be given again.
type withheldReplay struct {
	Note string `json:"note"`
}

// replay answers as the earlier call with the same key did.
func (c *Call) replay(ctx context.Context, earlier journal.Use) (performed, error) {
	if earlier.ChangeID != "" {
		report, err := c.carryOn(ctx, earlier.ChangeID)
		if err != nil {
			return performed{}, err
		}
		result, err := encodeResult(report)
		return performed{result: result, isChange: true}, err
	}
	outcome := earlier.Outcome
	if outcome == nil {
		return performed{}, errEarlierUnknown()
	}
	if outcome.Code != "" {
		return performed{}, c.failureAgain(ctx, outcome)
	}
	result, err := c.resultAgain(ctx, outcome)
	if err != nil {
		return performed{}, err
	}
	return performed{result: withMember(result, "replayed", "true"), isChange: true}, nil
}

func errEarlierUnknown() error {
	return security.Errorf(security.Unavailable, "This call has been made before, and its outcome is unknown: "+
		"the change may or may not have been made. Nothing was sent again. Read the data before you try a new key.")
}

// failureAgain withholds the words of an error, which a function may have filled with data, from a
// caller whose rights are not those of the first call.
func (c *Call) failureAgain(ctx context.Context, outcome *journal.Outcome) error {
	const replayed = "Replayed: this call has been made before, and was not made again. "
	_, reach, err := c.reachOver(ctx, nil)
	if err != nil {
		return err
	}
	if reach != outcome.Reach {
		return security.Errorf(outcome.Code, replayed+"It failed, and whether it changed anything is unknown. "+
			"Its error is withheld, since what you can read has changed.")
	}
	return security.Errorf(outcome.Code, replayed+"It failed with: %s", outcome.Message)
}

func (c *Call) outcomeOfFailure(ctx context.Context, failure error) journal.Outcome {
	known := security.AsError(failure)
	// With no reach, the message is withheld.
	_, reach, _ := c.reachOver(ctx, nil)
	return journal.Outcome{Code: known.Code, Message: known.Message, Reach: reach}
}

// resultAgain withholds a result unless the caller can still read all that they could when it was made.
func (c *Call) resultAgain(ctx context.Context, outcome *journal.Outcome) (json.RawMessage, error) {
	const made = "The change was made by an earlier call, so do not repeat it. "
	if outcome.Result == nil {
		return encodeResult(withheldReplay{Note: made + "Its result was not kept."})
	}
	if outcome.Reach == "" {
		return outcome.Result, nil
	}
	readable, reach, err := c.reachOver(ctx, outcome.Rows)
	if err != nil {
		return nil, err
	}
	if reach != outcome.Reach || !maps.EqualFunc(readable, outcome.Rows, slices.Equal) {
		return encodeResult(withheldReplay{Note: made + "Its result is withheld, since what you can read has changed."})
	}
	return outcome.Result, nil
}

// outcomeOf returns a result as it is kept, with what decides whether it may be shown again.
func (c *Call) outcomeOf(ctx context.Context, result json.RawMessage) journal.Outcome {
	result = c.fit(result, true)
	current := attemptOf(ctx)
	if current.showsNoData || current.foundNothing {
		return journal.Outcome{Result: result}
	}
	shown := rowsShownIn(gjson.ParseBytes(result), current.returned)
	if len(shown) > maxWatchedRows {
		return journal.Outcome{}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
	defer cancel()
	readable, reach, err := c.reachOver(ctx, idsByClass(shown))
	if err != nil {
		return journal.Outcome{}
	}
	return journal.Outcome{Result: result, Reach: reach, Rows: readable}
}

// rowsShownIn adds the rows in a result to rows. Plain data with an objectId is taken for a row of its class_name.
func rowsShownIn(result gjson.Result, rows []security.Pointer) []security.Pointer {
	ownClass := result.Get("class_name").Str
	unvisited := []gjson.Result{result}
	for len(unvisited) > 0 && len(rows) <= maxWatchedRows {
		next := unvisited[0]
		unvisited = unvisited[1:]
		class := cmp.Or(next.Get("className").Str, ownClass)
		id := cmp.Or(next.Get("objectId").Str, next.Get("object_id").Str)
		row := security.Pointer{Class: class, ID: id}
		if names.IsClass(class) && names.IsObjectID(id) && !slices.Contains(rows, row) {
			rows = append(rows, row)
		}
		for _, member := range next.ForEach {
			if member.Type == gjson.JSON {
				unvisited = append(unvisited, member)
			}
		}
	}
	return rows
}

// reachOver returns those of the rows that the caller can read, and a digest of the rights that decide
// what they see of them.
func (c *Call) reachOver(ctx context.Context, rows map[string][]string) (map[string][]string, string, error) {
	rights := []any{c.agent.rights(), c.agent.tier(), c.agent.app.config.Policy}
	readable := map[string][]string{}
	for _, class := range slices.Sorted(maps.Keys(rows)) {
		if _, err := c.Access(ctx); err != nil {
			return nil, "", err
		}
		found, err := c.locate(ctx, class, rows[class], []string{"objectId"})
		if err != nil && !isRowsFault(err) {
			return nil, "", err
		}
		if len(found) > 0 {
			readable[class] = slices.Sorted(maps.Keys(found))
			rights = append(rights, found[readable[class][0]].view.Schema().Permissions)
		}
	}
	encoded, err := json.Marshal(rights)
	return readable, hexDigest(encoded), err
}

// rights identifies the caller's roles, tenants and filters.
func (a *Agent) rights() string {
	principal := a.principal
	principal.Roles = slices.Sorted(slices.Values(principal.Roles))
	encoded, _ := json.Marshal(principal) // Its filters have been read as JSON.
	return hexDigest(encoded)
}

// canonicalDigest is equal for two JSON objects that differ only in spelling: the order of keys, white
// space, escapes, 1.0 for 1, and a dry_run of false for none.
func canonicalDigest(subject string, object json.RawMessage) (string, error) {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", subject)
	members := gjson.ParseBytes(object).Map()
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value := members[name]
		if name == "dry_run" && value.Type == gjson.False {
			continue
		}
		fmt.Fprintf(digest, "%q %t", name, value.IsArray())
		// A list may hold thousands of rows, which are decoded one at a time.
		for _, item := range value.Array() {
			if err := writeCanonical(digest, item.Raw); err != nil {
				return "", err
			}
		}
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

func writeCanonical(to io.Writer, text string) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	return json.NewEncoder(to).Encode(withPlainNumbers(value))
}

// withPlainNumbers changes lists and objects in place.
func withPlainNumbers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = withPlainNumbers(member)
		}
	case []any:
		for i, item := range value {
			value[i] = withPlainNumbers(item)
		}
	case json.Number:
		number, err := strconv.ParseFloat(string(value), 64)
		if err == nil && len(value) <= maxExactDigits {
			return number
		}
	}
	return value
}
