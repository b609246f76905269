package harness

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// Certificate returns a PEM file with a certificate and key for 127.0.0.1, and a pool that trusts it.
func Certificate(tb testing.TB) (path string, roots *x509.CertPool) {
	tb.Helper()
	certificate, key, err := stack.LoopbackCertificate()
	Check(tb, err)
	path = filepath.Join(tb.TempDir(), "loopback.pem")
	Check(tb, os.WriteFile(path, slices.Concat(certificate, key), 0o600))
	roots = x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return path, roots
}
