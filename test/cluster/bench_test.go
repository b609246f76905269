package cluster

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// BenchmarkIdleStreams finds what a session with a stream and a subscription costs its node and the
// store. One operation is a minute, in which each is checked four times and renewed about once.
func BenchmarkIdleStreams(b *testing.B) {
	const streams = 5000
	app := harness.NewApp(b, stack.ParseOptions{LiveQueryClasses: []string{"Ping"}})
	valkey := harness.NewValkey(b, stack.ValkeyOptions{})
	app.CreateClass(b, stack.Class{Name: "Ping"})
	caddyfile := harness.Site(harness.Handler(app,
		fmt.Sprintf("store redis %s\nlive_query_url %s\nclient_key %s\nrate_limit off\ncache_ttl 1h%s",
			valkey.URL, app.LiveQueryURL, app.ClientKey, users)))
	nodes := []*harness.Caddy{harness.StartCaddy(b, caddyfile), harness.StartCaddy(b, caddyfile)}
	var callers []harness.Caller
	for i := range 50 {
		callers = append(callers, harness.Caller{Token: app.User(b, strconv.Itoa(i)).SessionToken})
	}
	client := valkey.Client()
	defer client.Close()
	info := func(label string) float64 { return figure(b, client.Info(b.Context()).Val(), "\n"+label+":") }
	cpu := func() float64 { return info("used_cpu_sys") + info("used_cpu_user") }
	nodeMemory := func() (sum float64) {
		for _, node := range nodes {
			memoryOf(b, node) // stacks take two collections to shrink
			inUse, _ := memoryOf(b, node)
			sum += inUse
		}
		return sum
	}

	nodesBefore, storeBefore := nodeMemory(), info("used_memory")
	for i := range streams {
		session := at(nodes[i%2], callers[i/2%len(callers)]).InSession(b)
		session.Listen(b)
		at(nodes[(i+1)%2], session).Send(b, http.MethodPost, subscribeBody(pings)).Decode(b, new(struct{}))
	}
	nodesHeld, storeHeld := nodeMemory(), info("used_memory")
	time.Sleep(30 * time.Second) // so that every first renewal falls in the first minute
	commandsBefore, cpuBefore := info("total_commands_processed"), cpu()
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	streamMinutes := streams * b.Elapsed().Minutes()
	b.ReportMetric((nodesHeld-nodesBefore)/streams/1000, "node-KB/stream")
	b.ReportMetric((storeHeld-storeBefore)/streams, "store-B/stream")
	b.ReportMetric((info("total_commands_processed")-commandsBefore)/streamMinutes, "store-commands/stream/min")
	b.ReportMetric((cpu()-cpuBefore)*1e6/streamMinutes, "store-CPU-µs/stream/min")
}
