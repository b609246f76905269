// Package preview is a change as a person is shown it: its structure, its plain text, and the words
// for classes and times. It decides nothing about a change, and imports nothing else from this module.
package preview

import (
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	heading      = "Approve this change?"
	afterHeading = "\n\n"
	indent       = "  "
)

// Preview is a change that awaits approval. None of its strings may hold a line break. Pending
// approvals are stored as its JSON.
type Preview struct {
	// Title says what would change, RowID tells that row from others of its name, and About is the
	// app's description of a function.
	Title string `json:"title"`
	RowID string `json:"row_id,omitempty"`
	About string `json:"about,omitempty"`

	// Fields are those of the one row or call, and Details further lines about them.
	Fields  []Field  `json:"fields,omitempty"`
	Details []string `json:"details,omitempty"`
	// Count is set for a change to many rows, of which Sample has the first.
	Count  int   `json:"count,omitempty"`
	Sample []Row `json:"sample,omitempty"`

	Notes []string `json:"notes,omitempty"`
	// DryRun is what a rehearsal gave, in short, and DryRunFields the same for a table.
	DryRun       string  `json:"dry_run,omitempty"`
	DryRunFields []Field `json:"dry_run_fields,omitempty"`
	// Readers says who will be able to read a new row.
	Readers string `json:"readers,omitempty"`
	// UndoWindow is how long the change can be undone. Final warns that it cannot.
	UndoWindow time.Duration `json:"undo_window,omitempty"`
	Final      bool          `json:"final,omitempty"`
	// Client is what the client that asks calls itself, if that is known.
	Client string `json:"client,omitempty"`

	// Values is a JSON object of the values behind a change that comes with only Details.
	Values json.RawMessage `json:"values,omitempty"`
}

// A Row is one of the many that a change reaches.
type Row struct {
	Name    string   `json:"n"`
	Fields  []Field  `json:"f,omitempty"`
	Details []string `json:"d,omitempty"`
}

// A Field is a column or an argument. Before is zero where there is no old value to show.
type Field struct {
	Name   string `json:"n"`
	Before Value  `json:"b,omitzero"`
	After  Value  `json:"a"`
}

// A Value is quoted and short. If it had to be cut, Full may have all of it.
type Value struct {
	Text string `json:"t"`
	Full string `json:"f,omitempty"`
}

// A Question is a Preview with what a page needs to ask about it.
type Question struct {
	Preview Preview
	// Rows yields every row of a change to many, and is nil otherwise.
	Rows iter.Seq[Row]
	// Target is the one row that the change was planned against, if it can be watched.
	Target *Target
	// Asker tells the client that asks from the user's others. Call is the same for each repeat of the
	// call, and Digest only while the data stays the same too.
	Asker, Call, Digest string
	Timeout             time.Duration
}

// A Target is a row as it was when a person was asked.
type Target struct {
	Class     string `json:"class"`
	ID        string `json:"id"`
	UpdatedAt string `json:"updated_at"`
	// ByFind means that the row was read with a query, and not with a get.
	ByFind bool `json:"by_find,omitempty"`
}

// Summary returns the Title with the row's id.
func (p Preview) Summary() string {
	if p.RowID == "" {
		return p.Title
	}
	return p.Title + " (" + p.RowID + ")"
}

// Lines returns the description, the Fields and the Details as text.
func (p Preview) Lines() []string {
	var lines []string
	if p.About != "" {
		lines = append(lines, "("+p.About+")")
	}
	return append(lines, Row{Fields: p.Fields, Details: p.Details}.lines()...)
}

func (r Row) lines() []string {
	var lines []string
	for _, field := range r.Fields {
		if field.Before.Text == "" {
			lines = append(lines, field.Name+": "+field.After.Text)
		} else {
			lines = append(lines, field.Name+": "+field.Before.Text+" → "+field.After.Text)
		}
	}
	return append(lines, r.Details...)
}

// ReadersLabel comes before the Readers.
func (p Preview) ReadersLabel() string {
	if p.Count > 1 {
		return "Who will be able to read them"
	}
	return "Who will be able to read it"
}

// Undo says whether the change can be taken back, or nothing if that needs no saying.
func (p Preview) Undo() string {
	switch {
	case p.UndoWindow > 0:
		return "You can undo this for " + InWords(p.UndoWindow) +
			", but not what the app's triggers do in response, such as sending email."
	case p.Final:
		return "This cannot be undone."
	}
	return ""
}

// Message returns the preview as plain text, for a person who has this long to answer.
func (p Preview) Message(timeout time.Duration) string {
	lines := appendIndented([]string{p.Summary()}, indent, p.Lines())
	for _, row := range p.Sample {
		lines = appendIndented(append(lines, indent+row.Name), indent+indent, row.lines())
	}
	if more := p.Count - len(p.Sample); more > 0 {
		lines = append(lines, fmt.Sprintf("%s… and %s more", indent, Number(more)))
	}
	lines = append(lines, p.Notes...)
	if p.DryRun != "" {
		lines = append(lines, "A dry run gave: "+p.DryRun)
	}
	lines = append(lines, "")
	if p.Readers != "" {
		lines = append(lines, p.ReadersLabel()+": "+p.Readers+".")
	}
	if undo := p.Undo(); undo != "" {
		lines = append(lines, undo)
	}
	deadline := "Answer within " + InWords(timeout) + "."
	if p.Client != "" {
		deadline = "Asked by " + QuoteName(p.Client) + ". " + deadline
	}
	return heading + afterHeading + strings.Join(append(lines, deadline), "\n")
}

func appendIndented(to []string, prefix string, lines []string) []string {
	for _, line := range lines {
		to = append(to, prefix+line)
	}
	return to
}

// FromMessage reads a pending approval of the first stored format, which has only text: a heading, a
// blank line, a title, indented details and then notes.
func FromMessage(message string, values json.RawMessage) Preview {
	_, body, _ := strings.Cut(message, afterHeading)
	lines := strings.Split(body, "\n")
	p := Preview{Title: lines[0], Values: values}
	for _, line := range lines[1:] {
		if detail, indented := strings.CutPrefix(line, indent); indented {
			p.Details = append(p.Details, detail)
		} else {
			p.Notes = append(p.Notes, line)
		}
	}
	return p
}

// IndentedValues returns the Values laid out for a narrow page, or "" if there are none.
func (p Preview) IndentedValues() string {
	return gjson.GetBytes(p.Values, `@pretty:{"width":30}`).Raw
}
