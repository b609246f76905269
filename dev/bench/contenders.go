package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const (
	direct      = "parse_mcp, direct"
	throughREST = "parse_mcp, through REST"
	parseREST   = "Parse REST"
	driver      = "Go driver"
	toolbox     = "MCP Toolbox"
	mongoMCP    = "mongodb-mcp-server"
	tenfold     = ", 10 × the app"
)

// A call asks a question about key as one of the app's callers, and writes the answer to reply.
type call func(ctx context.Context, caller int, key string, reply *bytes.Buffer) error

// A contender is one way to get the answers.
type contender struct {
	name string
	app  *app
	// seesAll is whether it ignores ACLs.
	seesAll bool
	calls   map[work]call
	// server is nil for the driver, which runs in this process.
	server *stack.Process
	// adminURL is set for Caddy.
	adminURL string
}

const caddyfile = `http://127.0.0.1:{$PORT} {
	parse_mcp {
		server_url %s
		app_id %s
		%s
		rate_limit 100000000 1m
		agent user {
			auth parse_session
		}
	}
}`

const joinPipeline = `[{"$match":{"queue":"KEY"}},{"$sort":{"createdAt":-1}},{"$limit":50},` +
	`{"$lookup":{"from":"Project","localField":"project","foreignField":"objectId","as":"project"}},` +
	`{"$project":{"subject":1,"title":{"$first":"$project.name"}}},{"$limit":50}]`

func (l *lab) startDirect(ctx context.Context, c *contender) error {
	return l.startCaddy(ctx, c, "reads direct\nmongo_uri "+c.app.parse.DatabaseURI, map[work]tool{
		group: {"group_by", `{"class_name":"Ticket","field":"status"}`},
		join:  {"aggregate", `{"class_name":"Ticket","pipeline":` + joinPipeline + `}`},
	})
}

func (l *lab) startThroughREST(ctx context.Context, c *contender) error {
	return l.startCaddy(ctx, c, "master_key "+c.app.parse.MasterKey+functionBlock,
		map[work]tool{function: functionTool})
}

func (l *lab) startCaddy(ctx context.Context, c *contender, route string, tools map[work]tool) error {
	tools[get] = tool{"get_object", `{"class_name":"Ticket","object_id":"KEY"}`}
	tools[rows] = tool{"query_class", `{"class_name":"Ticket","where":{"queue":"KEY"},"order":"-createdAt","limit":50}`}
	tools[count] = tool{"count_objects", `{"class_name":"Ticket","where":{"status":"open"}}`}
	return l.serve(ctx, c, route, tools)
}

// serve starts a Caddy for the contender, and a session for each of its callers.
func (l *lab) serve(ctx context.Context, c *contender, route string, tools map[work]tool) error {
	return l.serveCaddyfile(ctx, c, fmt.Sprintf(caddyfile, c.app.parse.URL, c.app.parse.AppID, route), tools)
}

func (l *lab) serveCaddyfile(ctx context.Context, c *contender, config string, tools map[work]tool) error {
	port, err := stack.FreePort(ctx)
	if err != nil {
		return err
	}
	caddy, err := stack.StartCaddy(ctx, stack.CaddyOptions{
		Binary: l.caddyBinary, Env: []string{"PORT=" + strconv.Itoa(port)},
		Caddyfile: config,
	})
	if err != nil {
		return err
	}
	l.servers, c.server, c.adminURL = append(l.servers, caddy.Process), caddy.Process, caddy.AdminURL
	c.calls = connect(ctx, port, c.app.tokens, tools)
	return nil
}

func startParseREST(_ context.Context, c *contender) error {
	parse := c.app.parse
	c.server = parse.Process
	ask := func(path func(key string) string) call {
		return func(ctx context.Context, caller int, key string, reply *bytes.Buffer) error {
			header := http.Header{
				"X-Parse-Application-Id": {parse.AppID}, "X-Parse-Session-Token": {c.app.tokens[caller]},
			}
			_, err := send(ctx, http.MethodGet, parse.URL+"/classes/Ticket"+path(key), header, "", reply)
			return err
		}
	}
	c.calls = map[work]call{
		get: ask(func(id string) string { return "/" + id }),
		rows: ask(func(queue string) string {
			return "?order=-createdAt&limit=50&where=" + url.QueryEscape(`{"queue":"`+queue+`"}`)
		}),
		count: ask(func(string) string { return "?count=1&limit=0&where=" + url.QueryEscape(`{"status":"open"}`) }),
	}
	return nil
}
