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

	port string
}

// valkeyKeys are what the servers of a group have in common.
type valkeyKeys struct {
	password string
	// certificate and key are nil without TLS.
	certificate, key []byte
}

func newValkeyKeys(withTLS bool) (keys valkeyKeys, err error) {
	keys.password = rand.Text()
	if withTLS {
		keys.certificate, keys.key, err = LoopbackCertificate()
	}
	return keys, err
}

// StartValkey starts an empty Valkey.
func StartValkey(ctx context.Context, opts ValkeyOptions) (*Valkey, error) {
	keys, err := newValkeyKeys(opts.TLS)
	if err != nil {
		return nil, err
	}
	return keys.start(ctx, "", opts.Flags)
}

// start takes the text of a configuration file, which a sentinel needs, and further arguments.
func (k valkeyKeys) start(ctx context.Context, config string, flags []string) (*Valkey, error) {
	server, err := valkeyServer.Path(ctx)
	if err != nil {
		return nil, err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	process, err := NewProcess("valkey")
	if err != nil {
		return nil, err
	}
	v := &Valkey{Process: process, Addr: loopback(port), Password: k.password, port: strconv.Itoa(port)}
	files := map[string][]byte{"valkey.conf": []byte(config)}
	scheme, listen := "redis", []string{"--port", v.port}
	if k.certificate != nil {
		files["cert.pem"], files["key.pem"] = k.certificate, k.key
		scheme, listen = "rediss", []string{
			"--port", "0", "--tls-port", v.port, "--tls-auth-clients", "no",
			"--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem", "--tls-ca-cert-file", "cert.pem",
			"--tls-replication", "yes", "--tls-cluster", "yes",
		}
		v.CAFile, v.RootCAs = filepath.Join(v.Dir, "cert.pem"), x509.NewCertPool()
		v.RootCAs.AppendCertsFromPEM(k.certificate)
	}
	v.URL = scheme + "://:" + v.Password + "@" + v.Addr
	command := []string{server, "valkey.conf", "--bind", "127.0.0.1", "--save", "", "--requirepass", v.Password}
	v.Command = slices.Concat(command, listen, flags)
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
