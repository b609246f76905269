// Command demo serves a sample help desk over MCP until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func main() {
	port := flag.Int("port", 8642, "the port of the MCP endpoint, on 127.0.0.1")
	flag.Parse()
	if err := run(*port); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	d := demo{port: port}
	err := d.serve(ctx)
	if ctx.Err() != nil {
		err = nil // Whatever was under way failed because of the interrupt.
		defer fmt.Println("\nStopped, and removed the sample data.")
	}
	for _, server := range slices.Backward(d.servers) {
		err = errors.Join(err, server.Close())
	}
	return err
}

type demo struct {
	port int
	// servers are those started so far.
	servers []*stack.Process

	// Each step leaves one of these for the steps after it.
	caddyBinary string
	databaseURI string
	parse       *stack.Parse
	desk        *helpdesk.Desk
	caddy       *stack.Caddy
}

// serve returns when the context ends or a server does.
func (d *demo) serve(ctx context.Context) error {
	if d.port < 1 || d.port > 65535 {
		return fmt.Errorf("%d is not a port: choose one from 1 to 65535", d.port)
	}
	if err := stack.CheckPort(ctx, d.port); err != nil {
		return fmt.Errorf("port %d is not free (%w)\nChoose another: make demo DEMO_PORT=%d", d.port, err, d.port+1)
	}
	steps := []struct {
		title string
		run   func(context.Context) error
	}{
		{"Building Caddy with parse_mcp. The first time, Go downloads and compiles for some minutes", d.buildCaddy},
		{"Starting MongoDB", d.startMongo},
		{"Starting Parse Server", d.startParse},
		{"Filling a sample help desk", d.seed},
		{"Starting a small embedding model", d.startEmbedder},
		{"Starting Caddy", d.startCaddy},
	}
	screen := progress{out: os.Stdout, pulse: 20 * time.Second}
	for i, step := range steps {
		title := fmt.Sprintf("[%d/%d] %s", i+1, len(steps), step.title)
		if err := screen.step(title, func() error { return step.run(ctx) }); err != nil {
			return err
		}
	}
	if err := welcome(ctx, fmt.Sprintf("http://127.0.0.1:%d/mcp", d.port), d.desk, d.parse, d.caddy); err != nil {
		return err
	}
	return d.wait(ctx)
}

func (d *demo) buildCaddy(ctx context.Context) (err error) {
	d.caddyBinary, err = stack.BuildCaddy(ctx, false)
	return err
}

func (d *demo) startMongo(ctx context.Context) error {
	mongo, err := stack.StartMongo(ctx, stack.MongoOptions{})
	if err != nil {
		return err
	}
	d.servers = append(d.servers, mongo.Process)
	d.databaseURI = mongo.URI("helpdesk")
	return nil
}

func (d *demo) startParse(ctx context.Context) error {
	opts, err := helpdesk.ParseOptions(d.databaseURI)
	if err != nil {
		return err
	}
	d.parse, err = stack.StartParse(ctx, opts)
	if err != nil {
		return err
	}
	d.servers = append(d.servers, d.parse.Process)
	return nil
}

func (d *demo) seed(ctx context.Context) (err error) {
	d.desk, err = helpdesk.Seed(ctx, d.parse, time.Now())
	return err
}

func (d *demo) startEmbedder(ctx context.Context) error {
	embedder, err := d.desk.StartEmbedder(ctx)
	if err != nil {
		return err
	}
	d.servers = append(d.servers, embedder)
	return nil
}

func (d *demo) startCaddy(ctx context.Context) (err error) {
	d.caddy, err = stack.StartCaddy(ctx, stack.CaddyOptions{
		Binary: d.caddyBinary, Caddyfile: helpdesk.Caddyfile, Env: append(d.desk.Env, "PORT="+strconv.Itoa(d.port)),
	})
	if err != nil {
		return err
	}
	d.servers = append(d.servers, d.caddy.Process)
	return nil
}

func (d *demo) wait(ctx context.Context) error {
	ended := make(chan *stack.Process, len(d.servers))
	for _, server := range d.servers {
		go func(exited <-chan struct{}) {
			<-exited
			ended <- server
		}(server.Exited())
	}
	select {
	case <-ctx.Done():
		return nil
	case server := <-ended:
		return fmt.Errorf("%s exited; its log ends:\n%s", server.Name, stack.Tail(server.Log()))
	}
}
