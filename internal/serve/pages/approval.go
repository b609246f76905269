package pages

import (
	"html/template"
	"iter"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
)

var (
	approvalSignInTemplate = inLayout("approval_sign_in.html")
	approvalTemplate       = inLayout("approval.html")
)

// ApprovalSignIn comes before [Approval], and shows nothing of the change.
type ApprovalSignIn struct {
	Form Form
}

func (ApprovalSignIn) title() string                { return "Sign in to review a change" }
func (ApprovalSignIn) template() *template.Template { return approvalSignInTemplate }

// Approval shows a change, and asks whether it may be made.
type Approval struct {
	Form   Form
	Change preview.Preview
	// Rows are all those of a change to many. They are read once.
	Rows     iter.Seq[preview.Row]
	Deadline Moment
}

func (a Approval) title() string              { return a.Change.Title }
func (Approval) template() *template.Template { return approvalTemplate }

// A Table is the fields of one row or of many.
type Table struct {
	Caption string
	// Compares gives it a column of old values.
	Compares bool
	Rows     iter.Seq[preview.Row]
}

// First is the table that comes before the buttons, or nil if there is nothing to put in it.
func (a Approval) First() *Table {
	rows := a.Change.Sample
	caption := "The rows"
	switch {
	case len(a.Change.Fields) > 0:
		rows, caption = []preview.Row{{Fields: a.Change.Fields}}, "The values"
	case len(rows) == 0:
		return nil
	case a.Every() != nil:
		caption = "The first " + preview.Number(len(rows)) + " rows"
	}
	return &Table{Caption: caption, Compares: slices.ContainsFunc(rows, hasOldValue), Rows: slices.Values(rows)}
}

// Every is the table of every row, or nil if the first has them all.
func (a Approval) Every() *Table {
	if a.Change.Count <= len(a.Change.Sample) || a.Rows == nil {
		return nil
	}
	caption := "All " + preview.Number(a.Change.Count) + " rows"
	return &Table{Caption: caption, Compares: slices.ContainsFunc(a.Change.Sample, hasOldValue), Rows: a.Rows}
}

// DryRun is the table of what a rehearsal gave, or nil.
func (a Approval) DryRun() *Table {
	if len(a.Change.DryRunFields) == 0 {
		return nil
	}
	return &Table{Caption: "A dry run gave", Rows: slices.Values([]preview.Row{{Fields: a.Change.DryRunFields}})}
}

func hasOldValue(row preview.Row) bool {
	return slices.ContainsFunc(row.Fields, func(field preview.Field) bool { return field.Before.Text != "" })
}

// Columns is how many the table has.
func (t Table) Columns() int {
	if t.Compares {
		return 3
	}
	return 2
}
