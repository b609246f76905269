package siege

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A flood runs in a process of its own, so that it does not slow the ordinary users' clients.
const (
	floodVariable = "PARSE_MCP_FLOOD"
	planVariable  = "PARSE_MCP_FLOOD_PLAN"
	// maxFloodTime ends a flood that nobody has stopped.
	maxFloodTime = 3 * time.Minute
	roundPause   = time.Second
)

// A plan is what a flood's process is told.
type plan struct {
	Endpoint    string
	Certificate string
	Tokens      []string
	// RowID is the row that the flood's prepare has stored.
	RowID string
	// IsTimed is set by the benchmark, for which a flood that ends by itself starts again.
	IsTimed bool
}

// A tally counts the outcomes of a flood's requests.
type tally map[outcome]int

// A flooder sends one flood.
type flooder struct {
	plan
	roots *x509.CertPool

	mu    sync.Mutex
	tally tally
	// closers are the transports of HTTP/3, whose connections the end of the process would not close.
	closers []io.Closer
}

// runFlood is the main function of a flood's process. It goes on until its input is closed.
func runFlood(name string) int {
	f := &flooder{roots: x509.NewCertPool(), tally: tally{}}
	if err := f.readPlan(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	ctx, stop := context.WithTimeout(background, maxFloodTime)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	send := floodNamed(name).send
	send(ctx, f)
	for f.IsTimed && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(roundPause):
			send(ctx, f)
		}
	}
	for _, closer := range f.closers {
		_ = closer.Close()
	}
	if json.NewEncoder(os.Stdout).Encode(f.tally) != nil {
		return 1
	}
	return 0
}

func (f *flooder) readPlan() error {
	if err := json.Unmarshal([]byte(os.Getenv(planVariable)), &f.plan); err != nil {
		return err
	}
	certificate, err := os.ReadFile(f.Certificate)
	f.roots.AppendCertsFromPEM(certificate)
	return err
}

// client returns a client of one of the accounts, with connections of its own.
func (f *flooder) client(account int, p protocol, window int) client {
	transport := newTransport(p, f.roots, window)
	if closer, ok := transport.(io.Closer); ok {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.closers = append(f.closers, closer)
	}
	return newClient(f.Endpoint, f.Tokens[account], transport)
}

// count notes an answer, unless the flood itself hung up on it, and reports whether it was served.
func (f *flooder) count(ctx context.Context, got answer) bool {
	if ctx.Err() != nil {
		return false
	}
	ended := got.outcome()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tally[ended]++
	return ended == served
}

func atOnce(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

// A runningFlood is a flood's process.
type runningFlood struct {
	flood
	child  *stack.Child
	input  io.Closer
	output *bytes.Buffer
}

// prepareFlood signs up the flood's accounts, and stores what it needs.
func (s *server) prepareFlood(tb testing.TB, f flood) plan {
	tb.Helper()
	p := plan{Endpoint: s.endpoint, Certificate: s.world.certificate}
	accounts := s.world.newAccounts(tb, max(f.accounts, 1))
	for _, account := range accounts {
		p.Tokens = append(p.Tokens, account.SessionToken)
	}
	if f.prepare != nil {
		p.RowID = f.prepare(tb, s, accounts[0])
	}
	return p
}

func startFlood(tb testing.TB, f flood, p plan) *runningFlood {
	tb.Helper()
	encoded, err := json.Marshal(p)
	harness.Check(tb, err)
	self, err := os.Executable()
	harness.Check(tb, err)
	cmd := exec.CommandContext(tb.Context(), self)
	if p.IsTimed {
		// A flood would come from another machine, so sending it should not count against the server.
		// Unlike one that is only nice, an idle task gives way the moment another wakes.
		cmd = exec.CommandContext(tb.Context(), "chrt", "--idle", "0", self)
	}
	cmd.Env = append(os.Environ(), floodVariable+"="+f.name, planVariable+"="+string(encoded), harness.QuickRaceExit)
	running := &runningFlood{flood: f, output: new(bytes.Buffer)}
	cmd.Stdout = running.output
	cmd.Stderr = os.Stderr
	running.input, err = cmd.StdinPipe()
	harness.Check(tb, err)
	running.child, err = stack.Spawn(cmd)
	harness.Check(tb, err)
	return running
}

// stop has the flood hang up, and checks how its requests ended.
func (r *runningFlood) stop(tb testing.TB) tally {
	tb.Helper()
	_ = r.input.Close() // a flood that has ended has closed it
	harness.Check(tb, r.child.Wait())
	var counted tally
	harness.Check(tb, json.Unmarshal(r.output.Bytes(), &counted))
	for ended, n := range counted {
		if !r.allows(ended) {
			tb.Errorf("%d requests of %s ended as %s", n, r.name, ended)
		}
	}
	return counted
}
