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
}

// serve returns when the context ends or a server does.
func (d *demo) serve(ctx context.Context) error {
	if d.port < 1 || d.port > 65535 {
		return fmt.Errorf("%d is not a port: choose one from 1 to 65535", d.port)
	}
	if err := stack.CheckPort(ctx, d.port); err != nil {
		return fmt.Errorf("port %d is not free (%w)\nChoose another: make demo DEMO_PORT=%d", d.port, err, d.port+1)
	}
	fmt.Println("Building Caddy with parse_mcp (a few minutes the first time)...")
	binary, err := stack.BuildCaddy(ctx, false)
	if err != nil {
		return err
	}
	fmt.Println("Starting MongoDB and Parse Server with a sample help desk...")
	parse, err := d.startParse(ctx)
	if err != nil {
		return err
	}
	desk, err := helpdesk.Seed(ctx, parse, time.Now())
	if err != nil {
		return err
	}
	fmt.Println("Starting a small embedding model...")
	embedder, err := desk.StartEmbedder(ctx)
	if err != nil {
		return err
	}
	d.servers = append(d.servers, embedder)
	caddy, err := stack.StartCaddy(ctx, stack.CaddyOptions{
		Binary: binary, Caddyfile: helpdesk.Caddyfile, Env: append(desk.Env, "PORT="+strconv.Itoa(d.port)),
	})
	if err != nil {
		return err
	}
	d.servers = append(d.servers, caddy.Process)
	if err := welcome(ctx, fmt.Sprintf("http://127.0.0.1:%d/mcp", d.port), desk, parse, caddy); err != nil {
		return err
	}
	return d.wait(ctx)
}

func (d *demo) startParse(ctx context.Context) (*stack.Parse, error) {
	mongo, err := stack.StartMongo(ctx, stack.MongoOptions{})
	if err != nil {
		return nil, err
	}
	d.servers = append(d.servers, mongo.Process)
	opts, err := helpdesk.ParseOptions(mongo.URI("helpdesk"))
	if err != nil {
		return nil, err
	}
	parse, err := stack.StartParse(ctx, opts)
	if err != nil {
		return nil, err
	}
	d.servers = append(d.servers, parse.Process)
	return parse, nil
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
