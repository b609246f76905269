package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A model reports a zero as it gets it. A hint says what would have matched. It is learnt only by
// queries that the caller could have sent, and whatever goes wrong with those only shortens it.

const (
	hintTimeout = 3 * time.Second
	// maxHintConditions is how many conditions of a filter are suspected, and maxCulprits how many are blamed.
	maxHintConditions = 6
	maxCulprits       = 3
	maxHintBytes      = 1000
)

// filterHint returns what to say beside the answer to a filter, or "". If rows matched, it reads nothing.
func filterHint(
	ctx context.Context, call *agent.Call, view *security.View, where json.RawMessage, matched bool,
) string {
	return withNullHint(ctx, call, outcomeHint(ctx, call, view, where, matched), where)
}

// outcomeHint returns the part of a filter's hint that depends on whether rows matched.
func outcomeHint(
	ctx context.Context, call *agent.Call, view *security.View, where json.RawMessage, matched bool,
) string {
	if matched {
		return admitted(ctx, call, unsetFlagHint(view, where))
	}
	conditions := conjuncts(gjson.ParseBytes(where))
	if hint := ownIDHint(call, view, conditions); hint != "" {
		return admitted(ctx, call, hint)
	}
	if view.Operation() == security.Get {
		return ""
	}
	return investigate(ctx, call, view, conditions, (*prober).whyNoRows)
}

// emptyResultHint is filterHint for an empty result that need not be the filters' doing, as in a search.
func emptyResultHint(ctx context.Context, call *agent.Call, view *security.View, filters ...json.RawMessage) string {
	var conditions []condition
	for _, filter := range filters {
		conditions = append(conditions, conjuncts(gjson.ParseBytes(filter))...)
	}
	return investigate(ctx, call, view, conditions, func(p *prober, ctx context.Context, all []condition) []string {
		if p.find(ctx, all) != noRows {
			return nil
		}
		return p.whyNoRows(ctx, all)
	})
}

// leadingMatches returns the filters of the $match stages with which a pipeline starts.
func leadingMatches(pipeline json.RawMessage) []json.RawMessage {
	var filters []json.RawMessage
	for _, stage := range gjson.ParseBytes(pipeline).ForEach {
		match := stage.Get("$match")
		if !match.IsObject() {
			break
		}
		filters = append(filters, json.RawMessage(match.Raw))
	}
	return filters
}

// inquiry returns the sentences of a hint.
type inquiry func(*prober, context.Context, []condition) []string

// investigate runs an inquiry within the bounds of a hint.
func investigate(ctx context.Context, call *agent.Call, view *security.View, all []condition, ask inquiry) string {
	if len(all) == 0 || !showsRows(call) {
		return ""
	}
	finding, err := view.Access().View(view.Class(), security.Find)
	if err != nil {
		return ""
	}
	probeCtx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	hint := ""
	for _, sentence := range ask(newProber(call, finding), probeCtx, all) {
		if len(hint)+len(sentence) < maxHintBytes {
			hint += " " + sentence
		}
	}
	return admitted(ctx, call, strings.TrimSpace(hint))
}

// admitted drops a hint for which the whole result would be withheld.
func admitted(ctx context.Context, call *agent.Call, hint string) string {
	if hint == "" || !call.PassesScreening(ctx, hint) {
		return ""
	}
	return hint
}

// unsetFlagHint warns of a test for false, which leaves out the rows where the flag was never set.
func unsetFlagHint(view *security.View, where json.RawMessage) string {
	if !bytes.Contains(where, []byte("false")) {
		return ""
	}
	for _, c := range conjuncts(gjson.ParseBytes(where)) {
		if c.operand().Type != gjson.False {
			continue
		}
		field, err := view.Column(c.key)
		if err == nil && field.Type == security.TypeBoolean && !field.Required && field.Default == nil {
			return fmt.Sprintf("Any rows where %s is unset are left out. %s includes them.", c.key, c.with(notTrue))
		}
	}
	return ""
}

// ownIDHint explains that "me" is no object id.
func ownIDHint(call *agent.Call, view *security.View, conditions []condition) string {
	userID := call.Agent().Identity().UserID
	asksForMe := func(c condition) bool { return c.key == "objectId" && slices.Contains(c.texts(), "me") }
	if view.Class() != "_User" || userID == "" || !slices.ContainsFunc(conditions, asksForMe) {
		return ""
	}
	own := condition{key: "objectId"}.with(jsonText(userID))
	return fmt.Sprintf(`"me" stands for you only in a pointer field. Your own row is %s.`, own)
}

// whyNoRows explains a conjunction that is known to match nothing.
func (p *prober) whyNoRows(ctx context.Context, all []condition) []string {
	if p.matchesWithoutCanonicalFilter(ctx, all) {
		return []string{"Rows match that the class leaves out by default. " +
			"To get them, call query_class with apply_canonical_filter false."}
	}
	if len(all) == 1 {
		return p.explainAlone(ctx, all[0])
	}
	if sentences := p.blameEach(ctx, all); sentences != nil {
		return sentences
	}
	if p.find(ctx, nil) == noRows {
		return p.nothingReadable()
	}
	return p.blameEmpty(ctx, all)
}

func (p *prober) nothingReadable() []string {
	return []string{fmt.Sprintf("You can read no rows of %s, whatever the filter.", p.view.Class())}
}

func (p *prober) explainAlone(ctx context.Context, only condition) []string {
	if p.find(ctx, nil) == noRows {
		return p.nothingReadable()
	}
	return p.explain(ctx, only, nil)
}

func (p *prober) matchesWithoutCanonicalFilter(ctx context.Context, all []condition) bool {
	if p.view.CanonicalFilter() == nil || !p.call.Agent().CanUse("query_class") {
		return false
	}
	wider, err := p.view.Access().WithoutCanonicalFilters().View(p.view.Class(), security.Find)
	return err == nil && p.on(wider).find(ctx, all) == someRows
}

// blameEach names the conditions without any one of which rows would match.
func (p *prober) blameEach(ctx context.Context, all []condition) []string {
	without := func(i int) []condition { return slices.Delete(slices.Clone(all), i, i+1) }
	var culprits []int
	var shown []string
	for i, c := range all[:min(len(all), maxHintConditions)] {
		if len(culprits) < maxCulprits && p.find(ctx, without(i)) == someRows {
			culprits = append(culprits, i)
			shown = append(shown, c.String())
		}
	}
	if culprits == nil {
		return nil
	}
	sentences := []string{"Rows match without " + strings.Join(shown, ", or without ") + "."}
	for _, i := range culprits {
		sentences = append(sentences, p.explain(ctx, all[i], without(i))...)
	}
	return sentences
}

// blameEmpty names the conditions that match nothing even alone.
func (p *prober) blameEmpty(ctx context.Context, all []condition) []string {
	var sentences []string
	for _, c := range all[:min(len(all), maxHintConditions)] {
		if p.find(ctx, []condition{c}) == noRows {
			sentences = append(sentences, fmt.Sprintf("No row matches %s.", c))
			sentences = append(sentences, p.explain(ctx, c, nil)...)
		}
	}
	return sentences
}
