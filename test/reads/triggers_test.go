package reads

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// guardedRows takes three pages of Parse Server's even after the tenant's filter.
const guardedRows = 3100

// guardedClasses each hold the same rows, and have the triggers that testdata/cloud.js gives their name.
var guardedClasses = []string{
	"Plain", "Narrow", "Overwrite", "Ids", "Replace", "Widen", "Cap", "Reorder",
	"Drop", "Gap", "Sparse", "Empty", "Blank", "Imported",
	"Cap_Reorder", "Cap_Drop", "Cap_Gap", "Reorder_Drop", "Narrow_Sparse", "Narrow_Empty",
	"Replace_Drop", "Replace_Cap", "Cap_Imported",
}

// numbered is row n of a guarded class.
type numbered int

func (n numbered) id() string   { return fmt.Sprintf("r%04d", int(n)) }
func (n numbered) kind() string { return string("xyz"[n/7%3]) }

func (n numbered) org() string {
	if n%4 == 3 {
		return "b"
	}
	return "a"
}

// isShown reports whether the class's triggers let the row through.
func (n numbered) isShown(class string) bool {
	hides := map[string]bool{
		"Narrow": n.kind() == "z", "Replace": n.kind() == "z", "Ids": n < 1 || n > 4,
		"Drop": n%10 == 0, "Gap": n < 1200, "Sparse": n%700 != 1, "Empty": true,
	}
	return !slices.ContainsFunc(strings.Split(class, "_"), func(word string) bool { return hides[word] })
}

// visible returns the rows of tenant a that the triggers show and that pass a test.
func visible(class string, passes func(numbered) bool) []int {
	var rows []int
	for n := range numbered(guardedRows) {
		if n.org() == "a" && n.isShown(class) && passes(n) {
			rows = append(rows, int(n))
		}
	}
	return rows
}

func anyRow(numbered) bool { return true }

type guardedApp struct {
	*harness.App
	user stack.User
	// caller belongs to tenant a.
	caller harness.Caller
}

var theGuardedApp = harness.Shared(func(tb testing.TB) guardedApp {
	app := guardedApp{App: harness.NewApp(tb, stack.ParseOptions{Cloud: "testdata/cloud.js"})}
	app.user = app.User(tb, "ann")
	// The tenant's own row is unreadable, so an include removes the column that policy filters on.
	app.Create(tb, "Org", stack.Object{"objectId": "a", "ACL": stack.ACL{}}, stack.Object{"objectId": "b"})
	policy := "rate_limit off\nmax_result_tokens 1000000\nagent user {\n auth parse_session\n tenant a\n}\n"
	for _, class := range slices.Concat(guardedClasses, []string{"Cap_Reorder_Drop", "Replace_Blank"}) {
		app.seed(tb, class)
		policy += "class " + class + " {\n tenant_scope org\n}\n"
	}
	app.caller = harness.Caller{URL: harness.Serve(tb, app.App, policy), Token: app.user.SessionToken}
	return app
})

// seed writes to MongoDB, which is quick, and the only way to store an id as an ObjectId.
func (app guardedApp) seed(tb testing.TB, class string) {
	app.CreateClass(tb, stack.Class{Name: class, Fields: map[string]stack.Field{
		"n": {Type: "Number"}, "kind": {Type: "String"}, "flag": {Type: "Boolean"}, "org": stack.PointerTo("Org"),
	}})
	client, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
	harness.Check(tb, err)
	defer func() { harness.Check(tb, client.Disconnect(tb.Context())) }()
	rows := make([]bson.M, guardedRows)
	for n := range numbered(guardedRows) {
		rows[n] = bson.M{
			"_id": n.id(), "n": int(n), "kind": n.kind(), "flag": n%5 == 1, "_p_org": "Org$" + n.org(),
			"_created_at": time.Unix(0, 0), "_updated_at": time.Unix(0, 0),
		}
		if strings.Contains(class, "Imported") && n >= 1500 {
			rows[n]["_id"] = bson.NewObjectID()
		}
	}
	address, _, _ := strings.Cut(app.DatabaseURI, "?")
	database := address[strings.LastIndex(address, "/")+1:]
	_, err = client.Database(database).Collection(class).InsertMany(tb.Context(), rows)
	harness.Check(tb, err)
}

// numbers follows next_call to the end, and returns each row's n.
func numbers(t *testing.T, caller harness.Caller, args string) []int {
	t.Helper()
	var found []int
	for {
		page := query(t, caller, args)
		for _, result := range page.Results {
			var n int
			harness.Check(t, json.Unmarshal(result["n"], &n))
			found = append(found, n)
		}
		if page.NextCall == nil {
			slices.Sort(found)
			return found
		}
		args = string(page.NextCall.Arguments)
	}
}

func wantRows(t *testing.T, what string, got, wanted []int) {
	t.Helper()
	if !slices.Equal(got, wanted) {
		t.Errorf("%s: got %d rows from %s, want %d from %s", what, len(got), first(got), len(wanted), first(wanted))
	}
}

func first(rows []int) string { return fmt.Sprint(rows[:min(len(rows), 3)]) }

func count(t *testing.T, caller harness.Caller, class, where string) int {
	t.Helper()
	var result struct{ Count int }
	caller.Call(t, "count_objects", `{"class_name": "`+class+`", "where": `+where+`}`).Decode(t, &result)
	return result.Count
}

func TestTotalsAreExactWhateverTriggersDo(t *testing.T) {
	caller := theGuardedApp(t).caller
	for _, class := range guardedClasses {
		t.Run(class, func(t *testing.T) {
			all := visible(class, anyRow)
			want(t, "count", count(t, caller, class, `{}`), len(all))
			ofKind := visible(class, func(n numbered) bool { return n.kind() == "x" })
			want(t, "count of a kind", count(t, caller, class, `{"kind": "x"}`), len(ofKind))

			var grouped struct{ Groups []struct{ Value int } }
			args := `{"class_name": "` + class + `", "field": "kind", "operation": "sum", "value_field": "n"}`
			caller.Call(t, "group_by", args).Decode(t, &grouped)
			sum := 0
			for _, group := range grouped.Groups {
				sum += group.Value
			}
			for _, n := range all {
				sum -= n
			}
			want(t, "the sum's error", sum, 0)

			args = `{"class_name": "` + class + `", "keys": "n", "order": "-n", "row_cap": 5000}`
			export := caller.Call(t, "export_data", args)
			if !strings.Contains(export.Text, fmt.Sprintf(`"row_count":%d`, len(all))) {
				t.Errorf("the export lacks %d rows: %.300s", len(all), export.Text)
			}
		})
	}
}

func TestPagesHoldTheTenantsRowsWhateverTriggersDo(t *testing.T) {
	caller := theGuardedApp(t).caller
	for _, class := range guardedClasses {
		if strings.Contains(class, "Reorder") {
			// Under an order with ties, Parse Server's own pages overlap.
			continue
		}
		t.Run(class, func(t *testing.T) {
			wanted := visible(class, func(n numbered) bool { return n < 90 || n > 3050 })
			where := `"where": {"$or": [{"n": {"$lt": 90}}, {"n": {"$gt": 3050}}]}`
			wantRows(t, "rows", numbers(t, caller, `{"class_name": "`+class+`", "keys": "n", `+where+`}`), wanted)
			if strings.Contains(class, "Imported") {
				// Parse Server cannot find such a row by its id.
				return
			}
			args := `{"class_name": "` + class + `", "include": "org", "order": "-n", ` + where + `}`
			wantRows(t, "rows with their tenant included", numbers(t, caller, args), wanted)
		})
	}
}

func TestAGetGivesTheRowAskedForOrNone(t *testing.T) {
	caller := theGuardedApp(t).caller
	for _, class := range guardedClasses {
		for _, n := range []numbered{2, 3, 10, 14, 701} {
			result := caller.Call(t, "get_object", `{"class_name": "`+class+`", "object_id": "`+n.id()+`"}`)
			if n.org() == "a" && n.isShown(class) {
				wantIn(t, result.Text, `"objectId":"`+n.id()+`"`)
			} else {
				wantIn(t, result.Text, "not found")
			}
		}
	}
}

func TestASubQueryFindsWhatAQueryWould(t *testing.T) {
	caller := theGuardedApp(t).caller
	for _, class := range guardedClasses {
		inner := `{"className": "` + class + `", "where": {"flag": false}}`
		wanted := visible(class, func(n numbered) bool { return n%5 != 1 })
		want(t, class, count(t, caller, "Plain", `{"n": {"$select": {"key": "n", "query": `+inner+`}}}`), len(wanted))
	}
}

func TestWhatCannotBeExactIsAnError(t *testing.T) {
	app := theGuardedApp(t)
	// Over a page of these rows is dropped. More would only take longer to be refused.
	many := `{"class_name": "Cap_Reorder_Drop", "where": {"n": {"$lt": 1200}}}`
	result := app.caller.Call(t, "count_objects", many)
	result.WantError(t, "invalid_query")
	wantIn(t, result.Text, "Narrow where")
	few := visible("Drop", func(n numbered) bool { return n < 300 })
	want(t, "narrowed", count(t, app.caller, "Cap_Reorder_Drop", `{"n": {"$lt": 300}}`), len(few))

	subQuery := `{"n": {"$select": {"key": "n", "query": {"className": "Plain", "where": {"n": 1}}}}}`
	for _, tool := range []string{"query_class", "count_objects"} {
		result = app.caller.Call(t, tool, `{"class_name": "Replace", "where": `+subQuery+`}`)
		wantIn(t, result.Text, "puts its own query in place of yours")
	}

	url := harness.Serve(t, app.App, plainAgents+"max_scan_rows 50")
	limited := harness.Caller{URL: url, Token: app.user.SessionToken}
	wantIn(t, limited.Call(t, "count_objects", `{"class_name": "Drop"}`).Text, "More than 50 rows of Drop")
	want(t, "Parse Server's own count", count(t, limited, "Cap", `{}`), guardedRows)
}

func TestAnAfterFindCannotBlankARowIntoTheView(t *testing.T) {
	app := theGuardedApp(t)
	app.Create(t, "Holder", stack.Object{
		"open":    stack.Pointer("Blank", "r0002"),
		"flagged": stack.Pointer("Blank", "r0001"),
		"both":    []stack.Object{stack.Pointer("Blank", "r0001"), stack.Pointer("Blank", "r0004")},
	})
	unflagged := " {\n canonical_filter `{\"flag\": {\"$ne\": true}}`\n}\n"
	url := harness.Serve(t, app.App, plainAgents+"class Blank"+unflagged+"class Replace_Blank"+unflagged)
	caller := harness.Caller{URL: url, Token: app.user.SessionToken}

	want(t, "query", query(t, caller, `{"class_name": "Blank", "limit": 3}`).ids(), "r0000 r0002 r0003")
	wantIn(t, caller.Call(t, "get_object", `{"class_name": "Blank", "object_id": "r0001"}`).Text, "not found")
	wantIn(t, caller.Call(t, "get_object", `{"class_name": "Blank", "object_id": "r0002"}`).Text, `"n":2`)
	holder := caller.Call(t, "query_class", `{"class_name": "Holder", "include": "open,flagged,both"}`).Text
	wantIn(t, holder, `"n":2`, `"n":4`)
	wantNotIn(t, holder, "r0001")
	want(t, "no way to tell", caller.Call(t, "query_class", `{"class_name": "Replace_Blank"}`).Details.Kind,
		"unenforceable_scope")
}

func TestASubQueryLimitCutsNoAnswer(t *testing.T) {
	complexity := map[string]any{"requestComplexity": map[string]int{"subqueryLimit": 5}}
	app := guardedApp{App: harness.NewApp(t, stack.ParseOptions{Extra: complexity})}
	app.seed(t, "Plain")
	var members []string
	for n := range numbered(12) {
		members = append(members, n.id())
	}
	app.Create(t, "Team", stack.Object{"objectId": "t1", "members": stack.AddRelation("Plain", members...)})
	caller := harness.Caller{URL: harness.Serve(t, app.App, plainAgents), Token: app.User(t, "ann").SessionToken}

	team := `{"__type": "Pointer", "className": "Team", "objectId": "t1"}`
	related := `{"$relatedTo": {"object": ` + team + `, "key": "members"}}`
	page := query(t, caller, `{"class_name": "Plain", "order": "createdAt", "where": `+related+`}`)
	want(t, "members", len(page.Results), 12)
	for _, rows := range []int{12, 2000} {
		inner := fmt.Sprintf(`{"className": "Plain", "where": {"n": {"$lt": %d}}}`, rows)
		want(t, "sub-query", count(t, caller, "Plain", `{"n": {"$select": {"key": "n", "query": `+inner+`}}}`), rows)
	}
}

// withDatabase serves the guarded app with pipelines, and with the given options.
func (app guardedApp) withDatabase(t *testing.T, options string) harness.Caller {
	policy := "mongo_uri " + app.DatabaseURI + "\nrate_limit off\nagent user {\n auth parse_session\n tenant a\n}\n"
	for _, class := range guardedClasses {
		policy += "class " + class + " {\n tenant_scope org\n}\n"
	}
	return harness.Caller{URL: harness.Serve(t, app.App, options+"\n"+policy), Token: app.user.SessionToken}
}

// total returns the rows that a pipeline leaves.
func total(t *testing.T, caller harness.Caller, class, stages string) int {
	t.Helper()
	var result struct{ Results []struct{ Rows int } }
	args := `{"class_name": "` + class + `", "pipeline": [` + stages + `, {"$count": "rows"}]}`
	caller.Call(t, "aggregate", args).Decode(t, &result)
	if len(result.Results) == 0 {
		return 0
	}
	return result.Results[0].Rows
}

func TestPipelinesRunOverWhatParseServerGives(t *testing.T) {
	app := theGuardedApp(t)
	routes := map[string][]string{
		"auto": {"Plain", "Overwrite", "Replace", "Drop", "Empty", "Blank", "Cap_Reorder", "Cap_Imported"},
		"rest": {"Plain", "Drop"},
	}
	for route, classes := range routes {
		caller := app.withDatabase(t, "reads "+route)
		for _, class := range classes {
			t.Run(route+"/"+class, func(t *testing.T) {
				const early = `{"$match": {"n": {"$lt": 60}}}`
				few := len(visible(class, func(n numbered) bool { return n < 60 }))
				want(t, "all", total(t, caller, class, `{"$match": {}}`), len(visible(class, anyRow)))

				join := `{"$lookup": {"from": "` + class + `", "localField": "n", "foreignField": "n", "as": "twin",
					"pipeline": [` + early + `]}}, {"$unwind": "$twin"}`
				want(t, "joined", total(t, caller, "Plain", early+", "+join), few)
				toPlain := strings.Replace(join, class, "Plain", 1)
				want(t, "joined from", total(t, caller, class, early+", "+toPlain), few)

				union := `{"$match": {"n": -1}}, {"$unionWith": {"coll": "` + class + `", "pipeline": [` + early + `]}}`
				want(t, "united", total(t, caller, "Plain", union), few)

				inner := `{"className": "` + class + `", "where": {"n": {"$lt": 60}}}`
				selected := `{"$match": {"n": {"$select": {"key": "n", "query": ` + inner + `}}}}`
				want(t, "selected", total(t, caller, "Plain", selected), few)
			})
		}
	}
}

func TestPipelinesSeeNoValueThatATriggerBlanks(t *testing.T) {
	caller := theGuardedApp(t).withDatabase(t, "")
	flagged := len(visible("Plain", func(n numbered) bool { return n%5 == 1 }))
	for class, wanted := range map[string]int{"Plain": flagged, "Blank": 0} {
		want(t, "leading filter", total(t, caller, class, `{"$match": {"flag": true}}`), wanted)
		want(t, "expression", total(t, caller, class, `{"$match": {"$expr": "$flag"}}`), wanted)
		join := `{"$limit": 1}, {"$set": {"key": true}},
			{"$lookup": {"from": "` + class + `", "localField": "key", "foreignField": "flag", "as": "found"}},
			{"$unwind": "$found"}`
		want(t, "join key", total(t, caller, "Plain", join), wanted)
	}
	byPointer := `{"$lookup": {"from": "Blank", "localField": "org", "foreignField": "org", "as": "peers"}}`
	peers := `{"$limit": 1}, ` + byPointer + `, {"$unwind": "$peers"}, {"$match": {"peers.flag": null}}`
	want(t, "by pointer", total(t, caller, "Plain", peers), len(visible("Blank", anyRow)))
	wantIn(t, caller.Call(t, "distinct", `{"class_name": "Blank", "field": "flag"}`).Text, `"values":[null]`)

	graph := `{"$limit": 1}, {"$graphLookup": {"from": "Blank", "startWith": true, "as": "found",
		"connectFromField": "flag", "connectToField": "flag"}}`
	refused := caller.Call(t, "aggregate", `{"class_name": "Plain", "pipeline": [`+graph+`]}`)
	wantIn(t, refused.Text, "Use a $lookup for each level")
}

func TestACallerWithNoSessionIsRefusedAClassWithATrigger(t *testing.T) {
	app := theGuardedApp(t)
	url := harness.Serve(t, app.App, `
		mongo_uri `+app.DatabaseURI+`
		agent report {
			auth token report-token-for-tests
			scope user `+app.user.ID+`
		}
		class Cap {
			reads direct
		}`)
	caller := harness.Caller{URL: url, Token: "report-token-for-tests"}
	want(t, "no trigger", count(t, caller, "Plain", `{}`), guardedRows)
	want(t, "vouched for", count(t, caller, "Cap", `{}`), guardedRows)

	inner := `{"n": {"$select": {"key": "n", "query": {"className": "Drop", "where": {}}}}}`
	for tool, args := range map[string]string{
		"query_class":   `{"class_name": "Drop"}`,
		"get_object":    `{"class_name": "Narrow", "object_id": "r0001"}`,
		"distinct":      `{"class_name": "Drop", "field": "kind"}`,
		"count_objects": `{"class_name": "Plain", "where": ` + inner + `}`,
		"aggregate":     `{"class_name": "Plain", "pipeline": [{"$unionWith": "Drop"}]}`,
	} {
		result := caller.Call(t, tool, args)
		result.WantError(t, "access_denied")
		wantIn(t, result.Text, "no Parse session")
	}
}
