package oauth

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

const (
	visitCookie   = "parse_mcp_visit"
	visitLifetime = 15 * time.Minute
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
	live, err := s.isLive(r.Context(), v.User.Session)
	if err != nil || !live {
		return nil, err
	}
	return &v.User, nil
}

func (s *Server) endVisit(w http.ResponseWriter, r Request, visitor *user) {
	s.endSession(r.Context(), visitor.Session)
	dropCookie(w, r, visitCookie)
}

// isLive asks Parse Server, which ends a session at logout and when the password changes.
func (s *Server) isLive(ctx context.Context, checked session) (bool, error) {
	_, err := s.config.Parse.UserOf(ctx, checked.Token)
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
