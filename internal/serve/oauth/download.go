package oauth

import (
	"context"
	"net/http"
	"net/url"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/pages"
)

// DownloadParam holds the sealed part of a download's link. The link has the endpoint's own path, which
// every site and proxy already routes to it.
const DownloadParam = "download"

// SealDownload returns the sealed part of a link.
func (s *Server) SealDownload(plain []byte) (string, error) {
	keyed, err := s.withSealer()
	if err != nil {
		return "", err
	}
	return keyed.sealer.sealBytes(asDownload, plain), nil
}

// OpenDownload returns nil for a text that [Server.SealDownload] did not make.
func (s *Server) OpenDownload(sealed string) ([]byte, error) {
	keyed, err := s.withSealer()
	if err != nil {
		return nil, err
	}
	plain, _ := keyed.sealer.openBytes(asDownload, sealed)
	return plain, nil
}

// TakesVisits reports whether the request's sender could sign in to the pages.
func (s *Server) TakesVisits(r Request) bool {
	return r.Endpoint != "" && (s.scopes != nil || s.config.ApprovalPage)
}

// VisitorSession returns the Parse session of the user who is signed in to the pages in this browser, or "".
func (s *Server) VisitorSession(r Request) (string, error) {
	keyed, err := s.withSealer()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	r.Request = r.WithContext(ctx)
	visitor, err := keyed.visitor(r)
	if visitor == nil {
		return "", err
	}
	return visitor.Session.Token, nil
}

// SignInToDownload has a person sign in to the pages, and then sends them back to a link. It reports false,
// and writes nothing, where that would lead a program to save the app's own sign-in page as its file.
func (s *Server) SignInToDownload(w http.ResponseWriter, r Request, sealed string) (bool, error) {
	keyed, err := s.withSealer()
	if err != nil {
		return false, err
	}
	f := &flow{Account: true, Download: sealed}
	switch {
	case isBrowser(r):
		return true, keyed.beginFlow(w, r, f)
	case s.config.Login.URL != "":
		return false, nil
	}
	keyed.bindFlow(w, r, f)
	return true, keyed.showStep(w, r, step{Flow: f, Status: http.StatusUnauthorized})
}

// Tell shows a browser a notice. It reports false, and writes nothing, if the sender is no browser or
// there are no pages.
func (s *Server) Tell(w http.ResponseWriter, r Request, status int, notice pages.Notice) bool {
	if !isBrowser(r) || !s.TakesVisits(r) {
		return false
	}
	s.show(w, r, status, notice)
	return true
}

// visitTarget returns the address for which a person signs in to the pages.
func visitTarget(r Request, f *flow) string {
	if f.Download == "" {
		return r.link(accountPath)
	}
	return withParams(r.Endpoint, url.Values{DownloadParam: {f.Download}})
}
