package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const peersFolder = "dev/bench/peers"

func (l *lab) startToolbox(ctx context.Context, c *contender) error {
	root, err := stack.Root()
	if err != nil {
		return err
	}
	command := func(modules, port string) []string {
		return []string{
			filepath.Join(modules, "@toolbox-sdk", "server-linux-x64", "bin", "toolbox"),
			"--config", filepath.Join(root, peersFolder, "toolbox.yaml"), "--address", "127.0.0.1", "--port", port,
			"--disable-version-check", "--disable-reload", "--log-level", "ERROR",
		}
	}
	return l.startPeer(ctx, c, command,
		[]string{"MONGO_URI=" + c.app.parse.DatabaseURI, "DATABASE=" + c.app.database.Name()}, map[work]tool{
			get:   {"get", `{"id":"KEY"}`},
			rows:  {"rows", `{"queue":"KEY"}`},
			count: {"count", `{}`},
			group: {"group", `{}`},
		})
}

func (l *lab) startMongoMCP(ctx context.Context, c *contender) error {
	node, err := stack.Node.Path(ctx)
	if err != nil {
		return err
	}
	command := func(modules, port string) []string {
		return []string{
			node, filepath.Join(modules, "mongodb-mcp-server", "dist", "esm", "index.js"),
			"--readOnly", "--telemetry", "disabled",
			"--transport", "http", "--httpHost", "127.0.0.1", "--httpPort", port, "--httpResponseType", "json",
			"--loggers", "mcp", "--mcpClientLogLevel", "error", "--disabledTools", "atlas,atlas-local,assistant",
		}
	}
	onTickets := func(name, arguments string) tool {
		return tool{
			name,
			fmt.Sprintf(`{"connectionId":"preconfigured","database":%q,"collection":"Ticket",%s}`,
				c.app.database.Name(), arguments),
		}
	}
	return l.startPeer(ctx, c, command, []string{"MDB_MCP_CONNECTION_STRING=" + c.app.parse.DatabaseURI}, map[work]tool{
		get:   onTickets("find", `"filter":{"_id":"KEY"},"limit":1`),
		rows:  onTickets("find", `"filter":{"queue":"KEY"},"sort":{"_created_at":-1},"limit":50`),
		count: onTickets("count", `"query":{"status":"open"}`),
		group: onTickets("aggregate",
			`"pipeline":[{"$group":{"_id":"$status","count":{"$sum":1}}},{"$sort":{"_id":1}}]`),
	})
}

// startPeer runs an MCP server that reads MongoDB with no ACL.
func (l *lab) startPeer(
	ctx context.Context, c *contender, command func(modules, port string) []string, env []string, tools map[work]tool,
) error {
	modules, err := stack.NodeModules(ctx, peersFolder)
	if err != nil {
		return err
	}
	port, err := stack.FreePort(ctx)
	if err != nil {
		return err
	}
	peer, err := stack.NewProcess("peer")
	if err != nil {
		return err
	}
	l.servers, c.server, c.seesAll = append(l.servers, peer), peer, true
	peer.Command = command(modules, strconv.Itoa(port))
	peer.Env = append([]string{"HOME=" + peer.Dir, "PATH=" + os.Getenv("PATH"), "DO_NOT_TRACK=1"}, env...)
	peer.Ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	if err := peer.Start(ctx); err != nil {
		return err
	}
	c.calls = connect(ctx, port, []string{""}, tools)
	return nil
}
