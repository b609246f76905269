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
	turns, rounds int
	turn          time.Duration
	only          *regexp.Regexp
	scale         bool
	chart         string
	profile       string
}

func main() {
	s := settings{only: regexp.MustCompile("")}
	flag.IntVar(&s.turns, "turns", 41, "turns that each server gets at each kind of call; the median counts")
	// A shared machine changes speed within seconds, so only short turns are compared like with like.
	flag.DurationVar(&s.turn, "turn", 500*time.Millisecond, "the length of a turn")
	flag.IntVar(&s.rounds, "rounds", 3, "runs of each guarded total, bulk update and download")
	flag.TextVar(s.only, "only", regexp.MustCompile(""), `a pattern for the "<work>/<server>" pairs to run`)
	flag.BoolVar(&s.scale, "scale", false,
		"compare with an app of ten times the rows, users, roles and classes, and with no peer")
	flag.StringVar(&s.chart, "chart", "", "write a chart to this SVG file")
	flag.StringVar(&s.profile, "profile", "", "write profiles of Caddy to this folder")
	flag.Parse()
	if s.turns < 1 || s.rounds < 1 || s.turn <= 0 {
		fmt.Fprintln(os.Stderr, "bench: -turns, -turn and -rounds must be positive")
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

// selectsThroughput reports whether any work of [works] is to run.
func (s settings) selectsThroughput() bool {
	servers := []string{direct, throughREST, parseREST, driver, toolbox, mongoMCP}
	if s.scale {
		servers = []string{direct, throughREST, direct + tenfold, throughREST + tenfold}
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
	crowded := crowdServers(s)
	writers := bulkWriters(s)
	totals := guardedTotals(s)
	formats := downloadFormats(s)
	others := len(crowded) + len(writers) + len(totals) + len(formats)
	if others == 0 && !s.selectsThroughput() {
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
	if len(results)+others == 0 {
		return s.errNoMatch()
	}
	if err := printTable(ctx, s, crowded, l.measureCrowd); err != nil {
		return err
	}
	if err := printTable(ctx, s, writers, l.measureBulk); err != nil {
		return err
	}
	if err := printTable(ctx, s, totals, l.measureGuarded); err != nil {
		return err
	}
	return printTable(ctx, s, formats, l.measureDownloads)
}

// printTable measures the selected cases of one subject, if there are any.
func printTable[Case any](
	ctx context.Context, s settings, cases []Case, measure func(context.Context, settings, []Case) (string, error),
) error {
	if len(cases) == 0 {
		return nil
	}
	table, err := measure(ctx, s, cases)
	if err != nil {
		return err
	}
	_, err = fmt.Print(table)
	return err
}

// A lab is the servers of one run.
type lab struct {
	caddyBinary string
	mongo       *stack.Mongo
	// usual is nil until it is needed.
	usual   *app
	servers []*stack.Process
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
	usual, err := l.usualApp(ctx)
	if err != nil {
		return nil, err
	}
	usual = usual.few()
	entries := []entry{
		{direct, usual, l.startDirect}, {throughREST, usual, l.startThroughREST}, {parseREST, usual, startParseREST},
		{driver, usual, startDriver}, {toolbox, usual, l.startToolbox}, {mongoMCP, usual, l.startMongoMCP},
	}
	if s.scale {
		large, err := l.load(ctx, "large", usualSize.times(10))
		if err != nil {
			return nil, err
		}
		large = large.few()
		entries = append(entries[:2],
			entry{direct + tenfold, large, l.startDirect}, entry{throughREST + tenfold, large, l.startThroughREST})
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
