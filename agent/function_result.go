package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/redact"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// resultOverhead is room for what surrounds a function's result.
	resultOverhead = 1 << 10
	maxErrorText   = 1000
	// shapingCopies is how many copies of a result are alive at once while it is shaped.
	shapingCopies = 3
)

type methodResult struct {
	// methodTarget is nil for a function, whose tool says which it is.
	*methodTarget
	DryRun bool            `json:"dry_run,omitempty"`
	Result json.RawMessage `json:"result"`
	// SecretKeys names what the result lost for sounding like a secret.
	SecretKeys []string          `json:"withheld_keys,omitempty"`
	Cuts       []compactjson.Cut `json:"cut,omitempty"`
	Note       string            `json:"note,omitempty"`
}

// present turns what a function returned into what the caller is given.
func (in *invocation) present(ctx context.Context, returned json.RawMessage, dryRun bool) (methodResult, error) {
	if err := in.reportedFailure(gjson.ParseBytes(returned)); err != nil {
		return methodResult{}, err
	}
	if err := load.Keep(ctx, load.Rows, shapingCopies*len(returned)); err != nil {
		return methodResult{}, err
	}
	result := methodResult{methodTarget: in.target(), DryRun: dryRun, Result: json.RawMessage("null")}
	shaped, unjudged, err := in.shaper.Shape(returned)
	if err != nil {
		return in.withhold(ctx, result, err)
	}
	if current := attemptOf(ctx); current.claim != nil {
		current.returned = rowsShownIn(gjson.ParseBytes(shaped), current.returned)
	}
	rules := redact.Rules{
		Echoes:          &in.echoes,
		Fields:          in.method.ResultFields,
		DropsSecretKeys: in.view == nil && len(in.method.ResultFields) == 0,
		Declared:        in.returnsClass,
	}
	result.Result, result.SecretKeys = rules.Result(shaped)
	in.fit(&result)
	if unjudged != nil {
		in.call.agent.app.config.Logger.WarnContext(ctx,
			"a result lost rows: name their class in returns, and return them with the columns that policy reads",
			"function", in.method.Name, "classes", unjudged)
		result.Note = strings.TrimSpace(result.Note + " The result is incomplete: it had rows to which policy " +
			"cannot be applied, and they are left out. The operator's log says more.")
	}
	return result, nil
}

func (in *invocation) returnsClass(class string) bool {
	return slices.ContainsFunc(in.method.Returns, func(returned security.Returned) bool {
		return returned.Class == class || names.IsSystemClass(class) && "_"+returned.Class == class
	})
}

// reportedFailure returns the error that a result holds under the error key, if any.
func (in *invocation) reportedFailure(result gjson.Result) error {
	if in.method.ErrorKey == "" || !result.IsObject() {
		return nil
	}
	failure := result.Get(gjson.Escape(in.method.ErrorKey))
	if slices.Contains([]string{"", "null", "false", "0", `""`, "[]", "{}"}, failure.Raw) {
		return nil
	}
	if failure.IsArray() {
		failure = failure.Get("0")
	}
	// Anything but a message could hold rows.
	text := cmp.Or(failure.Str, failure.Get("message").Str, result.Get("message").Str, "it gave no reason")
	if failure.Type == gjson.Number {
		text = "code " + failure.Raw + ", " + text
	}
	text = in.echoes.Text(text)
	if kept := compactjson.Prefix(text, maxErrorText); kept != text {
		text = kept + "…"
	}
	return security.Errorf(security.ParseError, "%s failed: %s", in.method.Name, text)
}

// withhold answers for a result to which policy cannot be applied.
func (in *invocation) withhold(ctx context.Context, result methodResult, cause error) (methodResult, error) {
	const why = "it is not in the form that the operator declared, so policy cannot be applied to it"
	cause = fmt.Errorf("the result of %s does not fit its returns: %w", in.method.Name, cause)
	if result.DryRun || Tier(in.method.Permission) == Readonly {
		refusal := security.Denied(security.UnenforceableScope,
			"The result of %s is withheld: %s. The operator's log says more.", in.method.Name, why)
		refusal.Cause = cause
		return methodResult{}, refusal
	}
	// An error would have the caller run it again.
	in.call.agent.app.config.Logger.ErrorContext(ctx, "a result is withheld", "cause", cause.Error())
	result.Note = "The function ran, so do not repeat it. Its result is withheld: " + why + "."
	return result, nil
}

// fit cuts a result to the limit on tokens. Lists and texts lose their ends.
func (in *invocation) fit(result *methodResult) {
	const leastRoom = 64
	budget := in.call.ResultBudget()
	room := max(budget-resultOverhead, budget/2, leastRoom)
	size := len(result.Result)
	if size <= room {
		return
	}
	whole := gjson.ParseBytes(result.Result)
	if in.view != nil && whole.Type == gjson.String {
		result.Result = json.RawMessage("null")
		result.Note = fmt.Sprintf("The method ran. Its result is left out: it has %d characters, and the limit is %d.",
			size, room)
		return
	}
	fitted, cuts := compactjson.Fit(whole, room)
	result.Result = json.RawMessage(fitted)
	// The outermost cuts come last, and say most.
	slices.Reverse(cuts)
	for _, cut := range cuts[:min(len(cuts), maxCutsShown)] {
		cut.Path = compactjson.Prefix(cut.Path, maxCutPath)
		result.Cuts = append(result.Cuts, cut)
	}
	advice := "Ask for less, if its arguments allow."
	if Tier(in.method.Permission) != Readonly && !result.DryRun {
		advice = "The function ran, so do not repeat it."
	}
	result.Note = "The result is too long, and is incomplete: cut says how much of each part is kept. " + advice
}
