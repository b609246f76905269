package downloads

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

const (
	linkLifetime = time.Hour
	// maxSealedLength keeps a link within the 8 KiB that proxies take, even inside the address of a sign-in.
	maxSealedLength = 5000
	ownerDigestSize = 15
)

// A link is a sealed call. A model has to copy it out, so its names are short and it is compressed.
type link struct {
	Owner     []byte          `json:"o"`
	Expires   int64           `json:"e"`
	RowCount  int             `json:"n"`
	Arguments json.RawMessage `json:"a"`
}

func digestOf(owner download.Owner) []byte {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", owner.Agent, owner.Principal, owner.UserID))
	return digest[:ownerDigestSize]
}

// belongsTo is false for the nil link, which stands for one that does not open.
func (l *link) belongsTo(caller *agent.Agent) bool {
	if l == nil || caller == nil {
		return false
	}
	identity := caller.Identity()
	owner := download.Owner{Agent: identity.Agent, Principal: caller.Principal(), UserID: identity.UserID}
	return bytes.Equal(l.Owner, digestOf(owner))
}

func (l *link) hasExpired(now time.Time) bool { return now.Unix() >= l.Expires }

func (s *Server) seal(l link) (string, error) {
	plain, err := compactjson.Marshal(l)
	if err != nil {
		return "", err
	}
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.DefaultCompression) // the level is valid
	_, err = packer.Write(plain)
	if err := errors.Join(err, packer.Close()); err != nil {
		return "", err
	}
	sealed, err := s.Pages.SealDownload(packed.Bytes())
	if err != nil {
		return "", fault.SessionStore.Outage(err)
	}
	if len(sealed) > maxSealedLength {
		return "", fault.Errorf(fault.InvalidArgument, "The arguments take %d characters in a link, which has room "+
			"for %d. Replace a long list with a range or an $inQuery, or split it over several downloads.",
			len(sealed), maxSealedLength)
	}
	return sealed, nil
}

// open returns nil for anything but one of our links.
func (s *Server) open(sealed string) (*link, error) {
	packed, err := s.Pages.OpenDownload(sealed)
	if err != nil {
		return nil, fault.SessionStore.Outage(err)
	}
	if packed == nil {
		return nil, nil
	}
	l := new(link)
	return l, json.NewDecoder(flate.NewReader(bytes.NewReader(packed))).Decode(l)
}

// A linker makes links to the endpoint as one request reached it.
type linker struct {
	server  *Server
	request *http.Request
}

// Linker returns the one for the calls in an MCP request.
func (s *Server) Linker(r *http.Request) download.Linker { return linker{s, r} }

func (l linker) MaxRows() int { return l.server.MaxRows }

func (l linker) Link(owner download.Owner, arguments json.RawMessage, rowCount int) (download.Link, error) {
	s := l.server
	expires := s.Now().Add(linkLifetime).Truncate(time.Second)
	call := link{Owner: digestOf(owner), Expires: expires.Unix(), RowCount: rowCount, Arguments: arguments}
	sealed, err := s.seal(call)
	if err != nil {
		return download.Link{}, err
	}
	return download.Link{
		URL:            s.AddressOf(l.request) + "?" + oauth.DownloadParam + "=" + sealed,
		Expires:        expires,
		OpensInBrowser: s.Pages.TakesVisits(s.VisitOf(l.request)) && s.takesUsers(owner.Agent),
	}, nil
}

// takesUsers reports whether an agent's callers are Parse users who bring their own session.
func (s *Server) takesUsers(agentName string) bool {
	for _, rule := range s.Admitter.Rules {
		if rule.Name == agentName {
			return rule.Auth.OwnScope
		}
	}
	return false
}
