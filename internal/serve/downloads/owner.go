package downloads

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// An owner is the caller who may have a link's file.
type owner struct {
	*agent.Agent
	// readmit authenticates them again. It returns nil if they are no longer the link's owner.
	readmit func() (*agent.Agent, error)
}

// findOwner returns the request's sender if the link is theirs, by their credential or else by their sign-in
// to the pages. Anyone else gets the same error whether the link is good or not.
func (s *Server) findOwner(r *http.Request, l *link) (owner, error) {
	byHeader := func() (*agent.Agent, error) { return s.Wire.Authenticate(r) }
	caller, err := byHeader()
	switch {
	case err != nil && !isUnauthenticated(err):
		return owner{}, withoutCause(err)
	case l.belongsTo(caller):
		return owner{Agent: caller, readmit: byHeader}, nil
	case s.takesVisit(r):
		return s.findVisitor(r, l)
	case caller == nil:
		return owner{}, errNoCredential
	}
	return owner{}, errNotOwner
}

// isUnauthenticated tells a credential that does not count from one that could not be checked.
func isUnauthenticated(err error) bool { return errors.Is(err, agent.ErrUnauthenticated) }

// withoutCause keeps from a stranger what went wrong with admitting them, unless waiting helps.
func withoutCause(err error) error {
	failure := fault.AsError(err)
	if failure.Code == fault.RateLimited || failure.Code == fault.Unavailable {
		return failure
	}
	return fault.Authenticator.Outage(err)
}

func (s *Server) findVisitor(r *http.Request, l *link) (owner, error) {
	session, err := s.Pages.VisitorSession(s.VisitOf(r))
	if err != nil {
		return owner{}, withoutCause(err)
	}
	if session == "" {
		return owner{}, errNoCredential
	}
	bySession := func() (*agent.Agent, error) {
		agents, err := s.Admitter.AdmitUser(r, session)
		for _, candidate := range agents {
			if l.belongsTo(candidate) {
				return candidate, nil
			}
		}
		return nil, err
	}
	caller, err := bySession()
	switch {
	case err != nil && !isUnauthenticated(err):
		return owner{}, withoutCause(err)
	case caller == nil:
		return owner{}, errNotOwner
	}
	return owner{Agent: caller, readmit: bySession}, nil
}

// confirm fails once the owner's credential has ended, or their roles or tenants have changed.
func (o owner) confirm() error {
	current, err := o.readmit()
	if err != nil && !isUnauthenticated(err) {
		return err
	}
	if current == nil || current.Principal() != o.Principal() || !reflect.DeepEqual(current.Identity(), o.Identity()) {
		return fault.Errorf(fault.PermissionDenied, "Your sign-in or your rights changed during the download.")
	}
	return nil
}
