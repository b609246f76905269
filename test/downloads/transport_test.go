package downloads

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const everyScan = `"class_name":"Scan"`

func (w *world) clients(t *testing.T) map[string]*http.Client {
	overHTTP1 := &http.Transport{TLSClientConfig: w.tlsConfig()}
	overHTTP2 := &http.Transport{TLSClientConfig: w.tlsConfig(), ForceAttemptHTTP2: true}
	overHTTP3 := &http3.Transport{TLSClientConfig: w.tlsConfig()}
	t.Cleanup(func() { _ = overHTTP3.Close() })
	return map[string]*http.Client{
		"HTTP/1.1": {Transport: overHTTP1}, "HTTP/2.0": {Transport: overHTTP2}, "HTTP/3.0": {Transport: overHTTP3},
	}
}

// The last scan holds a canary, which fails the download after all the others have been sent.
func TestAFailurePartWayBreaksTheDownload(t *testing.T) {
	w := sharedWorld(t)
	body := w.mongo() + users + fmt.Sprintf("canary %q\n", canary)
	caddy := harness.StartCaddy(t, fmt.Sprintf(
		"{\nservers {\nprotocols h1 h2 h3\n}\n}\nhttps://127.0.0.1:{$PORT} {\ntls %s %[1]s\nencode gzip zstd\n%s%s}",
		w.certificate, w.handler("/refuse", body+"canary_action refuse"), w.handler("/log", body)))
	site := fmt.Sprintf("https://127.0.0.1:%d", caddy.Port)
	ada := harness.Caller{URL: site + "/refuse", Token: w.ada.SessionToken}
	for protocol, client := range w.clients(t) {
		ada.HTTP = client
		//nolint:bodyclose // begin closes it with the test
		response := linkTo(t, ada, everyScan).begin(t, ada, http.MethodGet)
		if response.Proto != protocol {
			t.Errorf("%s was answered over %s", protocol, response.Proto)
		}
		wantBroken(t, response)
		whole := linkTo(t, ada, everyScan+`,"limit":100`).file(t, ada)
		if got := len(records(t, whole)); got != 101 {
			t.Errorf("%s gave %d records", protocol, got)
		}
	}
	wantIn(t, caddy.Log(), "a download was broken off")

	// Within the first part there is still time to say why.
	early := linkTo(t, ada, everyScan+fmt.Sprintf(`,"skip":%d`, scans-5)).fetch(t, ada)
	early.WantStatus(t, http.StatusForbidden)
	exportCall(t, ada, everyScan+fmt.Sprintf(`,"skip":%d`, scans-1)).WantError(t, "security_blocked")

	ada.URL = site + "/log"
	before := strings.Count(caddy.Log(), "prompt_injection_detected")
	wantIn(t, linkTo(t, ada, everyScan+fmt.Sprintf(`,"skip":%d`, scans-5)).file(t, ada), canary)
	harness.Eventually(t, "the canary's event", func() bool {
		return strings.Count(caddy.Log(), "prompt_injection_detected") > before
	})
}

func TestHTTP10GetsOnlyAFileWhoseLengthIsKnown(t *testing.T) {
	w := sharedWorld(t)
	for arguments, status := range map[string]int{
		someOrders: http.StatusOK, everyScan: http.StatusHTTPVersionNotSupported,
	} {
		address, err := url.Parse(linkTo(t, w.as(w.ada, "/auto"), arguments).URL)
		harness.Check(t, err)
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.Host)
		harness.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n",
			address.RequestURI(), address.Host, w.ada.SessionToken)
		harness.Check(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		harness.Check(t, err)
		if response.StatusCode != status || response.ContentLength <= 0 {
			t.Errorf("%s: HTTP %d of length %d", arguments, response.StatusCode, response.ContentLength)
		}
		harness.Check(t, response.Body.Close())
	}
}

func TestClientsThatDoNotReadHoldUpNobody(t *testing.T) {
	w := sharedWorld(t)
	url := harness.Serve(t, w.app, w.mongo()+users+"max_heavy_queries 1")
	ada := harness.Caller{URL: url, Token: w.ada.SessionToken}
	l := linkTo(t, ada, everyScan)
	var stalled []*http.Response
	for range 4 {
		//nolint:bodyclose // begin closes it with the test
		response := l.begin(t, ada, http.MethodGet)
		if response.StatusCode != http.StatusOK {
			t.Fatalf("a download got HTTP %d", response.StatusCode)
		}
		stalled = append(stalled, response) //nolint:bodyclose // the same
	}
	fifth := l.fetch(t, ada)
	fifth.WantStatus(t, http.StatusTooManyRequests)
	if fifth.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}

	// Two queries at once are all that a new caller gets, so this one shows that the four hold no seat.
	var counted struct{ Count int }
	ada.Call(t, "count_objects", `{"class_name":"Scan"}`).Decode(t, &counted)
	// This comes first, since a download that stays unread is broken off in the end.
	rest, err := io.ReadAll(stalled[0].Body)
	harness.Check(t, err)
	bob := harness.Caller{URL: url, Token: w.bob.SessionToken}
	if got := len(records(t, linkTo(t, bob, everyScan).file(t, bob))); got != scans+1 || counted.Count != scans {
		t.Errorf("beside the stalled downloads, another has %d records and the count is %d", got, counted.Count)
	}
	if got := len(records(t, string(rest))); got != scans+1 {
		t.Errorf("the download that was resumed has %d records", got)
	}
	for _, response := range stalled {
		harness.Check(t, response.Body.Close())
	}
	harness.Eventually(t, "room for a download", func() bool { return l.fetch(t, ada).Status == http.StatusOK })
}
