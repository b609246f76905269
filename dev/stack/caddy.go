package stack

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// BuildCaddy builds ./cmd/caddy into the cache, unless that is up to date, and returns its path.
func BuildCaddy(ctx context.Context, race bool) (string, error) {
	return BuildCaddyFrom(ctx, "./cmd/caddy", race)
}

// BuildCaddyFrom is BuildCaddy for another main package of the checkout.
func BuildCaddyFrom(ctx context.Context, main string, race bool) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	name, args := "caddy-"+digest([]byte(root+main)), []string{"build", "-ldflags=-s -w"}
	if race {
		name, args = name+"-race", append(args, "-race")
	}
	dir, err := withCacheEntry(ctx, name, func(dir string) error {
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, "go", append(args, "-o", filepath.Join(dir, Executable("caddy")), main)...)
		// Linking on the same file system replaces the binary atomically, while others may be starting it.
		cmd.Dir, cmd.Env = root, append(os.Environ(), "GOTMPDIR="+dir)
		_, err := Run(cmd)
		return err
	})
	return filepath.Join(dir, Executable("caddy")), err
}

// CaddyOptions configures StartCaddy.
type CaddyOptions struct {
	// Binary is the absolute path of the Caddy to run.
	Binary string
	// Caddyfile is the configuration. The options that isolate Caddy are added to its global block.
	Caddyfile string
	// Env holds further variables, as NAME=value.
	Env []string
}

// Caddy is a running Caddy that binds only to loopback, has its own storage and admin port, contacts
// no certificate authority and installs no trust root.
type Caddy struct {
	*Process
	// AdminURL is the root of the admin API.
	AdminURL string
}

// StartCaddy starts Caddy and waits until it has loaded the Caddyfile.
func StartCaddy(ctx context.Context, opts CaddyOptions) (*Caddy, error) {
	adminPort, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	process, err := NewProcess("caddy")
	if err != nil {
		return nil, err
	}
	c := &Caddy{Process: process, AdminURL: "http://" + loopback(adminPort)}
	c.Command = []string{opts.Binary, "run", "--config", "Caddyfile"}
	c.Env = append(CaddyEnv(c.Dir), "CADDY_ADMIN="+loopback(adminPort))
	c.Env = append(c.Env, opts.Env...)
	c.Ready = c.loaded
	if err := c.launch(ctx, map[string][]byte{"Caddyfile": isolate(opts.Caddyfile)}); err != nil {
		return nil, err
	}
	return c, nil
}

// CaddyEnv returns an environment in which Caddy keeps all its files under dir.
func CaddyEnv(dir string) []string {
	return append(environWithout("PARSE_", "CADDY_"),
		"XDG_DATA_HOME="+filepath.Join(dir, "data"), "XDG_CONFIG_HOME="+filepath.Join(dir, "config"))
}

// loaded relies on the admin API holding back /config/ while a configuration is being loaded.
func (c *Caddy) loaded(ctx context.Context) error {
	var config Object
	admin := Client{url: c.AdminURL, header: http.Header{}}
	if err := admin.Do(ctx, http.MethodGet, "/config/", nil, &config); err != nil {
		return err
	}
	if config == nil {
		return errors.New("no configuration yet")
	}
	return nil
}

// Reload loads a Caddyfile as `caddy reload --force` does. If Caddy rejects it, the old one stays.
func (c *Caddy) Reload(ctx context.Context, caddyfile string) error {
	next := filepath.Join(c.Dir, "Caddyfile.next")
	if err := writeFile(next, isolate(caddyfile)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, c.Command[0], "reload", "--force", "--adapter", "caddyfile", "--config", next)
	cmd.Dir, cmd.Env = c.Dir, c.Env
	if _, err := Run(cmd); err != nil {
		return err
	}
	return os.Rename(next, filepath.Join(c.Dir, "Caddyfile"))
}

const isolatingOptions = `
	default_bind 127.0.0.1
	local_certs
	skip_install_trust
	auto_https disable_redirects
	ocsp_stapling off
	persist_config off
`

var globalBlockStart = regexp.MustCompile(`\A(\s|#.*\n)*\{\s`)

func isolate(caddyfile string) []byte {
	if start := globalBlockStart.FindString(caddyfile); start != "" {
		return []byte(start + isolatingOptions + caddyfile[len(start):])
	}
	return []byte("{" + isolatingOptions + "}\n\n" + caddyfile)
}
