package paging

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	rankedRows = 4000
	// fewRows is the most that a page of ten may examine.
	fewRows = 99
	// sampledRows are examined to see that a dotted path passes through no pointer.
	sampledRows = 50
)

// rankedRow returns row i of the class Ranked. No column rises with the id, or with the place on disk.
func rankedRow(i int) bson.M {
	n := i * 1237 % rankedRows
	row := bson.M{
		"_id": fmt.Sprintf("r%04d", i*733%rankedRows), "_rperm": bson.A{"*"},
		"_created_at": day(n / 2), "_updated_at": day(n),
		"score": n, "triple": n / 3, "price": float64(n/3) + 0.99, "title": fmt.Sprintf("t%04d", n/2),
		"due": day(n / 3), "state": fmt.Sprint("s", n%3), "team": fmt.Sprint("team", n%4), "level": n / 8,
		"paired": n / 1000, "plain": n / 3, "kind": n % 3, "info": bson.M{"rank": n / 2},
		"_p_client": fmt.Sprintf("Client$c%04d", n/3),
	}
	if i%5 == 0 {
		row["_rperm"] = bson.A{"someone"}
	}
	switch n % 4 {
	case 0:
		row["sparse"] = nil
	case 1, 2:
		row["sparse"] = n
	}
	return row
}

// rankedApp has indexes that were made through Parse Server, and others that it knows nothing of.
var rankedApp = harness.Shared(func(tb testing.TB) *harness.App {
	app := mongoApp(tb)
	fields := stack.Fields{"due": stack.DateField, "info": stack.ObjectField, "client": stack.PointerTo("Client")}
	for name := range strings.FieldsSeq("score triple price level paired plain kind sparse") {
		fields[name] = stack.Number
	}
	for name := range strings.FieldsSeq("title state team") {
		fields[name] = stack.String
	}
	app.CreateClass(tb, stack.Class{Name: "Ranked", Fields: fields})
	db := database(tb, app)
	// Parse Server takes no index inside an Object, and lists one like this when it starts.
	atStart := bson.M{"$set": bson.M{"_metadata.indexes": bson.M{"rank": bson.M{"info.rank": 1}}}}
	_, err := db.Collection("_SCHEMA").UpdateByID(tb.Context(), "Ranked", atStart)
	harness.Check(tb, err)
	listed := `{"indexes": {"triple": {"triple": 1}}}`
	err = app.Master().Do(tb.Context(), http.MethodPut, "/schemas/Ranked", json.RawMessage(listed), nil)
	harness.Check(tb, err)
	rows := make([]bson.M, rankedRows)
	for i := range rows {
		rows[i] = rankedRow(i)
	}
	ranked := db.Collection("Ranked")
	_, err = ranked.InsertMany(tb.Context(), rows)
	harness.Check(tb, err)
	const unlisted = "score price -title due state sparse team,-level paired,objectId info.rank client " +
		"createdAt updatedAt _rperm"
	for index := range strings.FieldsSeq(unlisted) {
		_, err := ranked.Indexes().CreateOne(tb.Context(), mongo.IndexModel{Keys: storedOrder(index)})
		harness.Check(tb, err)
	}
	return app
})

var storedNames = strings.NewReplacer("objectId", "_id", "createdAt", "_created_at", "updatedAt", "_updated_at")

func storedOrder(order string) bson.D {
	var keys bson.D
	for key := range strings.SplitSeq(storedNames.Replace(order), ",") {
		name, isDescending := strings.CutPrefix(key, "-")
		if name == "client" {
			name = "_p_client"
		}
		direction := 1
		if isDescending {
			direction = -1
		}
		keys = append(keys, bson.E{Key: name, Value: direction})
	}
	return keys
}

// profiled is the class Ranked under MongoDB's profiler.
type profiled struct {
	db *mongo.Database
}

func newProfiled(t *testing.T) profiled { return profiled{database(t, rankedApp(t))} }

// ids returns MongoDB's own answer for a caller with no session.
func (p profiled) ids(t *testing.T, team, order string) []string {
	filter := bson.M{"_rperm": "*"}
	if team != "" {
		filter["team"] = team
	}
	return storedIDs(t, p.db.Collection("Ranked"), filter, order)
}

// examined returns how many rows and index keys all the reads of a call looked at.
func (p profiled) examined(t *testing.T, call func()) (rows, keys int) {
	harness.Check(t, p.db.Collection("system.profile").Drop(t.Context()))
	harness.Check(t, p.db.RunCommand(t.Context(), bson.M{"profile": 2}).Err())
	func() {
		defer func() { harness.Check(t, p.db.RunCommand(t.Context(), bson.M{"profile": 0}).Err()) }()
		call()
	}()
	found, err := p.db.Collection("system.profile").Find(t.Context(), bson.M{"ns": p.db.Name() + ".Ranked"})
	harness.Check(t, err)
	var reads []struct {
		Keys int    `bson:"keysExamined"`
		Rows int    `bson:"docsExamined"`
		Plan string `bson:"planSummary"`
	}
	harness.Check(t, found.All(t.Context(), &reads))
	for _, read := range reads {
		keys += read.Keys
		rows += read.Rows
	}
	t.Logf("%+v", reads)
	if rows == 0 {
		t.Error("the profiler saw no read")
	}
	return rows, keys
}

// wantPage makes a call, and holds it to its rows and to what it may examine.
func (p profiled) wantPage(t *testing.T, n node, tool, arguments string, ids []string, atMost int) page {
	t.Helper()
	var got page
	rows, keys := p.examined(t, func() { got = n.call(t, tool, arguments) })
	want(t, arguments, strings.Join(got.ids(), " "), strings.Join(ids, " "))
	// A look-up by id examines two keys for each row.
	if rows > atMost || keys > 2*atMost {
		t.Errorf("%s examined %d rows and %d keys, want at most %d rows", arguments, rows, keys, atMost)
	}
	return got
}

func rankedQuery(team, order, more string) string {
	if team != "" {
		more += fmt.Sprintf(`, "where": {"team": %q}`, team)
	}
	return fmt.Sprintf(`{"class_name": "Ranked", "order": %q, %s}`, order, more)
}

func TestTheTopTenOfAnIndexAndThePageAfterExamineFewRows(t *testing.T) {
	p := newProfiled(t)
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for team, orders := range map[string]string{
			"": "score -score triple -triple price -price title -title due -due createdAt -createdAt -updatedAt " +
				"sparse -sparse state -state team,-level -team,level paired -paired -paired,-objectId " +
				"-triple,-objectId info.rank -info.rank client -client",
			"team1": "level -level",
		} {
			for order := range strings.FieldsSeq(orders) {
				t.Run(team+order, func(t *testing.T) {
					ids := p.ids(t, team, order)
					query := rankedQuery(team, order, `"limit": 10, "keys": ["title"]`)
					atMost := fewRows
					if strings.Contains(order, ".") {
						atMost += sampledRows
					}
					first := p.wantPage(t, n, "query_class", query, ids[:10], atMost)
					p.wantPage(t, n, "query_class", first.next(), ids[10:20], atMost)
				})
			}
		}
	})
}

func TestACursorBoundsEveryKeyOfItsIndex(t *testing.T) {
	const skip = 500
	p := newProfiled(t)
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for order := range strings.FieldsSeq("-triple -title team,-level -team,level paired -paired,-objectId") {
			ids := p.ids(t, "", order)[skip:]
			first := n.call(t, "query_class", rankedQuery("", order, fmt.Sprintf(`"limit": 10, "skip": %d`, skip)))
			want(t, order, strings.Join(first.ids(), " "), strings.Join(ids[:10], " "))
			p.wantPage(t, n, "query_class", first.next(), ids[10:20], fewRows)
		}
	})
}

func TestAnOrderWithNoIndexCostsOneScan(t *testing.T) {
	p := newProfiled(t)
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for order := range strings.FieldsSeq("plain -plain kind -kind") {
			query := rankedQuery("", order, `"limit": 10`)
			p.wantPage(t, n, "query_class", query, p.ids(t, "", order)[:10], rankedRows+fewRows)
		}
	})
}

func TestEveryToolThatOrdersUsesTheIndex(t *testing.T) {
	const stages = `[{"$sort": {"score": -1}}, {"$limit": 10}]`
	withQueries := func(config *agent.Config) {
		config.MongoURI = rankedApp(t).DatabaseURI
		config.Policy.Queries = []security.NamedQuery{
			{Name: "top_rows", Class: "Ranked", Order: "-triple", Limit: 10},
			{Name: "top_stages", Class: "Ranked", Pipeline: json.RawMessage(stages)},
		}
		config.Tools = append(config.Tools, tools.Declared(&config.Policy)...)
		config.Tools = append(config.Tools, &agent.Tool{Name: "top_file", Description: "A file.", Run: readTopFile})
	}
	p := newProfiled(t)
	byTriple, byScore := p.ids(t, "", "-triple"), p.ids(t, "", "-score")
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t, withQueries)
		first := p.wantPage(t, n, "top_rows", `{}`, byTriple[:10], fewRows)
		p.wantPage(t, n, "top_rows", first.next(), byTriple[10:20], fewRows)
		export := rankedQuery("", "-triple", `"row_cap": 10, "keys": ["objectId", "title"]`)
		first = p.wantPage(t, n, "export_data", export, byTriple[:10], fewRows)
		p.wantPage(t, n, "export_data", first.next(), byTriple[10:20], fewRows)
		p.wantPage(t, n, "query_class", rankedQuery("", "-triple", `"limit": 10, "skip": 10`), byTriple[10:20], fewRows)
		p.wantPage(t, n, "aggregate", `{"class_name": "Ranked", "pipeline": `+stages+`}`, byScore[:10], fewRows)
		p.wantPage(t, n, "top_file", `{}`, byTriple[:10], fewRows)
		p.wantPage(t, n, "top_stages", `{}`, byScore[:10], fewRows)
	})
}

// readTopFile reads ten rows as a download does.
func readTopFile(ctx context.Context, call *agent.Call) (any, error) {
	access, err := call.Access(ctx)
	if err != nil {
		return nil, err
	}
	var q security.Query
	q.View, err = access.View("Ranked", security.Find)
	if err != nil {
		return nil, err
	}
	q.Order, err = q.View.Order("-triple", nil)
	if err != nil {
		return nil, err
	}
	q.Select, err = q.View.Select([]string{"title"}, nil)
	if err != nil {
		return nil, err
	}
	export, err := call.Export(ctx, q, nil, "")
	if err != nil {
		return nil, err
	}
	var file struct {
		Results []json.RawMessage `json:"results"`
	}
	for row, err := range export.Rows(ctx, 10) {
		if err != nil {
			return nil, err
		}
		file.Results = append(file.Results, row)
	}
	return file, nil
}

// Long pages and far ones take other ways than the top ten.
func TestPagesOfAnyLengthAndPlaceAreInFullOrder(t *testing.T) {
	p := newProfiled(t)
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for order := range strings.FieldsSeq("-triple price -state sparse -sparse -createdAt -team,level") {
			ids := p.ids(t, "", order)
			for skip, limit := range map[int]int{0: 300, 7: 40, 1050: 30, 1590: 20, len(ids) - 5: 10} {
				more := fmt.Sprintf(`"skip": %d, "limit": %d, "keys": ["objectId"], "format": "csv"`, skip, limit)
				got := n.call(t, "query_class", rankedQuery("", order, more)).ids()
				want(t, order+more, strings.Join(got, " "), strings.Join(ids[skip:min(skip+limit, len(ids))], " "))
			}
		}
	})
}
