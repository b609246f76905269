package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/bridge"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	previewedRows = 5
	// maxFullText is for the whole of long values, in a preview and again in its list of every row.
	maxFullText = 1 << 20
)

func init() {
	bridge.QuestionOf = func(p Proposal) preview.Question { return p.question }
}

// previewValues is the JSON of [Proposal.Preview].
type previewValues struct {
	Tool   string          `json:"tool,omitempty"`
	Args   json.RawMessage `json:"args"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	DryRun json.RawMessage `json:"dry_run,omitempty"`
}

// propose puts a change in the form in which a person is asked about it.
func (c *Call) propose(ctx context.Context, change *Change) (Proposal, error) {
	arguments := withoutContent(c.arguments, change.shown.schema)
	values := previewValues{Tool: c.tool.Name, Args: arguments, Before: change.Before, After: change.After}
	if change.Rehearse != nil {
		result, err := within(ctx, c.tool, change.Rehearse)
		if err != nil {
			return Proposal{}, err
		}
		values.DryRun = result
	}
	encoded, err := encodeResult(values)
	if err != nil {
		return Proposal{}, err
	}
	if len(encoded) > MaxResultBytes {
		return Proposal{}, security.Errorf(security.InvalidArgument,
			"The change is too large to show to a person: its values pass %d MiB.", MaxResultBytes>>20)
	}
	question, err := within(ctx, c.tool, func(ctx context.Context) (preview.Question, error) {
		return c.questionOf(ctx, change, values)
	})
	if err != nil {
		return Proposal{}, err
	}
	return Proposal{
		Tool:     c.tool.Name,
		Tier:     change.Tier,
		Message:  question.Preview.Message(question.Timeout),
		Preview:  encoded,
		Digest:   question.Digest,
		Timeout:  question.Timeout,
		question: question,
	}, nil
}

func (c *Call) questionOf(ctx context.Context, change *Change, values previewValues) (preview.Question, error) {
	shown := &change.shown
	titles, err := c.titlesFor(ctx, shown)
	if err != nil {
		return preview.Question{}, err
	}
	words := &speller{titles: titles, room: maxFullText}
	p := shown.wording
	if change.Summary != shown.summary || p.Title == "" {
		p.Title = cmp.Or(oneLine(change.Summary), preview.Sentence(preview.Words(c.tool.Name)))
		p.RowID = ""
	}
	if shown.summary != "" && slices.Equal(change.Details, shown.details) {
		p.Fields, p.Details = words.fields(shown.row)
	} else {
		p.About, p.Details = "", plainLines(change.Details)
		values.Tool = ""
		p.Values, err = encodeResult(values)
	}
	p.Count, p.Sample = shown.count, shown.sample(words)
	p.Notes = plainLines(shown.notes)
	if values.DryRun != nil {
		p.DryRun, p.DryRunFields = words.dryRun(gjson.ParseBytes(values.DryRun))
	}
	p.Readers = shown.readers(c.agent.principal.UserID)
	p.UndoWindow, p.Final = shown.undoWindow, !shown.isMendable
	p.Client = c.clientName()
	return preview.Question{
		Preview: p,
		Rows:    shown.listed(titles),
		Target:  shown.watched(),
		Asker:   c.asker(),
		Call:    c.digestOf(""),
		Digest:  c.digestOf(change.State + c.dates.state()),
		Timeout: c.agent.app.config.ApprovalTimeout,
	}, err
}

// each yields the one row of a change, or its many.
func (s *shownChange) each() iter.Seq[shownRow] {
	if s.rows == nil {
		return slices.Values([]shownRow{s.row})
	}
	return s.rows
}

func (s *shownChange) sample(words *speller) []preview.Row {
	if s.rows == nil {
		return nil
	}
	var sample []preview.Row
	for row := range s.rows {
		sample = append(sample, words.listed(s.class, row))
		if len(sample) == previewedRows {
			break
		}
	}
	return sample
}

func (s *shownChange) listed(titles map[security.Pointer]string) iter.Seq[preview.Row] {
	if s.rows == nil {
		return nil
	}
	return func(yield func(preview.Row) bool) {
		words := &speller{titles: titles, room: maxFullText}
		for row := range s.rows {
			if !yield(words.listed(s.class, row)) {
				return
			}
		}
	}
}

// readers goes by the first new row, since one caller's new rows of a class all get the same ACL.
func (s *shownChange) readers(userID string) string {
	for row := range s.each() {
		if row.isNew {
			return spellReaders(s.class, row.acl, userID)
		}
	}
	return ""
}

func (s *shownChange) watched() *preview.Target {
	if s.target == nil {
		return nil
	}
	updatedAt := gjson.Get(string(s.target.stored), "updatedAt").Str
	if updatedAt == "" {
		return nil
	}
	view := s.target.view
	return &preview.Target{
		Class: view.Class(), ID: s.target.id, UpdatedAt: updatedAt, ByFind: view.Operation() != security.Get,
	}
}

// titlesFor reads the titles of the rows that a change's pointers name, under the caller's own Views.
func (c *Call) titlesFor(ctx context.Context, shown *shownChange) (map[security.Pointer]string, error) {
	var words speller
	for row := range shown.each() {
		words.fields(row)
		if len(words.met) == maxNamedRows {
			break
		}
	}
	titles := map[security.Pointer]string{}
	byClass := idsByClass(words.met)
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		// Rows that the caller cannot read go by their ids.
		if _, err := c.access.Locating(class, 1); err != nil {
			continue
		}
		rows, err := c.locate(ctx, class, byClass[class], nil)
		if isRefusedRead(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for id, row := range rows {
			titles[security.Pointer{Class: class, ID: id}] = titleOf(row.shown)
		}
	}
	return titles, nil
}

// clientName returns what the client that makes the call goes by, or "".
func (c *Call) clientName() string {
	return preview.ClientName(cmp.Or(c.agent.caller.Client.Name, c.request.ClientName))
}

// asker tells one of a user's clients from another: by its grant, or else by its session token and name.
func (c *Call) asker() string {
	caller := &c.agent.caller
	if caller.Client.ID != "" {
		return caller.Client.ID
	}
	var token string
	if caller.Scope.kind == sessionScope {
		token = caller.Scope.token
	}
	return hexDigest(fmt.Appendf(nil, "%q %q", token, c.clientName()))
}

func (c *Call) digestOf(state string) string {
	subject := fmt.Appendf(nil, "%q %q %q %q", c.agent.owner, c.tool.Name, sortedKeys(c.arguments), state)
	return hexDigest(append(subject, c.agent.onBehalfOf()...))
}

// onBehalfOf tells apart the users, roles and tenants for which one principal acts. It is empty if the
// principal says it all.
func (a *Agent) onBehalfOf() string {
	var text string
	if a.principal.UserID != "" && (a.caller.Identity != "" || a.caller.Principal != "") {
		text += fmt.Sprintf(" user %q", a.principal.UserID)
	}
	if a.caller.Scope.kind == roleScope {
		text += fmt.Sprintf(" role %q", a.caller.Scope.subject)
	}
	for _, grant := range a.caller.Tenancy {
		text += fmt.Sprintf(" tenants %q %t %q", grant.Tenants, grant.Bypass, grant.Classes)
	}
	return text
}

func hexDigest(subject []byte) string {
	digest := sha256.Sum256(subject)
	return hex.EncodeToString(digest[:])
}

// sortedKeys lets a repeated call spell the same arguments in another order, unless the order decides
// what they mean.
func sortedKeys(value json.RawMessage) string {
	if mayRepeatKey(gjson.ParseBytes(value), 0) {
		return string(value)
	}
	return gjson.GetBytes(value, `@pretty:{"sortKeys":true}|@ugly`).Raw
}

// mayRepeatKey reports whether an object has a key twice, so that a reader takes the first or the last.
// It ignores case, as encoding/json does.
func mayRepeatKey(value gjson.Result, depth int) bool {
	const maxDepth = 64
	if value.Type != gjson.JSON {
		return false
	}
	if depth > maxDepth {
		return true
	}
	seen := map[string]bool{}
	for key, member := range value.ForEach {
		name := strings.ToLower(strings.ToUpper(key.Str))
		if seen[name] || mayRepeatKey(member, depth+1) {
			return true
		}
		seen[name] = value.IsObject()
	}
	return false
}
