package live

import (
	"flag"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const debounce = 250 * time.Millisecond

var streamCount = flag.Int("streams", 10_000, "subscribed streams that BenchmarkStreams holds")

// A footprint's bytes are whole spans, and its liveBytes only the objects in them.
type footprint struct{ bytes, liveBytes, goroutines float64 }

// measure returns the heap and stacks that Caddy has in use after garbage collection.
func measure(b *testing.B, caddy *harness.Caddy) footprint {
	b.Helper()
	read := func(profile, pattern string) (sum float64) {
		admin := harness.Caller{URL: caddy.AdminURL + "/debug/pprof/" + profile + "?gc=1&debug=1"}
		text := admin.Send(b, http.MethodGet, "").Body
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			n, err := strconv.ParseFloat(match[1], 64)
			harness.Check(b, err)
			sum += n
		}
		return sum
	}
	const inUse = `# (?:HeapInuse|Stack) = (\d+)`
	read("heap", inUse) // stacks and pools take two collections to shrink
	return footprint{
		read("heap", inUse), read("heap", `# (?:HeapAlloc|Stack) = (\d+)`), read("goroutine", `profile: total (\d+)`),
	}
}

// BenchmarkStreams holds streams of 1,000 users, half in each era, on a connection each. One
// operation is a write that all of them hear of, while another client makes calls.
func BenchmarkStreams(b *testing.B) {
	app := sharedApp(b)
	caddy := harness.StartCaddy(b, site(app, "max_streams "+strconv.Itoa(*streamCount), ""))
	users := make([]harness.Caller, 1000)
	for i := range users {
		users[i] = as(caddy, app.User(b, "watcher-"+strconv.Itoa(i)).SessionToken)
	}
	before := measure(b, caddy)
	streams := make([]harness.Stream, *streamCount)
	var sessions []harness.Caller
	for i := range streams {
		if c := users[i/2%len(users)]; i%2 == 0 {
			streams[i] = listen(b, c, `{"resourceSubscriptions":["`+marks+`"]}`)
		} else {
			c = c.InSession(b)
			sessions, streams[i] = append(sessions, c), c.Listen(b)
			subscribe(b, c, marks)
		}
	}
	held := measure(b, caddy)

	var fanOuts, calls []time.Duration
	for b.Loop() {
		app.Create(b, "Mark", stack.Object{})
		written, heard := time.Now(), make(chan time.Time, 1)
		go func() {
			for _, stream := range streams {
				if uriOf(<-stream.Messages) != marks {
					b.Error("a stream ended, or heard of something else")
				}
			}
			heard <- time.Now()
		}()
		for len(heard) == 0 {
			started := time.Now()
			users[0].Call(b, "count_objects", `{"class_name": "Mark"}`).Decode(b, new(struct{}))
			calls = append(calls, time.Since(started))
		}
		fanOuts = append(fanOuts, (<-heard).Sub(written)-debounce)
	}

	for _, stream := range streams {
		stream.Drop()
	}
	for _, c := range sessions {
		c.Send(b, http.MethodDelete, "")
	}
	const idleConnections = 2 * 100 // goroutines of those that are kept alive to Parse Server
	harness.Eventually(b, "the goroutines to end", func() bool {
		return measure(b, caddy).goroutines < before.goroutines+idleConnections
	})
	after := measure(b, caddy)
	slices.Sort(calls)
	b.ReportMetric((held.bytes-before.bytes)/float64(len(streams))/1000, "KB/stream")
	b.ReportMetric(float64(slices.Max(fanOuts).Milliseconds()), "ms-slowest-fan-out")
	b.ReportMetric(calls[len(calls)/2].Seconds()*1000, "ms-median-call")
	b.ReportMetric(float64(slices.Max(calls).Milliseconds()), "ms-slowest-call")
	b.ReportMetric((after.liveBytes-before.liveBytes)/1e6, "MB-left")
	b.ReportMetric(after.goroutines-before.goroutines, "goroutines-left")
}

// BenchmarkStop stops a Caddy that holds 1,000 streams.
func BenchmarkStop(b *testing.B) {
	caddyfile := site(sharedApp(b), "", "")
	for b.Loop() {
		b.StopTimer()
		caddy := harness.StartCaddy(b, caddyfile)
		for range 1000 {
			listen(b, as(caddy, adminToken), `{"resourceSubscriptions":["`+marks+`"]}`)
		}
		b.StartTimer()
		harness.Check(b, caddy.Stop())
	}
}
