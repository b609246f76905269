package caddymodule

import (
	"encoding/json"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// module hands the rest of a line, and its block, to the module whose kind is the argument at a position.
func (l *line) module(namespace string, position int) (json.RawMessage, error) {
	kind := l.args[position]
	if _, err := guestModule(namespace, kind); err != nil {
		return nil, err
	}
	l.Reset()
	// A module expects to start at its kind, which follows the option and the arguments before it.
	for range position + 2 {
		l.Next()
	}
	module, err := caddyfile.UnmarshalModule(l.Dispenser, namespace+"."+kind)
	if err != nil {
		return nil, lineError{err}
	}
	return caddyconfig.JSONModuleObject(module, "kind", kind, nil), nil
}
