package oauth

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/deadline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

const (
	// Parse Server is asked about maxChecks accounts at once, and about each for one request at a time.
	// Logins are slow and anyone can send them, so they have as many places of their own.
	maxChecks     = 16
	maxOwnWaiting = 32
	checkPatience = 10 * time.Second
	// An account that keeps asking is slowed, at most to these intervals. They let maxOwnWaiting requests
	// through within checkPatience, as when a class signs in to one account.
	checkSpacing = 100 * time.Millisecond
	loginSpacing = 450 * time.Millisecond

	// maxTransfers is how many forms and pages can be on their way. They are counted apart from calls,
	// since they take no credential.
	maxTransfers = 500
)

// senderKey is that of the context that ends when a request's sender hangs up.
type senderKey struct{}

// outlastSender returns a context that hanging up does not end, except for a wait in [enter].
func outlastSender(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), senderKey{}, ctx)
}

// enter waits for a place at a gate, for as long as the sender is there. Unless it fails, the caller
// must call leave.
func enter(ctx context.Context, gate *load.Gate, owner string) (leave func(), err error) {
	if sender, isRequest := ctx.Value(senderKey{}).(context.Context); isRequest {
		ctx = sender
	}
	leave, err = gate.EnterAs(ctx, owner, maxOwnWaiting)
	if err != nil && ctx.Err() != nil {
		return nil, fault.LimitSignIns.Errorf(fault.RateLimited, "The sender left before its turn.")
	}
	return leave, err
}

// checkSession asks Parse Server about a session of the user, which no cache may answer.
func (s *Server) checkSession(ctx context.Context, userID, token string) error {
	leave, err := enter(ctx, s.checks, "user "+userID)
	if err != nil {
		return fault.CausedBy(err, "user:"+userID)
	}
	defer leave()
	_, err = s.config.Parse.UserOf(ctx, token)
	return err
}

// countForm bounds an account's forms, whose copies wait for each other. Unless it fails, the caller
// must call end.
func (s *Server) countForm(f *flow, sent pages.Submission) (end func(), err error) {
	if f.User != nil {
		end, err = s.checks.Count("forms of user "+f.User.ID, maxOwnWaiting)
		return end, fault.CausedBy(err, "user:"+f.User.ID)
	}
	name := credentialsOf(f, sent).Name
	if name == "" {
		return func() {}, nil
	}
	return s.checks.Count("forms of name "+strings.ToLower(name), maxOwnWaiting)
}

// awaitLogin returns when a form may have its password checked, if it has one. Unless it fails, the
// caller must call leave.
func (s *Server) awaitLogin(ctx context.Context, f *flow, sent pages.Submission) (leave func(), err error) {
	name := credentialsOf(f, sent).Name
	if f.User != nil || name == "" {
		return func() {}, nil
	}
	return enter(ctx, s.logins, "name "+strings.ToLower(name))
}

// refuseForLoad returns nil unless err is a refusal for load.
func (s *Server) refuseForLoad(r Request, err error) *refusal {
	if fault.LimitOf(err) == "" {
		return nil
	}
	s.reportRefusal(r, err)
	refused := refuse(unavailable, "There are too many requests at once. Try again in a second.")
	refused.retryAfter = time.Second
	return refused.with(http.StatusTooManyRequests)
}

func (s *Server) reportRefusal(r Request, err error) {
	if err != nil && s.config.Refused != nil {
		s.config.Refused(r.Request, err)
	}
}

// beginTransfer counts a form that is being read, or a page that is being written, until end is called.
// Past maxTransfers, an older one is broken off.
func (s *Server) beginTransfer(w http.ResponseWriter, r Request) (end func()) {
	place, leave := s.transfers.PushIn(context.WithoutCancel(r.Context()), r.Sender)
	brokenOff := make(chan struct{})
	keep := context.AfterFunc(place, func() {
		defer close(brokenOff)
		control := deadline.Control(w)
		_ = control.SetReadDeadline(time.Now()) // not every writer has deadlines
		_ = control.SetWriteDeadline(time.Now())
	})
	return sync.OnceFunc(func() {
		defer leave()
		if keep() {
			return
		}
		// The writer must not be touched once its handler has returned.
		<-brokenOff
		s.reportRefusal(r, fault.LimitSignIns.Errorf(fault.RateLimited, "Too many transfers are unfinished."))
	})
}

// An endingBody calls end once it has been read.
type endingBody struct {
	io.ReadCloser
	end func()
}

func (b endingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.end()
	}
	return n, err
}
