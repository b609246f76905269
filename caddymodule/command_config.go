package caddymodule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

// loadEndpoint provisions one handler alone. The rest of the configuration would open the running
// server's log files and certificates, and need the secrets of every other site.
func loadEndpoint(file, adapter, name string, without []string) (*endpoint.Endpoint, context.CancelFunc, error) {
	config, err := readConfigFile(file, adapter)
	if err != nil {
		return nil, nil, err
	}
	root, err := logFrom("WARN")
	if err != nil {
		return nil, nil, err
	}
	handler, err := chooseHandler(handlersIn(config), name)
	if err != nil {
		return nil, nil, err
	}
	written, err := withoutMembers(handler, without...)
	if err != nil {
		return nil, nil, err
	}
	ctx, cleanUp := caddy.NewContext(root)
	module, err := ctx.LoadModuleByID(caddy.GetModuleID(Handler{}), written)
	if err != nil {
		cleanUp()
		return nil, nil, err
	}
	return module.(*Handler).endpoint, cleanUp, nil
}

// logFrom keeps Caddy's log to this level and above, and returns a context in which to load modules.
func logFrom(level string) (caddy.Context, error) {
	log := &caddy.CustomLog{BaseLog: caddy.BaseLog{Level: level}}
	logging := &caddy.Logging{Logs: map[string]*caddy.CustomLog{caddy.DefaultLoggerName: log}}
	return caddy.ProvisionContext(&caddy.Config{Logging: logging})
}

// readConfigFile returns the whole configuration as Caddy's JSON.
func readConfigFile(file, adapter string) (gjson.Result, error) {
	// The adapter's warnings are about indentation and other directives. caddy validate prints them.
	if _, err := logFrom("ERROR"); err != nil {
		return gjson.Result{}, err
	}
	config, _, _, err := caddycmd.LoadConfig(file, adapter)
	switch {
	case err != nil && strings.HasSuffix(err.Error(), ": EOF"):
		// A shell leaves such a file behind when init fails. Caddy does not wrap the cause.
		return gjson.Result{}, errors.New("the configuration file is empty: caddy parse-mcp init prints one")
	case err != nil:
		return gjson.Result{}, err
	case len(config) == 0:
		return gjson.Result{}, errors.New("there is no configuration: name its file with --config")
	}
	return gjson.ParseBytes(caddy.RemoveMetaFields(config)), nil
}

// handlersIn finds the parse_mcp handlers at any depth. One that serves several addresses counts once.
func handlersIn(value gjson.Result) []gjson.Result {
	if value.Type != gjson.JSON {
		return nil
	}
	if value.IsObject() && value.Get("handler").Str == directive {
		return []gjson.Result{value}
	}
	var found []gjson.Result
	for _, child := range value.ForEach {
		for _, handler := range handlersIn(child) {
			if !slices.ContainsFunc(found, func(other gjson.Result) bool { return other.Raw == handler.Raw }) {
				found = append(found, handler)
			}
		}
	}
	return found
}

// chooseHandler returns the JSON of the handler with that name, or with no name given, of the only one.
func chooseHandler(handlers []gjson.Result, name string) (json.RawMessage, error) {
	var chosen []gjson.Result
	var known []string
	for _, handler := range handlers {
		own := handler.Get("name").Str
		if own == "" {
			own = endpoint.DefaultName
		}
		known = append(known, own)
		if name == "" || name == own {
			chosen = append(chosen, handler)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	choices := strings.Join(known, ", ")
	switch {
	case len(handlers) == 0:
		return nil, errors.New("the configuration has no parse_mcp handler")
	case len(chosen) == 0:
		return nil, fmt.Errorf("no parse_mcp handler has the name %s: choose one of %s", names.Quote(name), choices)
	case name == "" && len(known) > 1:
		return nil, fmt.Errorf("the configuration has several parse_mcp handlers: "+
			"choose one of %s with --name", choices)
	case len(chosen) > 1:
		return nil, errors.New("several parse_mcp handlers cannot be told apart: " +
			"give each its own name option, and choose one with --name")
	}
	// Caddy too removes the member by which a route names its handler, before it loads one.
	return withoutMembers(json.RawMessage(chosen[0].Raw), "handler")
}

func withoutMembers(handler json.RawMessage, keys ...string) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(handler, &members); err != nil {
		return nil, err
	}
	for _, key := range keys {
		delete(members, key)
	}
	return json.Marshal(members)
}
