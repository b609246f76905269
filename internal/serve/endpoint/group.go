package endpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/node"
)

// A Group takes the endpoints of one configuration through its life together:
//
//	Add       they are checked against each other; validation stops here
//	Start     they take hold of node state and the signing key; the configuration can still be rejected
//	Activate  their policy replaces the previous configuration's, and their jobs begin
//	Release   they let go
type Group struct {
	lifetime  context.Context //nolint:containedctx // the configuration's
	endpoints []*Endpoint
	leases    []lease
	active    chan struct{} // closed by Activate
}

// A lease is one Group's hold on some node state.
type lease struct {
	state  *node.State
	config *mcp.Config
}

// A Location is where in a web server's routes an endpoint sits.
type Location struct {
	// Found is false if the routes do not show it.
	Found bool
	// Listen and Route are the server's addresses and the matchers on the way, in any stable form.
	Listen, Route string
	// Hosts are those that the site names.
	Hosts []string
}

// NewGroup returns an empty Group. The lifetime ends when its configuration is rejected or replaced.
func NewGroup(lifetime context.Context) *Group {
	return &Group{lifetime: lifetime, active: make(chan struct{})}
}

// Add refuses an endpoint that would share state with one that is configured otherwise.
func (g *Group) Add(e *Endpoint) error {
	for _, other := range g.endpoints {
		switch {
		case e.Spec.Digest == other.Spec.Digest:
		case e.Spec.Name != "" && e.Spec.Name == other.Spec.Name:
			return fmt.Errorf("two handlers with different settings have the name %q: rename one", e.Spec.Name)
		case e.Redis != nil && e.storeDigest == other.storeDigest:
			return errors.New("two handlers with different settings have the same store, app_id and path: " +
				"give each a name")
		}
	}
	e.group = g
	g.endpoints = append(g.endpoints, e)
	return nil
}

// Start gives each endpoint its node state. Call [Group.Release] even if it fails.
func (g *Group) Start(storage node.Storage, locations map[*Endpoint]Location) error {
	keys := &node.SigningKeys{Storage: storage}
	for key, site := range g.sites(locations) {
		first := site.endpoints[0]
		secret, err := first.signingKey(g.lifetime, keys)
		if err != nil {
			return err
		}
		state, err := node.Acquire(key, first.Redis)
		if err != nil {
			return err
		}
		for _, e := range site.endpoints {
			e.state = state
			e.limiter.Limiter = state.Store
			e.attachJournal(g.lifetime, storage, secret)
			e.signIn.start(g.lifetime, state, storage, secret, site.hosts)
			e.startDownloads()
		}
		g.leases = append(g.leases, lease{state: state, config: first.wireConfig(secret, site.hosts)})
	}
	return nil
}

// signingKey returns nil for an endpoint whose nodes agree on a key through the store.
func (e *Endpoint) signingKey(ctx context.Context, keys *node.SigningKeys) ([]byte, error) {
	s := &e.Spec
	if s.Secret == "" && s.Store != nil {
		return nil, nil
	}
	return keys.Derive(ctx, s.Secret, s.Label(), s.App.AppID, s.Path)
}

// A site is the endpoints of one Group that share node state.
type site struct {
	endpoints []*Endpoint
	hosts     []string
}

func (g *Group) sites(locations map[*Endpoint]Location) map[node.Key]site {
	uses := map[node.Key]int{}
	for _, e := range g.endpoints {
		uses[e.stateKey(locations[e])]++
	}
	sites := map[node.Key]site{}
	for _, e := range g.endpoints {
		key := e.stateKey(locations[e])
		if key.Name == "" && uses[key] > 1 {
			key.Config = e.Spec.Digest
		}
		shared := sites[key]
		shared.endpoints = append(shared.endpoints, e)
		shared.hosts = append(shared.hosts, locations[e].Hosts...)
		sites[key] = shared
	}
	return sites
}

func (e *Endpoint) stateKey(at Location) node.Key {
	s := &e.Spec
	key := node.Key{ServerURL: s.App.ServerURL, AppID: s.App.AppID, Name: s.Name, Store: e.storeDigest}
	if s.Name != "" {
		return key
	}
	key.Listen = at.Listen
	key.Route = at.Route
	key.Path = s.Path
	if !at.Found {
		key.Config = s.Digest
	}
	return key
}

// Activate puts the endpoints in force. Call it once, when the configuration has been accepted.
func (g *Group) Activate() {
	for _, held := range g.leases {
		held.state.Apply(held.config)
	}
	close(g.active)
	for _, e := range g.endpoints {
		e.Jobs.Start(g.lifetime, e.state.Store, e.logger())
	}
}

// awaitActive holds a request that came in after the listeners opened but before the configuration
// was accepted, so that new routes never meet old policy. It reports whether it was accepted.
func (g *Group) awaitActive(request context.Context) bool {
	// A Group that has been replaced still finishes the requests that it was handed.
	select {
	case <-g.active:
		return true
	default:
	}
	select {
	case <-g.active:
		return true
	case <-g.lifetime.Done():
	case <-request.Done():
	}
	return false
}

// Servers returns the MCP servers that the Group holds.
func (g *Group) Servers() []*mcp.Server {
	var servers []*mcp.Server
	for _, held := range g.leases {
		servers = append(servers, held.state.Server)
	}
	return servers
}

// Release lets go of what Start acquired. State that another Group holds lives on.
func (g *Group) Release() error {
	var err error
	for _, held := range slices.Backward(g.leases) {
		err = errors.Join(err, held.state.Release(held.config))
	}
	g.leases = nil
	return err
}
