package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxQuotedRunes = 200
	maxDetailLines = 100
)

// Change is what a tool returns in place of changing data. The tool has made every check and has
// changed nothing. If the tier needs approval, [Agent.Execute] asks for it and then runs the tool
// again, as the caller now stands; only then does it call Apply.
type Change struct {
	// Tier decides whether approval is needed. Default: the tool's. If it is above the tool's, and
	// the tool has no Switches, then write needs [WriteTools] and admin needs [SchemaOps].
	Tier Tier
	// Summary is one line for a person, and Details are further ones. Put data in them with [Quote].
	Summary string
	Details []string
	// Before and After go in the preview as they are, so they must be within the caller's view.
	Before, After json.RawMessage
	// Rehearse, if set, is called before a person is asked, who is shown its result.
	Rehearse func(context.Context) (json.RawMessage, error)
	// State identifies what the change was planned against. If it differs after approval, the
	// change is refused.
	State string
	// Apply makes the change, and returns the tool's result. It is called at most once.
	Apply func(context.Context) (any, error)
}

// Quote returns a JSON value on one line, cut short, and with nothing that could hide or reorder
// text, so that a person cannot take it for part of the message around it.
func Quote(value json.RawMessage) string {
	parsed := gjson.ParseBytes(value)
	if parsed.Type == gjson.String {
		text, rest := cut(parsed.Str)
		return strconv.Quote(text) + rest
	}
	text, rest := cut(rawOrNull(parsed.Get("@ugly")))
	return oneLine(text) + rest
}

func rawOrNull(value gjson.Result) string { return cmp.Or(value.Raw, "null") }

// cut says how much it leaves out, since a person approves the whole.
func cut(text string) (kept, notice string) {
	runes := []rune(text)
	if len(runes) <= maxQuotedRunes {
		return text, ""
	}
	return string(runes[:maxQuotedRunes]), fmt.Sprintf("… (%d more characters)", len(runes)-maxQuotedRunes)
}

func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// previewValues is the JSON of [Proposal.Preview].
type previewValues struct {
	Tool   string          `json:"tool"`
	Args   json.RawMessage `json:"args"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	DryRun json.RawMessage `json:"dry_run,omitempty"`
}

// propose puts a change in the form in which a person is asked about it.
func (c *Call) propose(ctx context.Context, change *Change) (Proposal, error) {
	shown, err := c.previewOf(ctx, change)
	if err != nil {
		return Proposal{}, err
	}
	return Proposal{
		Tool:    c.tool.Name,
		Tier:    change.Tier,
		Message: shown.Message(),
		Preview: shown.Values,
		Digest:  c.digestOf(change),
		Timeout: c.agent.app.config.ApprovalTimeout,
	}, nil
}

// previewOf rehearses the change if it can, and returns what the person is shown.
func (c *Call) previewOf(ctx context.Context, change *Change) (preview.Preview, error) {
	shown := preview.Preview{
		Heading: fmt.Sprintf("Approve this %s action (%s)?", change.Tier, c.tool.Name),
		Summary: oneLine(change.Summary),
	}
	for _, detail := range firstLines(change.Details, maxDetailLines) {
		shown.Details = append(shown.Details, oneLine(detail))
	}
	values := previewValues{Tool: c.tool.Name, Args: c.arguments, Before: change.Before, After: change.After}
	if change.Rehearse != nil {
		result, err := within(ctx, c.tool, change.Rehearse)
		if err != nil {
			return preview.Preview{}, err
		}
		values.DryRun = result
		shown.Notes = append(shown.Notes, "A dry run gave: "+Quote(result))
	}
	var err error
	shown.Values, err = encodeResult(values)
	if len(shown.Values) > MaxResultBytes {
		return preview.Preview{}, security.Errorf(security.InvalidArgument,
			"The change is too large to show to a person: its values pass %d MiB.", MaxResultBytes>>20)
	}
	return shown, err
}

// firstLines keeps at most limit lines, and adds one that says how many more there were.
func firstLines(lines []string, limit int) []string {
	if len(lines) <= limit {
		return lines
	}
	notice := fmt.Sprintf("… and %d more", len(lines)-limit)
	return append(slices.Clone(lines[:limit]), notice)
}

func (c *Call) digestOf(change *Change) string {
	subject := fmt.Appendf(nil, "%q %q %q %q", c.agent.owner, c.tool.Name, sortedKeys(c.arguments), change.State)
	digest := sha256.Sum256(subject)
	return hex.EncodeToString(digest[:])
}

// sortedKeys lets a repeated call spell the same arguments in another order.
func sortedKeys(value json.RawMessage) string {
	return gjson.GetBytes(value, `@pretty:{"sortKeys":true}|@ugly`).Raw
}
