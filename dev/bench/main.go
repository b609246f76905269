// Command bench measures parse_mcp beside Parse Server, the MongoDB driver and two other MCP
// servers, on the same rows, and checks every reply. It needs Linux on amd64, for /proc and Toolbox.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

type settings struct {
	rounds  int
	turn    time.Duration
	only    *regexp.Regexp
	scale   bool
	chart   string
	profile string
}

func main() {
	s := settings{only: regexp.MustCompile("")}
	flag.IntVar(&s.rounds, "rounds", 3, "turns that each server gets at each work; the median counts")
	flag.DurationVar(&s.turn, "turn", 5*time.Second,
		"the length of a turn; at the default, which is cache_ttl, each turn looks every user up once")
	flag.TextVar(s.only, "only", regexp.MustCompile(""), `a pattern for the "<work>/<server>" pairs to run`)
	flag.BoolVar(&s.scale, "scale", false,
		"compare with an app of ten times the rows, users, roles and classes, and with no peer")
	flag.StringVar(&s.chart, "chart", "", "write a chart to this SVG file")
	flag.StringVar(&s.profile, "profile", "", "write CPU profiles of Caddy to this folder")
	flag.Parse()
	if s.rounds < 1 || s.turn <= 0 {
		fmt.Fprintln(os.Stderr, "bench: -rounds and -turn must be positive")
		os.Exit(2)
	}
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(s settings) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var l lab
	defer func() {
		for _, server := range slices.Backward(l.servers) {
			err = errors.Join(err, server.Close())
		}
	}()
	contenders, err := l.prepare(ctx, s.scale)
	if err != nil {
		return err
	}
	results, err := l.measure(ctx, s, contenders)
	if err != nil {
		return err
	}
	if err := results.print(os.Stdout, contenders); err != nil || s.chart == "" {
		return err
	}
	return results.draw(s.chart)
}

// A lab is the servers of one run.
type lab struct {
	caddyBinary string
	mongo       *stack.Mongo
	servers     []*stack.Process
}

func (l *lab) prepare(ctx context.Context, scale bool) (contenders []*contender, err error) {
	progress("Building Caddy")
	l.caddyBinary, err = stack.BuildCaddy(ctx, false)
	if err != nil {
		return nil, err
	}
	// conda-forge's mongod is a debug build, whose newer engine spills every $group to disk.
	classicEngine := []string{"--setParameter", "internalQueryFrameworkControl=forceClassicEngine"}
	l.mongo, err = stack.StartMongo(ctx, stack.MongoOptions{CacheGB: 2, Flags: classicEngine})
	if err != nil {
		return nil, err
	}
	l.servers = append(l.servers, l.mongo.Process)
	usual, err := l.load(ctx, "usual", usualSize)
	if err != nil {
		return nil, err
	}
	entries := []entry{
		{direct, usual, l.startDirect}, {throughREST, usual, l.startThroughREST}, {parseREST, usual, startParseREST},
		{driver, usual, startDriver}, {toolbox, usual, l.startToolbox}, {mongoMCP, usual, l.startMongoMCP},
	}
	if scale {
		large, err := l.load(ctx, "large", usualSize.times(10))
		if err != nil {
			return nil, err
		}
		quiet := *large
		quiet.tokens = large.tokens[:usualSize.callers]
		entries = append(entries[:2],
			entry{direct + tenfold, &quiet, l.startDirect}, entry{throughREST + tenfold, &quiet, l.startThroughREST},
			entry{direct + crowded, large, l.startDirect}, entry{throughREST + crowded, large, l.startThroughREST})
	}
	for _, e := range entries {
		progress("Starting %s", e.name)
		c := &contender{name: e.name, app: e.app}
		if err := e.start(ctx, c); err != nil {
			return nil, fmt.Errorf("%s: %w", e.name, err)
		}
		if scale { // the other works read every row, and so take ten times as long
			delete(c.calls, count)
			delete(c.calls, group)
		}
		contenders = append(contenders, c)
	}
	return contenders, nil
}

type entry struct {
	name  string
	app   *app
	start func(context.Context, *contender) error
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"...\n", args...) }
