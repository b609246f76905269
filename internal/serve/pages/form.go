package pages

import (
	"net/url"
	"strings"
)

// StateField is the form field that carries [Form.State].
const StateField = "state"

// A Form is what the pages that ask something have in common.
type Form struct {
	// Action is where the form is posted, with State in a hidden field.
	Action, State string
	// Username is who has signed in or, until someone has, what was last typed.
	Username string
	SignedIn bool
	// Problem says why the form is shown again, and News what the last button did.
	Problem, News string
}

// An Answer is the button that a person pressed.
type Answer int

// The answers. A button that only goes on to the next page gives NoAnswer.
const (
	NoAnswer Answer = iota
	Yes
	No
)

// A Submission is what a person sent from any of the forms.
type Submission struct {
	Username, Password, Code string
	// ResendCode asks for a new code by SMS, and Write lets a client change data.
	ResendCode, Write bool
	Answer            Answer
	// These are the buttons of the account page.
	Disconnect, Undo string
	SignOut          bool
}

// ReadSubmission reads the fields that the templates name. It drops the spaces that people type
// around a name and within a code.
func ReadSubmission(fields url.Values) Submission {
	sent := Submission{
		Username:   strings.TrimSpace(fields.Get("username")),
		Password:   fields.Get("password"),
		Code:       strings.Join(strings.Fields(fields.Get("code")), ""),
		ResendCode: fields.Has("resend"),
		Write:      fields.Has("write"),
		Disconnect: fields.Get("disconnect"),
		Undo:       fields.Get("undo"),
		SignOut:    fields.Has("sign_out"),
	}
	switch fields.Get("answer") {
	case "yes":
		sent.Answer = Yes
	case "no":
		sent.Answer = No
	}
	return sent
}
