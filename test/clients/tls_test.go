package clients

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestGoClientOverTLSWithHTTP2(t *testing.T) {
	d := sharedDemo(t)
	bundle, roots := selfSignedCertificate(t)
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

// selfSignedCertificate returns a PEM file with a certificate and key for 127.0.0.1, and a pool that trusts it.
func selfSignedCertificate(t *testing.T) (string, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	harness.Check(t, err)
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)

	path := filepath.Join(t.TempDir(), "site.pem")
	harness.Check(t, os.WriteFile(path, bundle, 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return path, roots
}
