package oauth

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
)

const documentURL = "https://client.example/client.json"

// A publisher answers every request with one status, and a good document.
type publisher int

func (p publisher) RoundTrip(*http.Request) (*http.Response, error) {
	document := fmt.Sprintf(`{"client_id": %q, "client_name": "Known", "redirect_uris": [%q]}`, documentURL, callback)
	return &http.Response{StatusCode: int(p), Body: io.NopCloser(strings.NewReader(document))}, nil
}

func TestTheLastGoodCopyOfADocumentServes(t *testing.T) {
	var log strings.Builder
	s := newSite(t, func(c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	s.client = documentURL
	answerWith := func(status int) {
		s.documents.http.Transport = publisher(status)
		s.documents.clients.Forget(documentURL)
	}
	restartWith := func(status int) { s.documents = newDocuments(publisher(status)) }

	restartWith(http.StatusForbidden)
	s.open().want(http.StatusBadRequest, "client_documents off")
	if !strings.Contains(log.String(), "HTTP 403") || !strings.Contains(log.String(), "client_documents off") {
		t.Errorf("the log has %s", log.String())
	}
	answerWith(http.StatusOK)
	s.open().want(http.StatusOK)
	answerWith(http.StatusForbidden)
	s.open().want(http.StatusOK, "Known", "client.example")

	// A stranger's visit stores nothing, and a sign-in does.
	restartWith(http.StatusForbidden)
	s.open().want(http.StatusBadRequest)
	answerWith(http.StatusOK)
	s.newCode("ann")
	restartWith(http.StatusServiceUnavailable)
	s.mustAccess(s.redeem(s.newCode("ann")).tokens())
	s.open("redirect_uri", "https://elsewhere.example/").want(http.StatusBadRequest)

	s.skew = copyLifetime
	restartWith(http.StatusForbidden)
	s.open().want(http.StatusBadRequest)
	s.skew = 0

	// A document that is taken down is not served from a copy.
	answerWith(http.StatusNotFound)
	s.open().want(http.StatusBadRequest)
	answerWith(http.StatusForbidden)
	s.open().want(http.StatusBadRequest)
}

// A replacement is what a publisher serves, with status 200, in place of its document.
type replacement string

func (r replacement) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(r)))}, nil
}

func TestNoCopyServesOfADocumentThatWasReplaced(t *testing.T) {
	s := newSite(t, func(*Config) {})
	s.client = documentURL
	for _, body := range []string{
		"<html>Not found</html>",
		"",
		`{"redirect_uris": "none"}`,
		`{"client_name": "` + strings.Repeat("a", maxDocumentSize) + `"}`,
	} {
		s.documents = newDocuments(publisher(http.StatusOK))
		s.newCode("ann")
		for _, later := range []http.RoundTripper{replacement(body), publisher(http.StatusForbidden)} {
			s.documents.http.Transport = later
			s.documents.clients.Forget(documentURL)
			s.open().want(http.StatusBadRequest, "could not be read")
		}
	}
}
