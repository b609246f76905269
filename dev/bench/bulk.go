package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// A bulk update increments every row of a class. It is timed against a plain script that lists the ids
// and sends them to /batch, while the app makes requests of its own.
const (
	bulkUpdate work = "Bulk update"

	bulkRows = 10_000
	// bulkSlowdown is the most that it may take, in times the script.
	bulkSlowdown = 1.5
	// bulkMemory is the most that Caddy may have resident, in bytes.
	bulkMemory = 150e6

	scriptBatch = 50
	// appInterval is how often the app reads a row, and quietTime how long it does so undisturbed.
	appInterval = 50 * time.Millisecond
	quietTime   = 2 * time.Second

	bulkIncrement = `{"n":{"__op":"Increment","amount":1}}`
	bulkArguments = `{"class_name":"Counter","where":{"lot":"a"},"data":` + bulkIncrement + `,"idempotency_key":"KEY"}`
)

const bulkCaddyfile = `http://127.0.0.1:{$PORT} {
	parse_mcp {
		server_url %s
		app_id %s
		master_key %s
		allow write_tools raw_crud bulk
		%s
		agent user {
			auth parse_session
			permissions write
		}
	}
}`

// A bulkWriter is one way to make the update.
type bulkWriter struct {
	name            string
	undoes, isMongo bool
	// caddy is nil for the script.
	caddy *contender
	times []time.Duration
	// latencies are the app's, meanwhile.
	latencies []time.Duration
}

// bulkWriters returns those that the settings select, without the script.
func bulkWriters(s settings) []*bulkWriter {
	all := []*bulkWriter{
		{name: "update_objects"},
		{name: "with undo_window", undoes: true},
		{name: "with undo_window and mongo_uri", undoes: true, isMongo: true},
	}
	return slices.DeleteFunc(all, func(w *bulkWriter) bool { return s.scale || !s.selects(bulkUpdate, w.name) })
}

// measureBulk returns a Markdown table.
func (l *lab) measureBulk(ctx context.Context, s settings, writers []*bulkWriter) (string, error) {
	a, err := l.loadCounters(ctx)
	if err != nil {
		return "", err
	}
	for _, w := range writers {
		if err := l.serveBulk(ctx, w, a); err != nil {
			return "", fmt.Errorf("%s: %w", w.name, err)
		}
	}
	// The first update only warms Parse Server's compiler.
	if err := a.updateByScript(ctx); err != nil {
		return "", err
	}
	quiet := &bulkWriter{name: "Nothing"}
	err = quiet.measure(ctx, a, func(context.Context) error {
		time.Sleep(quietTime)
		return nil
	})
	if err != nil {
		return "", err
	}
	writers = append([]*bulkWriter{{name: "A script on /batch"}}, writers...)
	updates := 1
	for round := range s.rounds {
		progress("%s: round %d of %d", bulkUpdate, round+1, s.rounds)
		for _, w := range writers {
			update := func(ctx context.Context) error { return w.update(ctx, a, strconv.Itoa(round)) }
			if err := w.measure(ctx, a, update); err != nil {
				return "", fmt.Errorf("%s, %s: %w", w.name, bulkUpdate, err)
			}
			updates++
			if err := a.checkCounters(ctx, updates); err != nil {
				return "", fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return bulkTable(quiet, writers)
}

type storedCounter struct {
	Row   storedRow `bson:",inline"`
	Lot   string    `bson:"lot"`
	Title string    `bson:"title"`
	N     int       `bson:"n"`
}

func (l *lab) loadCounters(ctx context.Context) (*app, error) {
	progress("Loading %d counters", bulkRows)
	a, err := l.startApp(ctx, "bulk", stack.ParseOptions{DatabaseURI: l.mongo.URI("bulk")})
	if err != nil {
		return nil, err
	}
	a.callers = 1
	if err := a.signIn(ctx); err != nil {
		return nil, err
	}
	fields := stack.Fields{"lot": stack.String, "title": stack.String, "n": stack.Number}
	if err := a.parse.Master().CreateClass(ctx, stack.Class{Name: "Counter", Fields: fields}); err != nil {
		return nil, err
	}
	stored := make([]storedCounter, bulkRows)
	for n := range stored {
		row := newRow(ticketID(n), n, userID(0))
		row.Writers = row.Readers
		stored[n] = storedCounter{Row: row, Lot: "a", Title: subject(n)}
	}
	_, err = a.database.Collection("Counter").InsertMany(ctx, stored)
	return a, err
}

func (a *app) checkCounters(ctx context.Context, updates int) error {
	right, err := a.database.Collection("Counter").CountDocuments(ctx, bson.M{"n": updates})
	if err == nil && right != bulkRows {
		return fmt.Errorf("only %d of %d rows were incremented once", right, bulkRows)
	}
	return err
}

// serveBulk gives a writer a Caddy of its own, so that the peak memory is that writer's.
func (l *lab) serveBulk(ctx context.Context, w *bulkWriter, a *app) error {
	var options string
	if w.undoes {
		options += "undo_window 1h\n"
	}
	if w.isMongo {
		options += "mongo_uri " + a.parse.DatabaseURI
	}
	w.caddy = &contender{name: w.name, app: a}
	config := fmt.Sprintf(bulkCaddyfile, a.parse.URL, a.parse.AppID, a.parse.MasterKey, options)
	return l.serveCaddyfile(ctx, w.caddy, config, map[work]tool{bulkUpdate: {"update_objects", bulkArguments}})
}

func (w *bulkWriter) update(ctx context.Context, a *app, key string) error {
	if w.caddy == nil {
		return a.updateByScript(ctx)
	}
	for {
		var reply bytes.Buffer
		if err := w.caddy.calls[bulkUpdate](ctx, 0, key, &reply); err != nil {
			return err
		}
		switch gjson.GetBytes(reply.Bytes(), "result.structuredContent.status").Str {
		case "done":
			return nil
		case "running":
		default:
			return fmt.Errorf("got %.500s", reply.Bytes())
		}
	}
}

// measure times a task, and the app's requests during it.
func (w *bulkWriter) measure(ctx context.Context, a *app, task func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	ended := make(chan struct{})
	group.Go(func() error {
		defer close(ended)
		took, err := timed(ctx, task)
		w.times = append(w.times, took)
		return err
	})
	group.Go(func() error {
		for {
			select {
			case <-ended:
				return nil
			case <-time.After(appInterval):
			}
			took, err := timed(ctx, a.readCounter)
			if err != nil {
				return err
			}
			w.latencies = append(w.latencies, took)
		}
	})
	return group.Wait()
}

func (a *app) asUser() http.Header {
	return http.Header{
		"X-Parse-Application-Id": {a.parse.AppID},
		"X-Parse-Session-Token":  {a.tokens[0]},
		"Content-Type":           {"application/json"},
	}
}

func (a *app) readCounter(ctx context.Context) error {
	_, err := send(ctx, http.MethodGet, a.parse.URL+"/classes/Counter/"+ticketID(0), a.asUser(), "", new(bytes.Buffer))
	return err
}

type batchedUpdate struct {
	Method string          `json:"method"`
	Path   string          `json:"path"`
	Body   json.RawMessage `json:"body"`
}

// updateByScript reads only the ids, and sends one batch after another with no rest.
func (a *app) updateByScript(ctx context.Context) error {
	var reply bytes.Buffer
	query := url.Values{"where": {`{"lot":"a"}`}, "keys": {"objectId"}, "limit": {strconv.Itoa(bulkRows)}}
	_, err := send(ctx, http.MethodGet, a.parse.URL+"/classes/Counter?"+query.Encode(), a.asUser(), "", &reply)
	if err != nil {
		return err
	}
	for ids := range slices.Chunk(gjson.GetBytes(reply.Bytes(), "results.#.objectId").Array(), scriptBatch) {
		var requests []batchedUpdate
		for _, id := range ids {
			path := "/parse/classes/Counter/" + id.Str
			requests = append(requests, batchedUpdate{http.MethodPut, path, json.RawMessage(bulkIncrement)})
		}
		body, err := json.Marshal(map[string][]batchedUpdate{"requests": requests})
		if err != nil {
			return err
		}
		_, err = send(ctx, http.MethodPost, a.parse.URL+"/batch", a.asUser(), string(body), new(bytes.Buffer))
		if err != nil {
			return err
		}
	}
	return nil
}

// appLatency returns the median and the 99th percentile, as two cells.
func (w *bulkWriter) appLatency() string {
	sorted := slices.Sorted(slices.Values(w.latencies))
	return fmt.Sprintf("%.0f | %.0f", median(sorted).Seconds()*1e3, sorted[len(sorted)*99/100].Seconds()*1e3)
}

// bulkTable takes the script first.
func bulkTable(quiet *bulkWriter, writers []*bulkWriter) (string, error) {
	var text markdown
	text.table(string(bulkUpdate), "Seconds", "Times the script (range)", "Target",
		"App's median ms", "App's p99 ms", "Caddy's peak MB", "Target")
	script := writers[0]
	text.row("%s | | | | %s | |", quiet.name, quiet.appLatency())
	text.row("%s | %.2f | | | %s | |", script.name, median(script.times).Seconds(), script.appLatency())
	for _, w := range writers[1:] {
		ratios := make([]float64, len(script.times))
		for round := range ratios {
			ratios[round] = w.times[round].Seconds() / script.times[round].Seconds()
		}
		_, peak, err := w.caddy.memory()
		if err != nil {
			return "", err
		}
		ratio := median(ratios)
		text.row("%s | %.2f | %.2f (%.2f–%.2f) | %.2f, %s | %s | %.0f | %.0f, %s",
			w.name, median(w.times).Seconds(), ratio, slices.Min(ratios), slices.Max(ratios),
			bulkSlowdown, verdict(ratio <= bulkSlowdown), w.appLatency(),
			float64(peak)/1e6, bulkMemory/1e6, verdict(peak < bulkMemory))
	}
	return text.String(), nil
}
