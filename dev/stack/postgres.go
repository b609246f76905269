package stack

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

var postgresServer = Program{
	Name: "postgres", Needs: "PostgreSQL 15 or later", Package: "postgresql=17",
	Accepts: func(major, _ int) bool { return major >= 15 },
}

// Postgres is a running PostgreSQL with one database. It has no PostGIS, which Parse Server needs
// only to measure distances.
type Postgres struct {
	*Process
	// URI is the connection string of the database.
	URI string
}

// StartPostgres starts an empty PostgreSQL.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	server, err := postgresServer.Path(ctx)
	if err != nil {
		return nil, err
	}
	// Its other programs lie beside the server itself, and not always beside a link to it.
	server, err = filepath.EvalSymlinks(server)
	if err != nil {
		return nil, err
	}
	sibling := func(name string) string { return filepath.Join(filepath.Dir(server), Executable(name)) }
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	process, err := NewProcess("postgresql")
	if err != nil {
		return nil, err
	}
	p := &Postgres{Process: process, URI: "postgres://parse@" + loopback(port) + "/postgres"}
	p.Env = environWithout("PG")
	if err := p.initialise(ctx, sibling("initdb")); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	// SIGKILL would leave its workers and its shared memory behind.
	p.killSignal = syscall.SIGQUIT
	p.Command = []string{
		server, "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port),
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=16MB",
	}
	p.Ready = func(ctx context.Context) error {
		_, err := Run(exec.CommandContext(ctx, sibling("pg_isready"), "--dbname", p.URI))
		return err
	}
	if err := p.launch(ctx, nil); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Postgres) initialise(ctx context.Context, initdb string) (err error) {
	// PostgreSQL refuses to run as root.
	p.attributes, err = unprivileged(p.Dir)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, initdb, "--pgdata", "data", "--username", "parse", "--auth", "trust",
		"--encoding", "UTF8", "--no-locale", "--no-sync")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.Dir, p.Env, p.attributes
	_, err = Run(cmd)
	return err
}
