package parse

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

const (
	// SendCode is the [Login.Code] that has Parse Server send an SMS to a user whose codes come that way.
	SendCode = "request"

	// installationPrefix marks the sessions that LogIn makes. Parse ends a user's earlier session
	// of the same installation, so each has its own.
	installationPrefix = "parse_mcp-"
)

// The ways in which a login does not succeed.
var (
	ErrWrongLogin = errors.New("wrong username or password, or a locked account")
	ErrNeedsCode  = errors.New("a second factor is needed")
	ErrWrongCode  = errors.New("wrong second factor")
	ErrCodeSent   = errors.New("a code was sent")
	// ErrLoginBroke means that a trigger or an SMS sender crashed. It is wrapped with the cause, for the log.
	ErrLoginBroke = errors.New("the app's own code failed during a sign-in")
)

// LoginRefusal is the app's reason, meant for the user, to turn away someone whose password is
// right: an unverified email, say, or a beforeLogin trigger.
type LoginRefusal string

func (r LoginRefusal) Error() string { return string(r) }

// Login is what a person signs in with.
type Login struct {
	// Name is a username or an email address.
	Name, Password string
	// Code is the second factor, if any.
	Code string
}

// Account is a user with a live session.
type Account struct {
	ID           string `json:"objectId"`
	SessionToken string `json:"sessionToken"`
	// Name is how the user would know the account.
	Name string `json:"-"`
	// Installation is that of a session that [Client.LogIn] made.
	Installation string `json:"-"`
}

type loginBody struct {
	Username string                 `json:"username,omitempty"`
	Email    string                 `json:"email,omitempty"`
	Password string                 `json:"password"`
	AuthData map[string]loginFactor `json:"authData,omitempty"`
}

type loginFactor struct {
	Token string `json:"token"`
}

// LogIn starts a session as one of the app's own clients would, so lockout, MFA and triggers all apply.
func (c *Client) LogIn(ctx context.Context, login Login) (Account, error) {
	body := loginBody{Password: login.Password}
	if login.Code != "" {
		body.AuthData = map[string]loginFactor{"mfa": {login.Code}}
	}
	// With an SMS, Parse Server saves the request's members to the user, and its username also matches an
	// email. So a name goes as a username only once it has failed as an email, which matches nothing else.
	if login.Code == SendCode && strings.Contains(login.Name, "@") {
		account, err := c.logInByEmail(ctx, login.Name, body)
		if !errors.Is(err, ErrWrongLogin) {
			return account, err
		}
	}
	body.Username = login.Name
	return c.postLogin(ctx, body)
}

// logInByEmail spares the owner of an email that is also another user's username, and so stands for that
// user. It would count as the owner's failed login.
func (c *Client) logInByEmail(ctx context.Context, email string, body loginBody) (Account, error) {
	byUsername, byEmail, err := c.usersNamed(ctx, email)
	if err != nil {
		return Account{}, err
	}
	if byUsername.ObjectID != "" && byEmail.ObjectID != "" {
		return Account{}, ErrWrongLogin
	}
	body.Email = email
	return c.postLogin(ctx, body)
}

func (c *Client) postLogin(ctx context.Context, body loginBody) (Account, error) {
	request, err := c.newWithBody(ctx, http.MethodPost, LoginRoute, body)
	if err != nil {
		return Account{}, err
	}
	account := Account{Name: cmp.Or(body.Username, body.Email), Installation: installationPrefix + rand.Text()}
	request.Header.Set("X-Parse-Installation-Id", account.Installation)
	if err := c.send(request, Credential{}, into(&account)); err != nil {
		return Account{}, loginFailure(err)
	}
	if account.ID == "" || account.SessionToken == "" {
		return Account{}, lookupFailed("a login", errors.New("the reply names no user or no session"))
	}
	return account, nil
}

// NamedUser is the user behind a [Login.Name].
type NamedUser struct{ ObjectID, Username, Email string }

// UserNamed returns the user whom [Client.LogIn] would take a name for. It returns the zero value if
// there is none, or if the master key is missing or refused.
func (c *Client) UserNamed(ctx context.Context, name string) (NamedUser, error) {
	byUsername, byEmail, err := c.usersNamed(ctx, name)
	return cmp.Or(byUsername, byEmail), err
}

// usersNamed returns the user who has a name as their username, and any other who has it as their email.
func (c *Client) usersNamed(ctx context.Context, name string) (byUsername, byEmail NamedUser, err error) {
	if !c.HasMasterKey() {
		return NamedUser{}, NamedUser{}, nil
	}
	where, err := json.Marshal(clause{"$or": []clause{{"username": name}, {"email": name}}})
	if err != nil {
		return NamedUser{}, NamedUser{}, err
	}
	var found struct{ Results []NamedUser }
	params := url.Values{"where": {string(where)}, "keys": {"username,email"}, "limit": {"2"}}
	err = c.read(ctx, master, ClassRoute("_User"), params, into(&found))
	if mayBeRefusal(err) {
		return NamedUser{}, NamedUser{}, nil
	}
	if err != nil {
		return NamedUser{}, NamedUser{}, lookupFailed("the user of a sign-in", err)
	}
	// A trigger may have replaced the where.
	for _, user := range found.Results {
		switch name {
		case user.Username:
			byUsername = user
		case user.Email:
			byEmail = user
		}
	}
	return byUsername, byEmail, nil
}

// loginFailure goes by the text, since Parse's MFA adapter has no codes of its own.
func loginFailure(err error) error {
	refused, ok := errors.AsType[*Refusal](err)
	if !ok {
		return err
	}
	text := refused.Text
	switch {
	case refused.Code == codeObjectNotFound && !strings.HasPrefix(text, "Your password has expired"):
		return ErrWrongLogin
	case strings.HasPrefix(text, "Missing additional authData") && strings.Contains(text, "mfa"):
		return ErrNeedsCode
	case strings.HasPrefix(text, "Invalid MFA token"):
		return ErrWrongCode
	case text == "Please enter the token":
		return ErrCodeSent
	case isCrash(refused):
		return fmt.Errorf("%w: code %d: %s", ErrLoginBroke, refused.Code, withoutCredentials(text))
	}
	return LoginRefusal(cmp.Or(text, "The app refused this sign-in."))
}

// LogOut ends a session. One that has ended already is no error.
func (c *Client) LogOut(ctx context.Context, token string) error {
	request, err := c.newWithBody(ctx, http.MethodPost, "/logout", struct{}{})
	if err != nil {
		return err
	}
	err = c.send(request, Credential{SessionToken: token}, into(new(struct{})))
	if hasCode(err, codeInvalidSession) {
		return nil
	}
	return err
}

// EndInstallation deletes, with one of a user's sessions, their session of that installation.
func (c *Client) EndInstallation(ctx context.Context, token, installation string) error {
	where, err := json.Marshal(clause{"installationId": installation})
	if err != nil {
		return err
	}
	var found struct {
		Results []struct{ ObjectID, InstallationID string }
	}
	as := Credential{SessionToken: token}
	if err := c.read(ctx, as, "/sessions", url.Values{"where": {string(where)}}, into(&found)); err != nil {
		return err
	}
	for _, row := range found.Results {
		if row.InstallationID == installation {
			return c.As(as).Write(ctx, http.MethodDelete, "/sessions/"+url.PathEscape(row.ObjectID), nil, new(struct{}))
		}
	}
	return nil
}

// AccountOf is [Client.UserOf] with a name to show. That is the id if the user may not read their own row.
func (c *Client) AccountOf(ctx context.Context, token string) (Account, error) {
	if !CanBeToken(token) {
		return Account{}, ErrInvalidSession
	}
	id, err := c.UserOf(ctx, token)
	if err != nil {
		return Account{}, err
	}
	var row struct {
		Username string `json:"username"`
		Email    string `json:"email"`
	}
	err = c.read(ctx, Credential{SessionToken: token}, ownUserPath, nil, into(&row))
	if err != nil && !mayBeRefusal(err) {
		return Account{}, err
	}
	// The usernames of social logins are random.
	return Account{ID: id, SessionToken: token, Name: cmp.Or(row.Email, row.Username, id)}, nil
}
