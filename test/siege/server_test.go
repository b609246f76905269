package siege

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A server is a Caddy in front of the world.
type server struct {
	*harness.Caddy
	world    *world
	endpoint string
}

func (s *server) client(user stack.User, p protocol) client {
	return newClient(s.endpoint, user.SessionToken, newTransport(p, s.world.roots, 0))
}

// metrics has each sample by its name and labels, less the handler's prefix and label.
type metrics map[string]float64

var ownMetric = strings.NewReplacer("caddy_parse_mcp_", "", `{handler="default"}`, "", `handler="default",`, "")

func (s *server) metrics(tb testing.TB) metrics {
	tb.Helper()
	m := metrics{}
	for line := range strings.Lines(harness.Caller{URL: s.AdminURL + "/metrics"}.Send(tb, http.MethodGet, "").Body) {
		name, text, _ := strings.Cut(strings.TrimSpace(ownMetric.Replace(line)), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			m[name] = value
		}
	}
	return m
}

var refusalMetric = regexp.MustCompile(`^load_refusals_total\{limit="(\w+)"\}$`)

// refusals returns their number by limit.
func (m metrics) refusals() map[string]int {
	byLimit := map[string]int{}
	for name, value := range m {
		if match := refusalMetric.FindStringSubmatch(name); match != nil {
			byLimit[match[1]] = int(value)
		}
	}
	return byLimit
}

// remainingWork lists what the handler holds for any caller, and the queries that MongoDB runs.
func (s *server) remainingWork(tb testing.TB) []string {
	tb.Helper()
	var work []string
	m := s.metrics(tb)
	for _, gauge := range []string{"calls_in_flight", "streams", "call_memory_bytes", "heavy_queries",
		"waiting_queries"} {
		value, exists := m[gauge]
		if !exists {
			tb.Fatalf("there is no metric %s", gauge)
		}
		if value != 0 {
			work = append(work, fmt.Sprint(gauge, " ", value))
		}
	}
	for _, query := range runningQueries(tb) {
		work = append(work, query.String())
	}
	return work
}

var sharedDriver = harness.Shared(func(tb testing.TB) *mongo.Client {
	driver, err := mongo.Connect(options.Client().ApplyURI(sharedWorld(tb).app.DatabaseURI))
	harness.Check(tb, err)
	tb.Cleanup(func() { harness.Check(tb, driver.Disconnect(background)) })
	return driver
})

// runningQueries leaves out what idle servers run: reads of the schema, and the search indexes' change streams,
// whose getMore names no collection in its first moment.
func runningQueries(tb testing.TB) []bson.Raw {
	tb.Helper()
	var reply struct {
		Operations []bson.Raw `bson:"inprog"`
	}
	command := bson.D{
		{Key: "currentOp", Value: 1},
		{Key: "active", Value: true},
		{Key: "ns", Value: bson.Regex{Pattern: `^siege\.(?!\$cmd$|_SCHEMA$)`}},
		{Key: "cursor.tailable", Value: bson.M{"$ne": true}},
	}
	harness.Check(tb, sharedDriver(tb).Database("admin").RunCommand(tb.Context(), command).Decode(&reply))
	return reply.Operations
}
