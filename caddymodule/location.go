package caddymodule

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

// locate says where in its server's routes the handler sits.
func (h *Handler) locate() endpoint.Location {
	if h.server == nil {
		return endpoint.Location{}
	}
	at := h.findIn(h.server.Routes, endpoint.Location{})
	at.Listen = strings.Join(h.server.Listen, " ")
	return at
}

// findIn looks for the handler in routes and their subroutes.
func (h *Handler) findIn(routes caddyhttp.RouteList, outer endpoint.Location) endpoint.Location {
	for i := range routes {
		for _, handler := range routes[i].Handlers {
			switch handler := handler.(type) {
			case *Handler:
				if handler == h {
					at := within(outer, routes[i].MatcherSets)
					at.Found = true
					return at
				}
			case *caddyhttp.Subroute:
				if at := h.findIn(handler.Routes, within(outer, routes[i].MatcherSets)); at.Found {
					return at
				}
			}
		}
	}
	return endpoint.Location{}
}

// within narrows a location by a route's matchers. The innermost host matcher gives its hosts.
func within(at endpoint.Location, sets caddyhttp.MatcherSets) endpoint.Location {
	var hosts []string
	for _, set := range sets {
		var matchers []string
		for _, matcher := range set {
			// A matcher that cannot be marshalled adds less to the route, and the Group copes with a tie.
			config, _ := json.Marshal(matcher) //nolint:errchkjson // see above
			matchers = append(matchers, caddy.GetModuleID(matcher)+string(config))
			hosts = append(hosts, hostsOf(matcher)...)
		}
		slices.Sort(matchers) // Caddy loads a set in map order
		at.Route += strings.Join(matchers, " ") + "\n"
	}
	if hosts != nil {
		at.Hosts = hosts
	}
	return at
}

func hostsOf(matcher any) []string {
	written, ok := matcher.(*caddyhttp.MatchHost)
	if !ok {
		return nil
	}
	var hosts []string
	for _, host := range *written {
		hosts = append(hosts, caddy.NewReplacer().ReplaceKnown(host, ""))
	}
	return hosts
}
