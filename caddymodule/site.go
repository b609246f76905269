package caddymodule

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// A liveKey identifies an endpoint from one config to the next. The policy is no part of it, so
// that an edit keeps streams and limits. The Parse app is, since nothing carries over to another.
type liveKey struct {
	serverURL, appID string
	name             string
	store            [sha256.Size]byte // zero for memory

	// An endpoint without a name is known by where it is.
	listen, route, path string
	// Where even that is not enough, it is known by its whole configuration: an edit then ends its
	// streams, which is better than handing them to a neighbour.
	digest [sha256.Size]byte
}

// A site is the endpoints of one config that share live state.
type site struct {
	endpoints []*endpoint
	hosts     []string
}

// A place is where in a server's routes a handler sits.
type place struct {
	route string   // the matchers on the way to it
	hosts []string // of the innermost host matcher among them
}

func sitesOf(endpoints []*endpoint) map[liveKey]site {
	keys, places := make([]liveKey, len(endpoints)), make([]place, len(endpoints))
	count := map[liveKey]int{}
	for i, e := range endpoints {
		keys[i], places[i] = e.locate()
		count[keys[i]]++
	}
	sites := map[liveKey]site{}
	for i, key := range keys {
		if key.name == "" && count[key] > 1 {
			key.digest = endpoints[i].digest
		}
		s := sites[key]
		sites[key] = site{append(s.endpoints, endpoints[i]), append(s.hosts, places[i].hosts...)}
	}
	return sites
}

func (e *endpoint) locate() (key liveKey, at place) {
	var found bool
	var listen []string
	if e.server != nil {
		at, found = e.findIn(e.server.Routes, place{})
		listen = e.server.Listen
	}
	key = liveKey{serverURL: e.settings.ServerURL, appID: e.settings.AppID, name: e.settings.Name}
	if e.redis != nil {
		key.store = e.redis.digest
	}
	if key.name == "" {
		key.listen, key.route, key.path = strings.Join(listen, " "), at.route, e.settings.Path
		if !found {
			key.digest = e.digest
		}
	}
	return key, at
}

// findIn looks for the endpoint in routes and their subroutes.
func (e *endpoint) findIn(routes caddyhttp.RouteList, outer place) (place, bool) {
	for i := range routes {
		for _, handler := range routes[i].Handlers {
			switch handler := handler.(type) {
			case *Handler:
				if handler.endpoint == e {
					return outer.within(routes[i].MatcherSets), true
				}
			case *caddyhttp.Subroute:
				if at, found := e.findIn(handler.Routes, outer.within(routes[i].MatcherSets)); found {
					return at, true
				}
			}
		}
	}
	return place{}, false
}

func (p place) within(sets caddyhttp.MatcherSets) place {
	var hosts []string
	for _, set := range sets {
		var matchers []string
		for _, matcher := range set {
			// A matcher that cannot be marshalled adds less to the route, and sitesOf copes with a tie.
			config, _ := json.Marshal(matcher) //nolint:errchkjson // see above
			matchers = append(matchers, caddy.GetModuleID(matcher)+string(config))
			if names, ok := matcher.(*caddyhttp.MatchHost); ok {
				for _, name := range *names {
					hosts = append(hosts, caddy.NewReplacer().ReplaceKnown(name, ""))
				}
			}
		}
		slices.Sort(matchers) // Caddy loads a set in map order
		p.route += strings.Join(matchers, " ") + "\n"
	}
	if hosts != nil {
		p.hosts = hosts
	}
	return p
}
