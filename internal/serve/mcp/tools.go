package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

type toolEntry struct {
	Name         string          `json:"name"`
	Title        string          `json:"title"`
	Description  string          `json:"description"`
	InputSchema  json.RawMessage `json:"inputSchema"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	Annotations  annotations     `json:"annotations"`
	Meta         struct {
		Category string   `json:"category"`
		UI       *toolApp `json:"ui,omitempty"`
	} `json:"_meta"`
}

// annotations spells out hints that the protocol gives defaults, and repeats the title, because the
// connector directories look for each of them here.
type annotations struct {
	Title       string `json:"title"`
	ReadOnly    bool   `json:"readOnlyHint"`
	Destructive bool   `json:"destructiveHint"`
	Idempotent  *bool  `json:"idempotentHint,omitempty"`
	OpenWorld   bool   `json:"openWorldHint"`
}

func annotate(tool *agent.Tool, effect agent.Effect) annotations {
	hints := annotations{
		Title:       tool.DisplayTitle(),
		ReadOnly:    effect == agent.Reads,
		Destructive: effect != agent.Reads && effect != agent.Creates,
		OpenWorld:   tool.OpenWorld || effect == agent.Unknown,
	}
	if !hints.ReadOnly {
		hints.Idempotent = new(effect == agent.Overwrites)
	}
	return hints
}

// entryKey is all that a tool's entry depends on.
type entryKey struct {
	listing agent.Listing
	hasApp  bool
}

func (s *settings) toolEntry(listing agent.Listing, showsApps bool) encoded {
	key := entryKey{listing: listing, hasApp: showsApps && listing.Tool.DrawsChart}
	cached, _ := s.toolEntries.Load(key)
	if members, ok := cached.(encoded); ok {
		return members
	}
	tool := listing.Tool
	entry := toolEntry{
		Name:        tool.Name,
		Title:       tool.DisplayTitle(),
		Description: tool.Description,
		InputSchema: listing.InputSchema(),
		Annotations: annotate(tool, listing.Effect),
	}
	// A host that is told of an output schema refuses a result without structuredContent.
	if !s.OmitStructuredContent {
		entry.OutputSchema = tool.OutputSchema
	}
	entry.Meta.Category = tool.Category
	if key.hasApp {
		entry.Meta.UI = chartApp()
	}
	members := encodeMembers(entry)
	s.toolEntries.Store(key, members)
	return members
}

// A toolList is written by hand, so that each entry is encoded once and not for every request.
type toolList []encoded

func (list toolList) writeMembers(b *bytes.Buffer) {
	b.WriteString(`"tools":[`)
	for _, entry := range list {
		separate(b)
		b.WriteByte('{')
		addEncoded(b, entry)
		b.WriteByte('}')
	}
	b.WriteByte(']')
}

func (x *exchange) listTools(_ context.Context, m *message) (result, error) {
	if err := refuseCursor(m.params); err != nil {
		return result{}, err
	}
	category, err := stringParam(m.params, "category")
	if err != nil {
		return result{}, err
	}
	tools := x.agent.Tools()
	showsApps := x.showsApps(m)
	list := make(toolList, 0, len(tools))
	for _, tool := range tools {
		if category == "" || strings.EqualFold(category, tool.Category) {
			list = append(list, x.settings.toolEntry(x.agent.Listing(tool), showsApps))
		}
	}
	return result{fields: list}, nil
}

func (x *exchange) callTool(ctx context.Context, m *message) (result, error) {
	var name, arguments gjson.Result
	if err := pick(m.params, []string{"name", "arguments"}, &name, &arguments); err != nil {
		return result{}, err
	}
	if name.Str == "" {
		return result{}, invalidParams(`tools/call needs "name", the name of a tool.`)
	}
	if arguments.Type == gjson.Null {
		arguments.Raw = "{}"
	}
	// The name is copied because logs and metrics may keep it, and with it the whole body.
	output, err := x.execute(ctx, m, strings.Clone(name.Str), json.RawMessage(arguments.Raw))
	if question, ok := errors.AsType[*inputRequired](err); ok {
		return result{fields: question, needsInput: true}, nil
	}
	if refused, ok := errors.AsType[*rpcError](err); ok {
		return result{}, refused
	}
	switch {
	case err == nil:
		return result{fields: output, meta: output.meta}, nil
	case errors.Is(err, agent.ErrUnknownTool):
		return result{}, invalidParams("%s", fault.AsError(err).Message)
	}
	x.reportRefusal(err)
	return toolFailure(fault.AsError(err)), nil
}

// execute runs a tool for the request m, with progress if m asks for it and the client can take it.
func (x *exchange) execute(
	ctx context.Context, m *message, tool string, arguments json.RawMessage,
) (*toolOutput, error) {
	output := &toolOutput{structured: !x.settings.OmitStructuredContent}
	request := agent.Request{Tool: tool, Arguments: arguments, CorrelationID: x.session.id, OnImage: output.addImage}
	request.MaxResultBytes = x.hostOf(m).maxResultBytes()
	if tool == chartTool && x.showsApps(m) {
		request.OnAppData = output.setAppData
	}
	approval, err := x.attachApprover(&request, m)
	if err != nil {
		return nil, err
	}
	if token := m.progressToken(); token != "" && x.reply.accepts.stream {
		p := startProgress(&x.reply, token)
		defer p.stop()
		request.Progress = p.report
		approval.writing = &p.mu
	}
	output.compact, err = x.agent.Execute(ctx, request)
	if approval.deferred != nil && errors.Is(err, agent.ErrApprovalDeferred) {
		return nil, approval.deferred
	}
	return output, approval.advise(err)
}

// A toolOutput is written by hand, so that a large result is copied and not scanned twice more.
type toolOutput struct {
	compact    json.RawMessage
	structured bool
	images     []imageContent
	// meta is nil, or what the result has for an app.
	meta any
}

type imageContent struct {
	Type     string `json:"type"`
	Data     []byte `json:"data"`
	MIMEType string `json:"mimeType"`
}

// addImage leaves structuredContent out, since some hosts show the model nothing else when it is there.
func (o *toolOutput) addImage(image agent.Image) {
	o.images = append(o.images, imageContent{Type: "image", Data: image.Data, MIMEType: image.MIMEType})
	o.structured = false
}

func (o *toolOutput) writeMembers(b *bytes.Buffer) {
	b.WriteString(`"content":[{"type":"text","text":`)
	writeQuoted(b, o.compact)
	b.WriteByte('}')
	for _, image := range o.images {
		b.WriteByte(',')
		writeJSON(b, image)
	}
	b.WriteString(`],"isError":false`)
	if o.structured {
		b.WriteString(`,"structuredContent":`)
		b.Write(o.compact)
	}
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func text(s string) textContent { return textContent{"text", s} }

type failureResult struct {
	Content   []textContent `json:"content"`
	IsError   bool          `json:"isError"`
	Cancelled bool          `json:"cancelled,omitempty"`
}

type failureMeta struct {
	Code       fault.Code     `json:"parse.error_code"`
	RetryAfter float64        `json:"parse.retry_after,omitempty"`
	Details    *fault.Details `json:"parse.details,omitempty"`
}

// toolFailure is a result rather than a protocol error, so that the model reads it and can
// correct its call.
func toolFailure(failure *fault.Error) result {
	return result{
		fields: failureResult{
			Content:   []textContent{text(failure.Message)},
			IsError:   true,
			Cancelled: failure.Code == fault.Cancelled,
		},
		meta: failureMeta{Code: failure.Code, RetryAfter: seconds(failure.RetryAfter), Details: failure.Details},
	}
}
