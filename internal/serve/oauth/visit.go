package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

const (
	visitCookie   = "parse_mcp_visit"
	visitLifetime = 15 * time.Minute
	// signOutLifetime outlasts each visit and flow that began before a sign-out.
	signOutLifetime = visitLifetime + flowLifetime
)

// A visit is a user's short sign-in to the pages themselves. It is sealed in a cookie, so any node
// serves it, and counts only while its Parse session does.
type visit struct {
	Browser  string    `json:"browser"`
	Endpoint string    `json:"endpoint"`
	Expires  time.Time `json:"expires"`
	User     user      `json:"user"`
}

// beginVisit takes a flow whose user has signed in. The visit ends when that flow does.
func (s *Server) beginVisit(w http.ResponseWriter, r Request, f *flow) {
	v := visit{Browser: f.Browser, Endpoint: f.Endpoint, Expires: f.Expires, User: *f.User}
	setCookie(w, r, visitCookie, s.sealer.seal(asVisit, v), visitLifetime)
}

// visitor returns the user who is signed in to the pages in this browser, or nil.
func (s *Server) visitor(r Request) (*user, error) {
	var v visit
	opened := s.sealer.open(asVisit, cookieValue(r, visitCookie), &v)
	if !opened || !s.isOwnBrowser(r, v.Browser) || v.Endpoint != r.Endpoint || s.now().After(v.Expires) {
		return nil, nil
	}
	live, err := s.isSignedIn(r.Context(), &v.User)
	if err != nil || !live {
		return nil, err
	}
	return &v.User, nil
}

// signOut ends each of a user's sign-ins to the pages. It leaves a mark in the store, since an open page may
// hold a session of its own, or one that is the app's and goes on.
func (s *Server) signOut(w http.ResponseWriter, r Request, visitor *user) error {
	err := s.state.Store.Set(r.Context(), s.signOutKey(visitor), []byte(rand.Text()), signOutLifetime)
	if err != nil {
		return err
	}
	s.endSession(r.Context(), visitor.Session)
	dropCookie(w, r, visitCookie)
	return nil
}

func (s *Server) signOutKey(who *user) string {
	return "oauth:v1:signed-out:" + s.sealer.name("user", who.ID)
}

// lastSignOut returns the mark of a user's recent sign-out, or "".
func (s *Server) lastSignOut(ctx context.Context, who *user) (string, error) {
	mark, _, err := s.state.Store.Get(ctx, s.signOutKey(who))
	return string(mark), err
}

func (s *Server) checkSignedIn(ctx context.Context, who *user) error {
	signedIn, err := s.isSignedIn(ctx, who)
	if err != nil || signedIn {
		return err
	}
	return forbid("You have been signed out. Go back to your assistant and start again.")
}

// isSignedIn also asks Parse Server, which ends a session at logout and when the password changes.
func (s *Server) isSignedIn(ctx context.Context, who *user) (bool, error) {
	mark, err := s.lastSignOut(ctx, who)
	if err != nil || mark != "" && mark != who.LastSignOut {
		return false, err
	}
	err = s.checkSession(ctx, who.ID, who.Session.Token)
	if errors.Is(err, parse.ErrInvalidSession) {
		return false, nil
	}
	return err == nil, err
}

// endSessionAt logs out a session that a person may just walk away from. If the process ends
// first, Parse expires it in time, and nothing that holds its token is accepted any more.
func (s *Server) endSessionAt(end time.Time, ended session) {
	if ended.Borrowed {
		return
	}
	time.AfterFunc(end.Sub(s.now()), func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		s.endSession(ctx, ended)
	})
}
