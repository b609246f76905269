package pages

import (
	"html/template"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
)

var (
	accountSignInTemplate = inLayout("account_sign_in.html")
	accountTemplate       = inLayout("account.html")
)

// AccountSignIn comes before [Account].
type AccountSignIn struct {
	Form Form
}

func (AccountSignIn) title() string                { return "Sign in to your account" }
func (AccountSignIn) template() *template.Template { return accountSignInTemplate }

// Account shows a user what acts for them. Each of its lists is shown only if its flag is set.
type Account struct {
	Form Form

	Connects bool
	Clients  []Client
	// Endpoint is the address to give a client.
	Endpoint string

	Approves bool
	Waiting  []Waiting

	KeepsChanges bool
	Changes      []Change
	// ChangesProblem says why they could not be listed.
	ChangesProblem string
}

func (Account) title() string                { return "Your account" }
func (Account) template() *template.Template { return accountTemplate }

// A Client is an application that a user has connected.
type Client struct {
	// ID is what its button sends as [Submission.Disconnect].
	ID string
	// Name is what it calls itself, Publisher the host that vouches for that, and Address where access went.
	// Any may be unknown.
	Name, Publisher, Address string
	KnowsAccess, Writes      bool
	// Connections is how many times it is connected, as from several devices.
	Connections int
	LastUse     Moment
}

// Label names the client as well as can be.
func (c Client) Label() string {
	for _, name := range []string{c.Name, c.Publisher, c.Address} {
		if name != "" {
			return name
		}
	}
	return "An application connected earlier"
}

// Waiting is a request that awaits the user's answer at its URL.
type Waiting struct {
	URL, Title, Client string
	Deadline           Moment
}

// A Change is one that was made for the user.
type Change struct {
	// ID is what its button sends as [Submission.Undo]. It is empty if the change cannot be undone.
	ID string
	// Title says what was done, and Notes what else came of it.
	Title, Client string
	Notes         []string
	At            Moment
}

// A Moment is a time as seen from now. With no script, a page cannot know the reader's time zone.
type Moment struct {
	At, Now time.Time
}

// ISO is the time for a machine.
func (m Moment) ISO() string { return m.At.UTC().Format(time.RFC3339) }

// Clock is the time of day, with the date if that is not today's.
func (m Moment) Clock() string {
	at := m.At.UTC()
	if at.Format(time.DateOnly) == m.Now.UTC().Format(time.DateOnly) {
		return at.Format("15:04 UTC")
	}
	return at.Format("2 Jan 2006, 15:04 UTC")
}

// Left is how long there is until the moment.
func (m Moment) Left() string { return preview.InWords(m.At.Sub(m.Now)) }

// Ago is how long it has been since.
func (m Moment) Ago() string {
	since := m.Now.Sub(m.At)
	if since < 2*time.Minute {
		return "just now"
	}
	return preview.InWords(since) + " ago"
}
