package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Hardening is what is done about text in the app's data that could steer a model. Markers are
// defused whatever it says.
type Hardening struct {
	// Provenance adds _source to each row: the class, the tool and the row's id.
	Provenance bool `json:"provenance,omitempty"`

	// StrictMarkers refuses a result that holds a marker, in place of defusing it.
	StrictMarkers bool `json:"strict_markers,omitempty"`

	// Canaries are phrases that give a prompt injection away. A result that holds one causes an event.
	Canaries []string `json:"canaries,omitempty"`

	// CanaryRegexps are canaries in RE2 syntax, which are far slower than phrases.
	CanaryRegexps []string `json:"canary_regexps,omitempty"`

	// CanaryAction says whether a result with a canary is only logged, or also refused. Default: log.
	CanaryAction string `json:"canary_action,omitempty"`
}

// The values of CanaryAction.
const (
	canaryLog    = "log"
	canaryRefuse = "refuse"
)

// Check reports the first mistake in the settings, or in the policy's descriptions under them.
func (h Hardening) Check(policy *security.Policy) error {
	canaries, err := security.NewCanaries(h.Canaries, h.CanaryRegexps)
	if err != nil {
		return err
	}
	marked, _ := policy.ReviewSchemaText()
	switch {
	case h.CanaryAction != "" && h.CanaryAction != canaryLog && h.CanaryAction != canaryRefuse:
		return errors.New("canary_action must be log or refuse")
	case h.CanaryAction != "" && canaries == nil:
		return errors.New("canary_action needs a canary or a canary_regexp")
	case h.StrictMarkers && marked != nil:
		return fmt.Errorf("strict_markers refuses the marker in %s: take it out", marked[0])
	}
	return nil
}

// SchemaText returns the operator's description of something, cleaned and wrapped as
// [security.SchemaText] does. It must be a whole string of the result, or its tags are defused.
func (c *Call) SchemaText(text string) string {
	wrapped := security.SchemaText(text)
	if wrapped == "" {
		return ""
	}
	if c.schemaTexts == nil {
		c.schemaTexts = map[string]bool{}
	}
	c.schemaTexts[wrapped] = true
	return wrapped
}

// Source returns the _source of something that comes from one row, or nil if provenance is off.
// An empty id is given as null.
func (c *Call) Source(class, id string) json.RawMessage {
	if !c.agent.app.config.Hardening.Provenance {
		return nil
	}
	source := rowSource{Class: class, Tool: c.tool.Name}
	if id != "" {
		source.ObjectID = &id
	}
	encoded, _ := json.Marshal(source) // Strings always encode.
	return encoded
}

type rowSource struct {
	Class    string  `json:"class"`
	Tool     string  `json:"tool"`
	ObjectID *string `json:"object_id"`
}

// Cite adds _source to a row of a class, if provenance is on.
func (c *Call) Cite(class string, row json.RawMessage) json.RawMessage {
	if !c.agent.app.config.Hardening.Provenance {
		return row
	}
	const sourceBytes = 128
	var cited compactjson.Object
	cited.Grow(len(row) + sourceBytes)
	var id string
	for key, value := range compactjson.Members(string(row)) {
		name := compactjson.Unquote(key)
		if name == "objectId" {
			id = compactjson.Unquote(value)
		}
		// A pipeline could name a column _source, and fill it from the data.
		if name != "_source" {
			cited.Add(name, value)
		}
	}
	cited.Add("_source", string(c.Source(class, id)))
	return cited.Finish()
}

// screen is the last gate, which every result passes. A marker is looked for in the whole result,
// not row by row, because a table or a chunk can put one together by joining lines.
func (c *Call) screen(ctx context.Context, result json.RawMessage, changed bool) (json.RawMessage, error) {
	if err := c.checkCanaries(ctx, result, changed); err != nil {
		return nil, err
	}
	result, marked := security.DefuseJSON(result, c.schemaTexts)
	if marked && c.agent.app.config.Hardening.StrictMarkers {
		return nil, withheld(holdsMarker, changed)
	}
	return result, nil
}

// ScreenRow does to a row what [Agent.Execute] does to a result, for rows that leave some other way. Only the
// first canary of a call causes an event.
func (c *Call) ScreenRow(ctx context.Context, row json.RawMessage) (json.RawMessage, error) {
	hardening := &c.agent.app.config.Hardening
	if c.reportedCanary == "" || hardening.CanaryAction == canaryRefuse {
		if err := c.checkCanaries(ctx, row, false); err != nil {
			return nil, err
		}
		c.reportedCanary = c.canary
	}
	row, marked := security.DefuseValue(row)
	if marked && hardening.StrictMarkers {
		return nil, withheld(holdsMarker, false)
	}
	return row, nil
}

// checkCanaries reports a canary that the call has not reported yet, and refuses one if the operator wants that.
func (c *Call) checkCanaries(ctx context.Context, encoded json.RawMessage, changed bool) error {
	app := c.agent.app
	c.canary = app.canaries.Find(encoded)
	if c.canary == "" {
		return nil
	}
	if c.canary != c.reportedCanary {
		app.emit(ctx, c.injectionEvent)
	}
	if app.config.Hardening.CanaryAction == canaryRefuse {
		return withheld(holdsCanary, changed)
	}
	return nil
}

// PassesScreening reports whether a result could hold the text without being withheld. It is for what a
// tool adds unasked, which must not cost the caller the answer. A canary that is kept out is still reported.
func (c *Call) PassesScreening(ctx context.Context, text string) bool {
	app := c.agent.app
	encoded, _ := json.Marshal(text) // Strings always encode.
	if app.config.Hardening.CanaryAction == canaryRefuse {
		c.canary = app.canaries.Find(encoded)
		if c.canary != "" {
			app.emit(ctx, c.injectionEvent)
			return false
		}
	}
	return !app.config.Hardening.StrictMarkers || security.Defuse(text) == text
}

// What a result can be withheld for.
const (
	holdsCanary = "text that the operator treats as a prompt injection"
	holdsMarker = "one of the markers that set data apart from instructions"
)

func withheld(what string, changed bool) error {
	if changed {
		return security.Errorf(security.SecurityBlocked,
			"The change was made, so do not repeat it. Its result is withheld: it holds %s.", what)
	}
	return security.Errorf(security.SecurityBlocked,
		"The result is withheld: it holds %s. Ask for other rows, or for fewer fields with keys.", what)
}

// defused covers the messages that quote the app, such as an error thrown by Cloud Code.
func defused(failure *security.Error) *security.Error {
	message := security.Defuse(failure.Message)
	if message == failure.Message {
		return failure
	}
	safe := *failure
	safe.Message = message
	return &safe
}

// PromptInjection is the Event of a result that holds a canary.
type PromptInjection struct {
	Agent, Tool, Class string
	// Phrase is the canary as it was configured, never the text that matched it.
	Phrase string

	call *Call
}

func (c *Call) injectionEvent() Event {
	class, _ := c.describeArguments()
	return &PromptInjection{
		Agent:  c.agent.factory.definition.Name,
		Tool:   c.tool.Name,
		Class:  class,
		Phrase: c.canary,
		call:   c,
	}
}

// Name implements [Event].
func (*PromptInjection) Name() string { return "parse.agent.prompt_injection_detected" }

// AppendAttrs implements [Event].
func (e *PromptInjection) AppendAttrs(to []slog.Attr) []slog.Attr {
	attrs := append(attrList(to), slog.String("tool", e.Tool), slog.String("phrase", e.Phrase))
	attrs.text("class_name", e.Class)
	attrs.caller(e.call)
	return attrs
}
