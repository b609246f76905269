// Package preview is a change as a person is shown it, and the one text form in which it is sent
// and stored. It decides nothing about a change, and imports nothing else from this module.
package preview

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	afterHeading = "\n\n"
	detailIndent = "  "
)

// Preview is a change that awaits approval. None of its strings may hold a line break.
type Preview struct {
	// Heading is the question.
	Heading string
	// Summary says what would change, and Details list its parts.
	Summary string
	Details []string
	// Notes follow the details, and must not start with a space.
	Notes []string
	// Values is a JSON object that holds every value in full. It may be empty.
	Values json.RawMessage
}

// Message returns all but the Values as plain text. Clients receive this form, and pending
// approvals are sealed in it, so it must not change.
func (p Preview) Message() string {
	lines := []string{p.Summary}
	for _, detail := range p.Details {
		lines = append(lines, detailIndent+detail)
	}
	lines = append(lines, p.Notes...)
	return p.Heading + afterHeading + strings.Join(lines, "\n")
}

// Decode returns the Preview that has this [Preview.Message] and these Values. It goes by the
// layout alone, so the wording is free to change.
func Decode(message string, values json.RawMessage) Preview {
	heading, body, _ := strings.Cut(message, afterHeading)
	lines := strings.Split(body, "\n")
	p := Preview{Heading: heading, Summary: lines[0], Values: values}
	for _, line := range lines[1:] {
		if detail, indented := strings.CutPrefix(line, detailIndent); indented {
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
