package tools

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// explain says why a condition matches none of the rows that meet the others, if it can tell.
func (p *prober) explain(ctx context.Context, c condition, others []condition) []string {
	if ctx.Err() != nil {
		return nil
	}
	if c.key == "$or" {
		return p.explainBranches(ctx, c.value, others)
	}
	field, err := p.view.Comparable(c.column())
	if err != nil {
		return nil
	}
	if _, rest, isDotted := strings.Cut(c.key, "."); isDotted && field.TargetClass != "" {
		return p.explainRelated(ctx, field.TargetClass, []condition{{key: rest, value: c.value}})
	}
	if query := c.value.Get("$inQuery"); query.IsObject() {
		return p.explainRelated(ctx, query.Get("className").Str, conjuncts(query.Get("where")))
	}
	path := security.Path{Field: field, Inside: strings.Split(c.key, ".")[1:]}
	for _, fix := range p.fixes(c, path) {
		if p.find(ctx, append(slices.Clip(others), fix.condition)) == someRows {
			return []string{fmt.Sprintf("%s, so try %s.", fix.reason, fix.condition)}
		}
	}
	if near := p.nearValues(ctx, c, path, others); near != nil {
		return []string{fmt.Sprintf("Did you mean %s for %s?", strings.Join(near, " or "), c.key)}
	}
	if field.Type == security.TypePointer && p.namesNoRow(ctx, c, field.TargetClass) {
		return []string{fmt.Sprintf(`%s takes the object id of a %s, and you can read none with that id. `+
			`To go by another field, use {%[1]q:{"$inQuery":{"className":%[2]q,"where":{…}}}}.`,
			c.key, field.TargetClass)}
	}
	return p.explainUnset(ctx, c, path, others)
}

// explainBranches explains the branches of an $or that are one condition each.
func (p *prober) explainBranches(ctx context.Context, list gjson.Result, others []condition) []string {
	var sentences []string
	branches := list.Array()
	for _, branch := range branches[:min(len(branches), maxCulprits)] {
		if conditions := conjuncts(branch); len(conditions) == 1 {
			sentences = append(sentences, p.explain(ctx, conditions[0], others)...)
		}
	}
	return slices.Compact(sentences)
}

// explainRelated explains conditions that match no row of a second class, under that class's own View.
func (p *prober) explainRelated(ctx context.Context, class string, conditions []condition) []string {
	view, err := p.view.Access().View(class, security.Find)
	if err != nil {
		return nil
	}
	inner := p.on(view)
	if inner.find(ctx, conditions) != noRows {
		return nil
	}
	sentences := []string{fmt.Sprintf("No row of %s matches.", view.Class())}
	if len(conditions) == 1 {
		return append(sentences, inner.explain(ctx, conditions[0], nil)...)
	}
	return append(sentences, inner.blameEach(ctx, conditions)...)
}

// fix is a condition that the caller may have meant, and what is so if it matches.
type fix struct {
	condition condition
	reason    string
}

// fixes returns the rewritings of a condition that are worth a query.
func (p *prober) fixes(c condition, path security.Path) []fix {
	operand := c.operand()
	unset := c.key + " is unset on some rows"
	var fixes []fix
	add := func(value, reason string) { fixes = append(fixes, fix{c.with(value), reason}) }
	switch {
	case operand.Type == gjson.False && !path.Nested():
		add(notTrue, unset)
	case slices.Contains([]string{"false", "0", `""`}, operand.Raw):
		add(fmt.Sprintf(`{"$in":[%s,null]}`, operand.Raw), unset)
	case operand.Raw == "null" && path.Field.Type == security.TypeString:
		add(`""`, c.key+" is empty text on some rows")
	case operand.Get("$exists").Type == gjson.False:
		add("null", c.key+" is null on some rows")
	case operand.Get("$regex").Type == gjson.String && !operand.Get("$options").Exists():
		add(fmt.Sprintf(`{"$regex":%s,"$options":"i"}`, operand.Get("$regex").Raw), "The case differs")
	case operand.Str == "me" && p.call.Agent().Identity().UserID != "":
		add(jsonText(p.call.Agent().Identity().UserID), `"me" stands for you only in a pointer field`)
	}
	fixes = append(fixes, respellings(c, path)...)
	if retyped, ok := otherType(operand); ok && path.Nested() {
		add(retyped, c.key+" holds another type")
	}
	return fixes
}

// respellings returns the fixes for a pattern between slashes, for a pattern that is meant for Dates,
// and for a day or month that is meant for the start of a String.
func respellings(c condition, path security.Path) []fix {
	operand := c.operand()
	pattern := operand.Get("$regex").Str
	slashed, isSlashed := extjson.Slashed(pattern)
	if isSlashed && slashed.IsLiteral {
		pattern = slashed.Source
	}
	period := strings.TrimRight(strings.TrimPrefix(pattern, "^"), "-T.*")
	switch {
	case isSlashed && !slashed.IsLiteral:
		bare := `{"$regex":` + jsonText(slashed.Source)
		const reason = "The slashes are part of the pattern"
		return []fix{{c.with(bare + "}"), reason}, {c.with(bare + `,"$options":"i"}`), reason}}
	case path.Nested() && isoPeriod.MatchString(period):
		return []fix{{c.with(jsonText(period)), c.key + " holds Dates, which no pattern matches"}}
	case path.Field.Type == security.TypeString && isoPeriod.MatchString(operand.Str):
		return []fix{{c.with(`{"$regex":` + jsonText("^"+operand.Str) + "}"), c.key + " holds longer text"}}
	}
	return nil
}

// isoPeriod matches a year, a month or a day.
var isoPeriod = regexp.MustCompile(`^(19|20)\d\d(-\d\d){0,2}$`)

// otherType returns a number or a boolean as text, and such text as what it spells.
func otherType(operand gjson.Result) (string, bool) {
	isLiteral := func(value gjson.Result) bool { return value.Type == gjson.Number || value.IsBool() }
	if isLiteral(operand) {
		return jsonText(operand.Raw), true
	}
	return operand.Str, gjson.Valid(operand.Str) && isLiteral(gjson.Parse(operand.Str))
}

// namesNoRow reports whether a pointer is compared with text that is the id of no row that the caller finds.
func (p *prober) namesNoRow(ctx context.Context, c condition, class string) bool {
	id := c.operand()
	if id.Type != gjson.String || id.Str == "me" || strings.Contains(id.Str, "$") {
		return false
	}
	view, err := p.view.Access().WithoutCanonicalFilters().View(class, security.Find)
	return err == nil && p.on(view).find(ctx, []condition{{key: "objectId", value: id}}) == noRows
}

// explainUnset reports a field that no row has. Inside a list or an Object, it says what is there instead.
func (p *prober) explainUnset(ctx context.Context, c condition, path security.Path, others []condition) []string {
	if isAlwaysPresent(path.Field.Name) {
		return nil
	}
	isSet := c.with(`{"$ne":null}`)
	if path.Nested() {
		isSet = c.with(`{"$exists":true}`)
	}
	if p.find(ctx, append(slices.Clip(others), isSet)) != noRows {
		return nil
	}
	sentences := []string{c.key + " is unset on every row."}
	if len(others) > 0 {
		sentences = []string{c.key + " is unset on every row that meets the other conditions."}
	}
	if len(path.Inside) == 0 {
		return sentences
	}
	if !p.spend(ctx) {
		return sentences
	}
	contents, err := p.call.Contents(ctx, p.view, path.Field.Name)
	if err != nil || !contents.Knows(path.Field.Name) {
		return sentences
	}
	return append(sentences, fmt.Sprintf("%s holds %s.", path.Field.Name, contents.Describe(path.Field.Name)))
}
