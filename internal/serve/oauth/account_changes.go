package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

// The account page lists and undoes changes with the tools themselves, so the same gates apply.
const (
	listTool = "list_changes"
	undoTool = "undo_change"

	maxListedChanges = 20
	// undoTimeout is how long the browser waits. An undo that has begun by then goes on without it.
	undoTimeout = 45 * time.Second
	// accountClient stands for the client of an undo that is made here.
	accountClient = "Account page"
)

// Agents lets the account page act as its user.
type Agents interface {
	// Admit returns the agents that would serve the user of a session.
	Admit(r *http.Request, sessionToken string) ([]*agent.Agent, error)
	// Execute runs a call within its caller's share of the server.
	Execute(context.Context, *agent.Agent, agent.Request) (json.RawMessage, error)
}

// A listedChange is a change with the agent that lists it.
type listedChange struct {
	journal.Summary
	agent *agent.Agent
}

// fillChanges leaves the rest of the page working if the changes cannot be listed.
func (s *Server) fillChanges(r Request, visitor *user, page *pages.Account) {
	agents, err := s.config.Agents.Admit(r.Request, visitor.Session.Token)
	agents = slices.DeleteFunc(agents, func(a *agent.Agent) bool { return !a.CanUse(listTool) })
	page.KeepsChanges = len(agents) > 0 || err != nil
	var changes []listedChange
	if err == nil {
		changes, err = s.listChanges(r.Context(), agents)
	}
	if err != nil {
		page.ChangesProblem = "Your changes cannot be listed just now. " + plainCause(err)
		return
	}
	for _, change := range changes {
		shown := pages.Change{
			Title:  changeTitle(change.Summary),
			Client: change.Client,
			Notes:  changeNotes(change.Summary),
			At:     s.moment(change.At),
		}
		if change.CanUndo && change.agent.CanUse(undoTool) {
			shown.ID = change.agent.Identity().Agent + " " + change.ChangeID
		}
		page.Changes = append(page.Changes, shown)
	}
}

// listChanges returns the newest first.
func (s *Server) listChanges(ctx context.Context, agents []*agent.Agent) ([]listedChange, error) {
	var changes []listedChange
	for _, a := range agents {
		var listing journal.Listing
		arguments := struct {
			Limit int `json:"limit"`
		}{maxListedChanges}
		if err := s.execute(ctx, a, listTool, arguments, &listing); err != nil {
			return nil, err
		}
		for _, summary := range listing.Changes {
			// Agents that share a principal share their changes.
			if !slices.ContainsFunc(changes, func(c listedChange) bool { return c.ChangeID == summary.ChangeID }) {
				changes = append(changes, listedChange{Summary: summary, agent: a})
			}
		}
	}
	slices.SortStableFunc(changes, func(a, b listedChange) int { return b.At.Compare(a.At) })
	return changes[:min(len(changes), maxListedChanges)], nil
}

// execute runs a tool for a user who has pressed its button, which is their approval.
func (s *Server) execute(ctx context.Context, a *agent.Agent, tool string, arguments, result any) error {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return err
	}
	approve := func(context.Context, agent.Proposal) agent.Verdict { return agent.Verdict{Outcome: agent.Approved} }
	output, err := s.config.Agents.Execute(ctx, a, agent.Request{
		Tool: tool, Arguments: encoded, ClientName: accountClient, Approver: approve,
	})
	if err != nil {
		return err
	}
	return json.Unmarshal(output, result)
}

// undo takes the ID of a [pages.Change].
func (s *Server) undo(r Request, visitor *user, id string) report {
	agents, err := s.config.Agents.Admit(r.Request, visitor.Session.Token)
	if err != nil {
		return report{Problem: "Nothing was undone. " + plainCause(err)}
	}
	name, changeID, _ := strings.Cut(id, " ")
	i := slices.IndexFunc(agents, func(a *agent.Agent) bool { return a.Identity().Agent == name })
	if i < 0 {
		return report{Problem: "Nothing was undone. " + notAllowed}
	}
	var undone journal.Report
	arguments := struct {
		ChangeID string `json:"change_id"`
	}{changeID}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), undoTimeout)
	defer cancel()
	err = s.execute(ctx, agents[i], undoTool, arguments, &undone)
	if err != nil && fault.AsError(err).Code == fault.ApprovalDenied {
		// Another tap began the undo while this one planned it. Asking again gives that one's report.
		err = s.execute(ctx, agents[i], undoTool, arguments, &undone)
	}
	if err != nil {
		return report{Problem: "The undo did not finish. " + plainCause(err)}
	}
	return undoReport(undone)
}

const notAllowed = "That change is too old, or you may no longer undo it."

// plainCause is for a person. A tool's own message is for a model, and names tools and arguments.
func plainCause(err error) string {
	if errors.Is(err, agent.ErrUnauthenticated) {
		return notAllowed
	}
	switch failure := fault.AsError(err); failure.Code {
	case fault.RateLimited:
		return "There have been too many requests. Try again in " + preview.InWords(failure.RetryAfter) + "."
	case fault.Timeout, fault.Cancelled, fault.Unavailable, fault.InternalError:
		return "Reload this page shortly to see how things stand."
	}
	return notAllowed
}

func undoReport(undone journal.Report) report {
	restored := preview.Counted(undone.Changed, "row") + " put back."
	if undone.Partly > 0 {
		restored += fmt.Sprintf(" In %s, fields that have been edited since were left alone.",
			preview.Counted(undone.Partly, "row"))
	}
	text := strings.Join(append([]string{restored}, leftOver(undone.Counts)...), " ")
	switch {
	case undone.Status == journal.Running:
		return report{News: "The undo is under way. Reload this page to follow it."}
	case undone.Status == journal.Interrupted:
		return report{Problem: "The undo was interrupted. Press Undo again to carry on. " + text}
	case undone.Changed == 0:
		return report{Problem: "Nothing was undone. " + strings.Join(leftOver(undone.Counts), " ")}
	case undone.Changed < undone.Matched || undone.Partly > 0:
		return report{News: "Partly undone. " + text}
	}
	return report{News: "Undone. " + text}
}

// leftOver has a sentence for each kind of row that did not change.
func leftOver(counts journal.Counts) []string {
	var sentences []string
	for _, kind := range []struct {
		rows int
		what string
	}{
		{counts.Skipped, " left alone, as edited since or no longer yours to change."},
		{counts.Failed, " refused by the app."},
		{counts.Unknown, " may or may not have changed."},
	} {
		if kind.rows > 0 {
			sentences = append(sentences, preview.Counted(kind.rows, "row")+kind.what)
		}
	}
	return sentences
}

var pastTenses = map[journal.Kind]string{
	journal.Create: "Created ",
	journal.Update: "Updated ",
	journal.Delete: "Deleted ",
	journal.Undo:   "Undid a change to ",
}

func changeTitle(change journal.Summary) string {
	return pastTenses[change.Action] + preview.Counted(change.Changed, change.Class)
}

func changeNotes(change journal.Summary) []string {
	notes := leftOver(change.Counts)
	of := preview.Number(change.Matched)
	switch {
	case change.Status == journal.Running:
		return append(notes, "Still under way, with "+of+" in all.")
	case change.Status == journal.Interrupted:
		return append(notes, "Interrupted, with "+of+" in all.")
	case change.Undone:
		return append(notes, "This has been undone.")
	case change.Changed == 0 && change.Unknown == 0:
		return notes
	case !change.CanUndo && change.Action != journal.Undo:
		return append(notes, "This cannot be undone.")
	}
	return notes
}
