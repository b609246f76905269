package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// PrimaryName is what the sentinels of a ValkeyGroup call its primary.
	PrimaryName = "mymaster"

	sentinelCount = 3
	shardCount    = 3
	slotCount     = 16384
	// downAfter is the milliseconds of silence after which a primary is replaced.
	downAfter = "1500"
)

// A ValkeyGroup is Valkey servers that fail over. Each primary starts with one replica.
type ValkeyGroup struct {
	// Servers hold the data. They share one password, and one certificate if they have any.
	Servers []*Valkey
	// Sentinels is empty in a cluster.
	Sentinels []*Valkey
	// URL is what the store option takes.
	URL string

	keys valkeyKeys
}

// StartSentinels starts a primary, its replica and three sentinels.
func StartSentinels(ctx context.Context, opts ValkeyOptions) (*ValkeyGroup, error) {
	return startGroup(ctx, opts, (*ValkeyGroup).formUnderSentinels)
}

// StartValkeyCluster starts three shards.
func StartValkeyCluster(ctx context.Context, opts ValkeyOptions) (*ValkeyGroup, error) {
	return startGroup(ctx, opts, (*ValkeyGroup).formCluster)
}

func startGroup(
	ctx context.Context, opts ValkeyOptions, form func(*ValkeyGroup, context.Context, []string) error,
) (*ValkeyGroup, error) {
	keys, err := newValkeyKeys(opts.TLS)
	if err != nil {
		return nil, err
	}
	g := &ValkeyGroup{keys: keys}
	flags := append([]string{"--masterauth", keys.password, "--repl-diskless-sync-delay", "0"}, opts.Flags...)
	if err := form(g, ctx, flags); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// Close kills every server and removes its folder.
func (g *ValkeyGroup) Close() error {
	var failures []error
	for _, server := range slices.Concat(g.Sentinels, g.Servers) {
		failures = append(failures, server.Close())
	}
	return errors.Join(failures...)
}

func (g *ValkeyGroup) addServer(ctx context.Context, flags []string, more ...string) (*Valkey, error) {
	server, err := g.keys.start(ctx, "", slices.Concat(flags, more))
	if err == nil {
		g.Servers = append(g.Servers, server)
	}
	return server, err
}

func (g *ValkeyGroup) urlOf(kind string, servers []*Valkey) string {
	scheme, _, _ := strings.Cut(servers[0].URL, ":")
	var hosts []string
	for _, server := range servers {
		hosts = append(hosts, server.Addr)
	}
	return scheme + "+" + kind + "://:" + g.keys.password + "@" + strings.Join(hosts, ",")
}

func (g *ValkeyGroup) formUnderSentinels(ctx context.Context, flags []string) error {
	primary, err := g.addServer(ctx, flags)
	if err != nil {
		return err
	}
	if _, err := g.addServer(ctx, flags, "--replicaof", "127.0.0.1", primary.port); err != nil {
		return err
	}
	if err := primary.Await(ctx, "state=online", "info", "replication"); err != nil {
		return err
	}
	config := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]s 2\nsentinel auth-pass %[1]s %[3]s\n"+
		"sentinel down-after-milliseconds %[1]s %[4]s\nsentinel failover-timeout %[1]s 4000\n",
		PrimaryName, primary.port, g.keys.password, downAfter)
	for range sentinelCount {
		sentinel, err := g.keys.start(ctx, config, []string{"--sentinel"})
		if err != nil {
			return err
		}
		g.Sentinels = append(g.Sentinels, sentinel)
	}
	for _, sentinel := range g.Sentinels {
		if err := sentinel.Await(ctx, "slaves=1,sentinels=3", "info", "sentinel"); err != nil {
			return err
		}
	}
	g.URL = g.urlOf("sentinel", g.Sentinels) + "/" + PrimaryName
	return nil
}

func (g *ValkeyGroup) formCluster(ctx context.Context, flags []string) error {
	for range 2 * shardCount {
		if err := g.addNode(ctx, flags); err != nil {
			return err
		}
	}
	primaries, replicas := g.Servers[:shardCount], g.Servers[shardCount:]
	for i, primary := range primaries {
		first, last := i*slotCount/shardCount, (i+1)*slotCount/shardCount-1
		if _, err := primary.Do(ctx, "cluster", "addslotsrange", first, last); err != nil {
			return err
		}
	}
	for i, replica := range replicas {
		id, err := primaries[i].Do(ctx, "cluster", "myid")
		if err != nil {
			return err
		}
		// This is refused until the replica has heard of its primary.
		if err := replica.Await(ctx, "OK", "cluster", "replicate", id); err != nil {
			return err
		}
	}
	if err := g.awaitCluster(ctx); err != nil {
		return err
	}
	g.URL = g.urlOf("cluster", primaries)
	return nil
}

// addNode starts a node, and has each earlier one meet it.
func (g *ValkeyGroup) addNode(ctx context.Context, flags []string) error {
	busPort, err := FreePort(ctx)
	if err != nil {
		return err
	}
	earlier := g.Servers
	node, err := g.addServer(ctx, flags, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(busPort),
		"--cluster-node-timeout", downAfter, "--cluster-replica-validity-factor", "0",
		"--cluster-allow-replica-migration", "no")
	if err != nil {
		return err
	}
	if _, err := node.Do(ctx, "cluster", "set-config-epoch", len(g.Servers)); err != nil {
		return err
	}
	for _, other := range earlier {
		if _, err := other.Do(ctx, "cluster", "meet", "127.0.0.1", node.port, busPort); err != nil {
			return err
		}
	}
	return nil
}

func (g *ValkeyGroup) awaitCluster(ctx context.Context) error {
	for _, primary := range g.Servers[:shardCount] {
		if err := primary.Await(ctx, "state=online", "info", "replication"); err != nil {
			return err
		}
		id, err := primary.Do(ctx, "cluster", "myid")
		if err != nil {
			return err
		}
		for _, node := range g.Servers {
			if err := node.Await(ctx, "slave "+id, "cluster", "nodes"); err != nil {
				return err
			}
			if err := node.Await(ctx, "cluster_state:ok", "cluster", "info"); err != nil {
				return err
			}
		}
	}
	return nil
}

// Holder returns the primary that has keys, and its replica, once that is attached.
func (g *ValkeyGroup) Holder(ctx context.Context) (primary, replica *Valkey, err error) {
	err = poll(ctx, func(ctx context.Context) error {
		for _, server := range g.Servers {
			// A server that is down has no keys.
			state, _ := server.Do(ctx, "info")
			attached := slices.IndexFunc(g.Servers, func(other *Valkey) bool {
				return strings.Contains(state, "port="+other.port+",state=online")
			})
			if attached >= 0 && strings.Contains(state, ":keys=") {
				primary, replica = server, g.Servers[attached]
				return nil
			}
		}
		return errors.New("no primary has keys and a replica")
	})
	return primary, replica, err
}

// AwaitReplica returns once the primary's replica has all that has been written so far.
func (v *Valkey) AwaitReplica(ctx context.Context) error {
	client := v.Client()
	defer client.Close()
	// WAIT covers what its own connection has sent, and a message is the least that replicas are given.
	pipeline := client.Pipeline()
	pipeline.Publish(ctx, "marker", "")
	confirmed := pipeline.Do(ctx, "wait", 1, probeTimeout.Milliseconds())
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	if confirmed.Val() != int64(1) {
		return errors.New("the replica does not keep up")
	}
	return nil
}

// Do sends one command, and returns its reply as text.
func (v *Valkey) Do(ctx context.Context, args ...any) (string, error) {
	if err := v.answers(ctx); err != nil {
		return "", err
	}
	client := v.Client()
	defer client.Close()
	reply, err := client.Do(ctx, args...).Result()
	return fmt.Sprint(reply), err
}

// Await repeats a command until its reply has the wanted text in it.
func (v *Valkey) Await(ctx context.Context, want string, args ...any) error {
	return poll(ctx, func(ctx context.Context) error {
		reply, err := v.Do(ctx, args...)
		if err == nil && !strings.Contains(reply, want) {
			return fmt.Errorf("%v lacks %s: %s", args, want, reply)
		}
		return err
	})
}
