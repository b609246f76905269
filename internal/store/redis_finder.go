package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// searchInterval is for a primary that has been replaced and shows no sign of it.
	searchInterval = 5 * time.Second
	// searchPause is the least time between searches, however many operations fail.
	searchPause = 200 * time.Millisecond
	// searchTimeout leaves an operation that awaits the first search the time to report its cause.
	searchTimeout = redisTimeout * 3 / 4
	// stragglerTimeout is how long the others are awaited once one server has answered.
	stragglerTimeout = 200 * time.Millisecond
	maxPeers         = 8
)

// A finder keeps track of the primary, by asking the sentinels or the cluster's nodes.
type finder struct {
	deployment *deployment
	// key is in the slot that a cluster has all our keys in.
	key   string
	start func()
	moved func()
	wake  chan struct{}
	// searched is closed once the first search has ended.
	searched chan struct{}

	mu     sync.Mutex
	latest lead
	// failure is why the last search found nothing.
	failure error
}

// A lead is one server's word on the primary.
type lead struct {
	address string
	// epoch is higher on a server that has heard of a later failover.
	epoch int
	// peers can be asked too, if every server of the URL is gone.
	peers []string
	err   error
}

func newFinder(running context.Context, d *deployment, key string, moved func()) *finder {
	f := &finder{deployment: d, key: key, moved: moved, wake: make(chan struct{}, 1), searched: make(chan struct{})}
	f.start = sync.OnceFunc(func() { go f.run(running) })
	return f
}

// hurry asks for a search soon.
func (f *finder) hurry() { notify(f.wake) }

func (f *finder) known() (lead, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest, f.failure
}

// describe returns the primary's address, or before that is known, the URL's.
func (f *finder) describe() string {
	if latest, _ := f.known(); latest.address != "" {
		return latest.address
	}
	return strings.Join(f.deployment.seeds, ",")
}

// dialPrimary is a client's dialer. While nobody answers a search, the last primary stands.
func (f *finder) dialPrimary(ctx context.Context, _, _ string) (net.Conn, error) {
	f.start()
	select {
	case <-f.searched:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	latest, failure := f.known()
	if latest.address == "" {
		return nil, failure
	}
	return f.deployment.dial(ctx, latest.address)
}

func (f *finder) run(ctx context.Context) {
	markSearched := sync.OnceFunc(func() { close(f.searched) })
	for {
		hasMoved := f.adopt(f.search(ctx))
		markSearched()
		if hasMoved {
			f.moved()
		}
		time.Sleep(searchPause)
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-time.After(searchInterval):
		}
	}
}

func (f *finder) adopt(found lead) (hasMoved bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = found.err
	if found.err != nil {
		return false
	}
	hasMoved = found.address != f.latest.address && f.latest.address != ""
	f.latest = found
	return hasMoved
}

// search asks every server at once, since one that is cut off still names the old primary.
func (f *finder) search(ctx context.Context) lead {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	latest, _ := f.known()
	servers := slices.Concat(f.deployment.seeds, latest.peers[:min(len(latest.peers), maxPeers)])
	servers = slices.Compact(slices.Sorted(slices.Values(servers)))
	leads := make(chan lead, len(servers))
	for _, server := range servers {
		go func() { leads <- f.ask(ctx, server) }()
	}
	return bestLead(leads, len(servers), latest.epoch)
}

// bestLead returns the lead with the highest epoch, of count that are on their way. One from before
// knownEpoch does not cut the wait short, or a quick server that is cut off would lead back to an old primary.
func bestLead(leads <-chan lead, count, knownEpoch int) lead {
	var best lead
	var failures []string
	var enough <-chan time.Time
	for range count {
		var next lead
		select {
		case <-enough:
			return best
		case next = <-leads:
		}
		if next.err != nil {
			failures = append(failures, next.err.Error())
			continue
		}
		if best.address == "" || next.epoch > best.epoch {
			best = next
		}
		if enough == nil && best.epoch >= knownEpoch {
			enough = time.After(stragglerTimeout)
		}
	}
	if best.address == "" {
		slices.Sort(failures)
		best.err = fmt.Errorf("no server names the primary: %s", strings.Join(failures, "; "))
	}
	return best
}

func (f *finder) ask(ctx context.Context, server string) lead {
	ask := f.askClusterNode
	if f.deployment.topology == sentinel {
		ask = f.askSentinel
	}
	found, err := ask(ctx, server)
	if err != nil {
		return lead{err: fmt.Errorf("%s: %s", server, errorText(err))}
	}
	return found
}

func (f *finder) askSentinel(ctx context.Context, server string) (lead, error) {
	d := f.deployment
	options := d.options
	options.Username, options.Password, options.DB = d.sentinelUsername, d.sentinelPassword, 0
	client, err := d.connect(ctx, server, options)
	if err != nil {
		return lead{}, err
	}
	defer client.Close()
	// The epoch is read first, so that the address is no older than it.
	primary := redis.NewMapStringStringCmd(ctx, "sentinel", "master", d.primaryName)
	address := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", d.primaryName)
	others := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", d.primaryName)
	for _, cmd := range []redis.Cmder{primary, address, others} {
		err := client.Process(ctx, cmd)
		if redis.IsAuthError(err) {
			return lead{}, fmt.Errorf("%w (see sentinel_username and sentinel_password)", err)
		}
		if err != nil {
			return lead{}, err
		}
	}
	hostAndPort := address.Val()
	if len(hostAndPort) != 2 {
		return lead{}, errors.New("its answer is no address")
	}
	found := lead{
		address: net.JoinHostPort(hostAndPort[0], hostAndPort[1]),
		epoch:   info(primary.Val()).number("config-epoch"),
	}
	for _, other := range others.Val() {
		found.peers = append(found.peers, net.JoinHostPort(other["ip"], other["port"]))
	}
	return found, nil
}

func (f *finder) askClusterNode(ctx context.Context, server string) (lead, error) {
	client, err := f.deployment.connect(ctx, server, f.deployment.options)
	if err != nil {
		return lead{}, err
	}
	defer client.Close()
	pipeline := client.Pipeline()
	state, slot, ranges := pipeline.ClusterInfo(ctx), pipeline.ClusterKeySlot(ctx, f.key), pipeline.ClusterSlots(ctx)
	if _, err := pipeline.Exec(ctx); err != nil {
		return lead{}, err
	}
	ours := int(slot.Val())
	for _, slots := range ranges.Val() {
		if ours < slots.Start || ours > slots.End || len(slots.Nodes) == 0 {
			continue
		}
		found := lead{epoch: parseInfo(state.Val()).number("cluster_current_epoch")}
		for _, node := range slots.Nodes {
			found.peers = append(found.peers, withHostOf(server, node.Addr))
		}
		found.address = found.peers[0]
		return found, nil
	}
	return lead{}, errors.New("no node serves the slot " + strconv.Itoa(ours))
}

// withHostOf completes an address. A cluster leaves the host out to mean that of the server which speaks.
func withHostOf(speaker, address string) string {
	port, lacksHost := strings.CutPrefix(address, ":")
	if !lacksHost || strings.Contains(port, ":") {
		return address
	}
	host, _, _ := net.SplitHostPort(speaker)
	return net.JoinHostPort(host, port)
}

func (d *deployment) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: redisTimeout}
	if d.options.TLSConfig == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: d.tlsFor(address)}).DialContext(ctx, "tcp", address)
}

// A directClient has one connection, to one server.
type directClient struct {
	*redis.Client
	conn net.Conn
}

// connect dials before it makes the client, which would print each failure to dial.
func (d *deployment) connect(ctx context.Context, address string, options redis.Options) (directClient, error) {
	conn, err := d.dial(ctx, address)
	if err != nil {
		return directClient{}, err
	}
	options.Addr = address
	options.PoolSize = 1
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return directClient{Client: redis.NewClient(&options), conn: conn}, nil
}

// Close closes the connection, even if the client never took it.
func (c directClient) Close() error {
	defer c.conn.Close()
	return c.Client.Close()
}
