package clients

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestGoClientOverTLSWithHTTP2(t *testing.T) {
	d := sharedDemo(t)
	bundle, roots := harness.Certificate(t)
	caddy := d.serve(t, caddyfileWithSite(t, fmt.Sprintf("https://127.0.0.1:{$PORT} {\ntls `%s` `%[1]s`", bundle)))
	url := fmt.Sprintf("https://127.0.0.1:%d/mcp", caddy.Port)

	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	for _, version := range bothEras {
		t.Run(version, func(t *testing.T) {
			d.checkTwoTenants(t, connectGo(url, harness.SDKOptions{Version: version, Transport: onlyHTTP2{transport}}))
		})
	}
}

type onlyHTTP2 struct{ next http.RoundTripper }

func (o onlyHTTP2) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := o.next.RoundTrip(req)
	if err == nil && (resp.ProtoMajor != 2 || resp.TLS == nil) {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("answered with %s, want HTTP/2 over TLS", resp.Proto)
	}
	return resp, err
}
