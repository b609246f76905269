package contracts

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/contracts"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// asker is one person at an MCP client.
type asker struct {
	contracts.Person
	caller harness.Caller
	// sees holds the rows of each class that they should get.
	sees map[string][]row
}

func (d *deployment) asker(tb testing.TB, url string, p contracts.Person) asker {
	tb.Helper()
	a := asker{Person: p, caller: harness.Caller{URL: url, Token: p.SessionToken}, sees: map[string][]row{}}
	for _, class := range classes {
		a.sees[class] = d.visible(tb, p, class)
	}
	return a
}

func TestEachPersonGetsTheirOwnAnswers(t *testing.T) {
	eachVersion(t, func(t *testing.T, d *deployment) {
		narrowed := turnOn(d.printed, policyLine)
		t.Run("without mongo_uri", func(t *testing.T) { d.askAll(t, narrowed, false) })
		t.Run("with mongo_uri", func(t *testing.T) { d.askAll(t, turnOn(narrowed, mongoLine), true) })
	})
}

func (d *deployment) askAll(t *testing.T, caddyfile string, hasPipelines bool) {
	url := d.serve(t, caddyfile)
	for _, person := range d.People {
		t.Run(person.ID, func(t *testing.T) {
			a := d.asker(t, url, person)
			t.Run("me", a.testMe)
			if len(person.Companies) == 0 {
				t.Run("no profile", a.testNoProfile)
				return
			}
			t.Run("rows", a.testRows)
			t.Run("filters", a.testFilters)
			t.Run("gets", a.testGets)
			t.Run("groups", a.testGroups)
			t.Run("includes", a.testIncludes)
			t.Run("export", a.testExport)
			if hasPipelines {
				t.Run("pipelines", a.testPipelines)
			}
		})
	}
}

// on returns a tool's arguments: the class, then further members of a JSON object.
func on(class string, members ...string) string {
	return "{" + strings.Join(append([]string{`"class_name": "` + class + `"`}, members...), ", ") + "}"
}

// query follows next_call to the end.
func (a asker) query(t *testing.T, class string, members ...string) []stack.Object {
	t.Helper()
	var all []stack.Object
	arguments := on(class, members...)
	for range 10 {
		var page struct {
			Results  []stack.Object
			NextCall *struct{ Arguments json.RawMessage } `json:"next_call"`
		}
		a.caller.Call(t, "query_class", arguments).Decode(t, &page)
		all = append(all, page.Results...)
		if page.NextCall == nil {
			return all
		}
		arguments = string(page.NextCall.Arguments)
	}
	t.Fatalf("the pages of %s do not end", class)
	return nil
}

// wantMatches asks for the rows that match a filter, and for their count.
func (a asker) wantMatches(t *testing.T, class, filter string, want []row) {
	t.Helper()
	got := a.query(t, class, `"where": `+filter, `"order": "objectId"`)
	wantRows(t, class+" where "+filter, plain(t, got...), want)
	var counted struct{ Count int }
	a.caller.Call(t, "count_objects", on(class, `"where": `+filter)).Decode(t, &counted)
	if counted.Count != len(want) {
		t.Errorf("%s where %s: counted %d, want %d", class, filter, counted.Count, len(want))
	}
}

func (a asker) testRows(t *testing.T) {
	for _, class := range classes {
		a.wantMatches(t, class, `{}`, a.sees[class])
	}
}

// The triggers set the same key as a filter on the company does.
func (a asker) testFilters(t *testing.T) {
	ofSouth := `{"company": "south"}`
	if slices.Contains(a.Companies, contracts.South) {
		a.wantMatches(t, "Contract", ofSouth, having(a.sees["Contract"], "company", contracts.South))
	} else {
		a.caller.Call(t, "count_objects", on("Contract", `"where": `+ofSouth)).WantError(t, "access_denied")
	}
	a.wantMatches(t, "Company", `{"objectId": "north"}`, having(a.sees["Company"], "objectId", "north"))
	a.wantMatches(t, "Contract", `{"confidential": true}`, having(a.sees["Contract"], "confidential", true))

	signed := having(a.sees["Contract"], "status", "signed")
	ofSigned := where(a.sees["Invoice"], func(r row) bool { return byID(signed, r["contract"]) != nil })
	a.wantMatches(t, "Invoice",
		`{"contract": {"$inQuery": {"className": "Contract", "where": {"status": "signed"}}}}`, ofSigned)
}

func byID(rows []row, id any) row {
	if found := having(rows, "objectId", id); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (a asker) testMe(t *testing.T) {
	a.wantMatches(t, "Note", `{"owner": "me"}`, a.sees["Note"])
	a.wantMatches(t, "Note", `{"owner": {"$ne": "me"}}`, nil)
	if len(a.Companies) > 0 {
		a.wantMatches(t, "Contract", `{"owner": "me"}`, having(a.sees["Contract"], "owner", a.ID))
	}
	var me struct {
		UserID  string `json:"user_id"`
		Tenants []string
	}
	a.caller.Call(t, "whoami", nil).Decode(t, &me)
	if me.UserID != a.ID || !slices.Equal(me.Tenants, a.Companies) {
		t.Errorf("whoami gives %+v", me)
	}
}

func (a asker) testNoProfile(t *testing.T) {
	a.wantMatches(t, "Company", `{}`, nil)
	for _, class := range []string{"Profile", "Customer", "Contract", "Invoice"} {
		for _, tool := range []string{"query_class", "count_objects", "export_data"} {
			refusal := a.caller.Call(t, tool, on(class))
			refusal.WantError(t, "access_denied")
			wantText(t, refusal.Text, "no profile row")
		}
	}
}

// Contract 2 of each company is confidential.
func (a asker) testGets(t *testing.T) {
	for class, ids := range map[string][]string{
		"Company":  {"north", "south"},
		"Contract": {"north-contract-01", "north-contract-02", "south-contract-02"},
		"Invoice":  {"south-invoice-00"},
		"Note":     {"nils-note-00"},
	} {
		for _, id := range ids {
			result := a.caller.Call(t, "get_object", on(class, `"object_id": "`+id+`"`))
			want := having(a.sees[class], "objectId", id)
			if len(want) == 0 {
				result.WantError(t, "parse_error")
				continue
			}
			var got struct{ Object stack.Object }
			result.Decode(t, &got)
			wantRows(t, id, plain(t, got.Object), want)
		}
	}
}

// totals adds up the rows by a key.
func totals(rows []row, key func(row) string, value func(row) float64) map[string]float64 {
	sums := map[string]float64{}
	for _, r := range rows {
		sums[key(r)] += value(r)
	}
	return sums
}

func textOf(field string) func(row) string    { return func(r row) string { return r.text(field) } }
func numberOf(field string) func(row) float64 { return func(r row) float64 { return r.number(field) } }
func one(row) float64                         { return 1 }

func (a asker) wantGroups(t *testing.T, tool, arguments string, want map[string]float64) {
	t.Helper()
	var result struct{ Groups []row }
	a.caller.Call(t, tool, arguments).Decode(t, &result)
	if got := totals(result.Groups, textOf("key"), numberOf("value")); !maps.Equal(got, want) {
		t.Errorf("%s %s: got %v, want %v", tool, arguments, got, want)
	}
}

func (a asker) testGroups(t *testing.T) {
	rows := a.sees["Contract"]
	const sum = `"operation": "sum"`
	a.wantGroups(t, "group_by", on("Contract", `"field": "status"`, sum, `"value_field": "value"`),
		totals(rows, textOf("status"), numberOf("value")))
	a.wantGroups(t, "group_by", on("Invoice", `"field": "company"`, sum, `"value_field": "amount"`),
		totals(a.sees["Invoice"], textOf("company"), numberOf("amount")))
	a.wantGroups(t, "group_by", on("Note", `"field": "owner"`), totals(a.sees["Note"], textOf("owner"), one))
	month := func(r row) string { return r.text("startsAt")[:len("2025-01")] }
	a.wantGroups(t, "group_by_date", on("Contract", `"field": "startsAt"`, `"interval": "month"`),
		totals(rows, month, one))

	var got struct{ Values []string }
	a.caller.Call(t, "distinct", on("Contract", `"field": "fileUrl"`, `"where": {"status": "sent"}`)).Decode(t, &got)
	want := slices.Sorted(maps.Keys(totals(having(rows, "status", "sent"), textOf("fileUrl"), one)))
	if !slices.Equal(got.Values, want) {
		t.Errorf("distinct URLs: got %v, want %v", got.Values, want)
	}
}

func (a asker) testIncludes(t *testing.T) {
	a.wantIncluded(t, "Note", "contract", "Contract")
	a.wantIncluded(t, "Invoice", "contract", "Contract")
	a.wantIncluded(t, "Customer", "company", "Company")
}

// wantIncluded expects a row that the person may not see to be absent.
func (a asker) wantIncluded(t *testing.T, class, pointer, target string) {
	t.Helper()
	var got, want []row
	for _, object := range a.query(t, class, `"include": ["`+pointer+`"]`, `"order": "objectId"`) {
		included, _ := object[pointer].(map[string]any)
		got = append(got, plain(t, included)...)
	}
	for _, r := range a.sees[class] {
		want = append(want, byID(a.sees[target], r[pointer]))
	}
	wantRows(t, class+"."+pointer, got, want)
}

func (a asker) testExport(t *testing.T) {
	var want [][]string
	for _, r := range a.sees["Contract"] {
		customer := byID(a.sees["Customer"], r["customer"])
		want = append(want,
			[]string{r.text("objectId"), customer.text("name"), fmt.Sprint(r["value"]), r.text("fileUrl")})
	}
	a.wantCSV(t, on("Contract", `"order": "objectId"`, `"include": ["customer"]`,
		`"columns": ["objectId", "customer.name", "value", "fileUrl"]`), want)
}

// wantCSV compares the lines after the header.
func (a asker) wantCSV(t *testing.T, arguments string, want [][]string) {
	t.Helper()
	var result struct{ Output string }
	a.caller.Call(t, "export_data", arguments).Decode(t, &result)
	got, err := csv.NewReader(strings.NewReader(result.Output)).ReadAll()
	harness.Check(t, err)
	if len(got) == 0 || !slices.EqualFunc(got[1:], want, slices.Equal) {
		t.Errorf("export_data %s: got %v, want %v", arguments, got, want)
	}
}

func lookup(from, local, foreign string) string {
	const form = `{"$lookup": {"from": %q, "localField": %q, "foreignField": %q, "as": "joined"}}`
	return fmt.Sprintf(form, from, local, foreign)
}

func pipeline(stages ...string) string { return `"pipeline": [` + strings.Join(stages, ", ") + `]` }

// wantTotals ends the stages with a $group.
func (a asker) wantTotals(t *testing.T, class, key, value string, want map[string]float64, stages ...string) {
	t.Helper()
	stages = append(stages, fmt.Sprintf(`{"$group": {"_id": %s, "value": {"$sum": %s}}}`, key, value))
	var result struct{ Results []row }
	a.caller.Call(t, "aggregate", on(class, pipeline(stages...))).Decode(t, &result)
	if got := totals(result.Results, textOf("_id"), numberOf("value")); !maps.Equal(got, want) {
		t.Errorf("%s %s: got %v, want %v", class, stages, got, want)
	}
}

func (a asker) testPipelines(t *testing.T) {
	const unwind = `{"$unwind": "$joined"}`
	rows := a.sees["Contract"]
	contractOf := func(r row) row { return byID(rows, r["contract"]) }

	// Both classes have triggers.
	region := func(r row) string { return byID(a.sees["Customer"], r["customer"]).text("region") }
	a.wantTotals(t, "Contract", `"$joined.region"`, `"$value"`,
		totals(having(rows, "owner", a.ID), region, numberOf("value")),
		`{"$match": {"owner": "me"}}`, lookup("Customer", "customer", "objectId"), unwind)

	// Only the joined class has, and its values are not the stored ones.
	url := func(r row) string { return contractOf(r).text("fileUrl") }
	a.wantTotals(t, "Invoice", `{"$ifNull": [{"$first": "$joined.fileUrl"}, ""]}`, `"$amount"`,
		totals(a.sees["Invoice"], url, numberOf("amount")), lookup("Contract", "contract", "objectId"))

	// Only the first class has, and a filter narrows the joined one.
	notes := where(a.sees["Note"], func(r row) bool { return contractOf(r) != nil })
	a.wantTotals(t, "Contract", `"$joined.text"`, "1", totals(notes, textOf("text"), one),
		lookup("Note", "objectId", "contract"), unwind)

	var want [][]string
	for _, r := range a.sees["Company"] {
		want = append(want, []string{r.text("name"), fmt.Sprint(len(having(rows, "company", r["objectId"])))})
	}
	sizes := pipeline(`{"$sort": {"name": 1}}`, lookup("Contract", "objectId", "company"),
		`{"$project": {"name": 1, "contracts": {"$size": "$joined"}}}`)
	a.wantCSV(t, on("Company", sizes, `"columns": ["name", "contracts"]`), want)
}
