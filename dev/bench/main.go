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

func (s settings) selects(w work, server string) bool {
	return s.only.MatchString(string(w) + "/" + server)
}

// selectsThroughput reports whether any work but the guarded total, the bulk update and the download is to run.
func (s settings) selectsThroughput() bool {
	servers := []string{direct, throughREST, parseREST, driver, toolbox, mongoMCP}
	if s.scale {
		servers = []string{
			direct, throughREST, direct + tenfold, throughREST + tenfold, direct + crowded, throughREST + crowded,
		}
	}
	for _, w := range works {
		if slices.ContainsFunc(servers, func(server string) bool { return s.selects(w, server) }) {
			return true
		}
	}
	return false
}

func (s settings) errNoMatch() error {
	return fmt.Errorf(`-only %s matches nothing: it is tried on pairs such as "%s/%s" and "%s/group_by"`,
		s.only, get, direct, guardedTotal)
}

func run(s settings) (err error) {
	totals := guardedTotals(s)
	writers := bulkWriters(s)
	formats := downloadFormats(s)
	if len(totals)+len(writers)+len(formats) == 0 && !s.selectsThroughput() {
		return s.errNoMatch()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var l lab
	defer func() {
		for _, server := range slices.Backward(l.servers) {
			err = errors.Join(err, server.Close())
		}
	}()
	if err := l.open(ctx); err != nil {
		return err
	}
	var results results
	if s.selectsThroughput() {
		results, err = l.compareThroughput(ctx, s)
		if err != nil {
			return err
		}
	}
	if len(writers) > 0 {
		table, err := l.measureBulk(ctx, s, writers)
		if err != nil {
			return err
		}
		if _, err := fmt.Print(table); err != nil {
			return err
		}
	}
	if len(totals) > 0 {
		table, err := l.measureGuarded(ctx, s, totals)
		if err != nil {
			return err
		}
		fmt.Print(table)
	}
	if len(formats) > 0 {
		table, err := l.measureDownloads(ctx, s, formats)
		if err != nil {
			return err
		}
		fmt.Print(table)
	}
	if len(results)+len(totals)+len(writers)+len(formats) == 0 {
		return s.errNoMatch()
	}
	return nil
}

// A lab is the servers of one run.
type lab struct {
	caddyBinary string
	mongo       *stack.Mongo
	servers     []*stack.Process
}

func (l *lab) open(ctx context.Context) (err error) {
	progress("Building Caddy")
	l.caddyBinary, err = stack.BuildCaddy(ctx, false)
	if err != nil {
		return err
	}
	// conda-forge's mongod is a debug build, whose newer engine spills every $group to disk.
	classicEngine := []string{"--setParameter", "internalQueryFrameworkControl=forceClassicEngine"}
	l.mongo, err = stack.StartMongo(ctx, stack.MongoOptions{CacheGB: 2, Flags: classicEngine})
	if err != nil {
		return err
	}
	l.servers = append(l.servers, l.mongo.Process)
	return nil
}

// compareThroughput measures the selected works, and prints and draws the results if there are any.
func (l *lab) compareThroughput(ctx context.Context, s settings) (results, error) {
	contenders, err := l.prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	results, err := l.measure(ctx, s, contenders)
	if err != nil || len(results) == 0 {
		return nil, err
	}
	if err := results.print(os.Stdout, contenders); err != nil || s.chart == "" {
		return results, err
	}
	return results, results.draw(s.chart)
}

func (l *lab) prepare(ctx context.Context, s settings) (contenders []*contender, err error) {
	usual, err := l.load(ctx, "usual", usualSize)
	if err != nil {
		return nil, err
	}
	entries := []entry{
		{direct, usual, l.startDirect}, {throughREST, usual, l.startThroughREST}, {parseREST, usual, startParseREST},
		{driver, usual, startDriver}, {toolbox, usual, l.startToolbox}, {mongoMCP, usual, l.startMongoMCP},
	}
	if s.scale {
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
		if !slices.ContainsFunc(works, func(w work) bool { return s.selects(w, e.name) }) {
			continue
		}
		progress("Starting %s", e.name)
		c := &contender{name: e.name, app: e.app}
		if err := e.start(ctx, c); err != nil {
			return nil, fmt.Errorf("%s: %w", e.name, err)
		}
		if s.scale { // the other works read every row, and so take ten times as long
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
