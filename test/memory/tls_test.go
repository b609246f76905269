package memory

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// behindTLS returns the app's URI by way of a proxy that ends TLS, and the file of its certificate.
func behindTLS(t *testing.T) (uri, certificate string) {
	certificate, _ = harness.Certificate(t)
	pair, err := tls.LoadX509KeyPair(certificate, certificate)
	harness.Check(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}})
	harness.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	address, err := url.Parse(sharedApp(t).DatabaseURI)
	harness.Check(t, err)
	mongod := address.Host
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, mongod)
		}
	}()
	address.Host = listener.Addr().String()
	address.RawQuery = "directConnection=true&tls=true"
	return address.String(), certificate
}

func relay(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func TestRepliesArePacedOverTLSToo(t *testing.T) {
	uri, certificate := behindTLS(t)
	// The relay shares this process with the flood, so on slow cores a handshake can outlast the defaults.
	uri += "&connectTimeoutMS=30000&serverSelectionTimeoutMS=30000"
	s := newServer(t, uri+"&tlsCAFile="+url.QueryEscape(certificate), defaultLimit)
	s.call(t, largeBatch.tool, largeBatch.arguments)
	s.flood(t, largeBatch, batchCalls, 5)
}

func TestAnUnknownCertificateIsRefused(t *testing.T) {
	uri, _ := behindTLS(t)
	for options, isAccepted := range map[string]bool{"": false, "&tlsInsecure=true": true} {
		client, err := mongodb.New(mongodb.Config{URI: uri + options})
		harness.Check(t, err)
		_, err = client.RunsPipelines(t.Context())
		client.Close()
		if (err == nil) != isAccepted {
			t.Errorf("with %q: got %v", options, err)
		}
	}
}
