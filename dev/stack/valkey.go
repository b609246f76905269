package stack

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

var valkeyServer = Program{
	Name: "valkey-server", Needs: "Valkey 8 or later", Package: "valkey-server=9.1",
	Accepts: func(major, _ int) bool { return major >= 8 },
}

// ValkeyOptions configures StartValkey. The zero value is a server that forgets everything when it stops.
type ValkeyOptions struct {
	// TLS serves only TLS, with a certificate made for this server.
	TLS bool
	// Flags are further arguments for valkey-server.
	Flags []string
}

// Valkey is a running Valkey. Its password is random.
type Valkey struct {
	*Process
	// Addr is the host and port.
	Addr     string
	Password string
	// URL is what the store option takes, password included.
	URL string
	// CAFile and RootCAs hold the server's certificate, if it has one.
	CAFile  string
	RootCAs *x509.CertPool
}

// StartValkey starts an empty Valkey.
func StartValkey(ctx context.Context, opts ValkeyOptions) (*Valkey, error) {
	server, err := valkeyServer.Path(ctx)
	if err != nil {
		return nil, err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	if opts.TLS {
		files["cert.pem"], files["key.pem"], err = LoopbackCertificate()
		if err != nil {
			return nil, err
		}
	}
	process, err := NewProcess("valkey")
	if err != nil {
		return nil, err
	}
	v := &Valkey{Process: process, Addr: loopback(port), Password: rand.Text()}
	scheme, listen := "redis", []string{"--port", strconv.Itoa(port)}
	if opts.TLS {
		scheme, listen = "rediss", []string{
			"--port", "0", "--tls-port", strconv.Itoa(port), "--tls-auth-clients", "no",
			"--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem",
		}
		v.CAFile, v.RootCAs = filepath.Join(v.Dir, "cert.pem"), x509.NewCertPool()
		v.RootCAs.AppendCertsFromPEM(files["cert.pem"])
	}
	v.URL = scheme + "://:" + v.Password + "@" + v.Addr
	command := []string{server, "--bind", "127.0.0.1", "--save", "", "--requirepass", v.Password}
	v.Command = slices.Concat(command, listen, opts.Flags)
	v.Ready = v.answers
	if err := v.launch(ctx, files); err != nil {
		return nil, err
	}
	return v, nil
}

// Client returns a new client, which the caller must close.
func (v *Valkey) Client() *redis.Client {
	options := &redis.Options{Addr: v.Addr, Password: v.Password, Protocol: 2}
	if v.RootCAs != nil {
		options.TLSConfig = &tls.Config{RootCAs: v.RootCAs, MinVersion: tls.VersionTLS12}
	}
	return redis.NewClient(options)
}

func (v *Valkey) answers(ctx context.Context) error {
	// The client would retry a closed port, and print each failure.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", v.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	client := v.Client()
	defer client.Close()
	return client.Ping(ctx).Err()
}
