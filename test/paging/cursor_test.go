package paging

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// jobs is the rows of one test, with the costs 0, 1, 2 and so on.
type jobs struct {
	t     *testing.T
	app   *harness.App
	class string
	ids   []string
}

func newJobs(t *testing.T, app *harness.App, class string, count int, more stack.Object) jobs {
	j := jobs{t: t, app: app, class: class}
	rows := make([]stack.Object, count)
	for i := range rows {
		id := fmt.Sprintf("j%x_%03d", hash(t.Name()), i)
		rows[i] = stack.Object{"objectId": id, "run": t.Name(), "cost": i}
		maps.Copy(rows[i], more)
		j.ids = append(j.ids, id)
	}
	app.Create(t, class, rows...)
	return j
}

func (j jobs) query(more string) string {
	return fmt.Sprintf(`{"class_name": %q, "where": {"run": %q}, %s}`, j.class, j.t.Name(), more)
}

func (j jobs) between(from, to int) string { return strings.Join(j.ids[from:to], " ") }

func (j jobs) all() string { return j.between(0, len(j.ids)) }

func (j jobs) update(ids []string, changes stack.Object) {
	for _, id := range ids {
		harness.Check(j.t, j.app.Master().Update(j.t.Context(), j.class, id, changes))
	}
}

func (j jobs) remove(ids ...string) {
	for _, id := range ids {
		harness.Check(j.t, j.app.Master().Delete(j.t.Context(), j.class, id))
	}
}

// with returns arguments with one of them changed, or with nil left out.
func with(t *testing.T, arguments, name string, value any) string {
	var decoded map[string]any
	harness.Check(t, json.Unmarshal([]byte(arguments), &decoded))
	decoded[name] = value
	encoded, err := json.Marshal(decoded)
	harness.Check(t, err)
	return string(encoded)
}

func TestACursorAndASkipWorkTogetherOrAlone(t *testing.T) {
	onRoutes(t, everyRoute, func(t *testing.T, r route) {
		j := newJobs(t, r.app(t), "Job", 8, nil)
		n := r.node(t)
		next := n.call(t, "query_class", j.query(`"order": "cost", "limit": 2, "skip": 1`)).next()
		for name, c := range map[string]struct {
			arguments string
			from      int
		}{
			"both":         {next, 3},
			"no skip":      {with(t, next, "skip", nil), 3},
			"no cursor":    {with(t, next, "cursor", nil), 3},
			"another skip": {with(t, next, "skip", 5), 5},
			"other keys":   {with(t, next, "keys", []string{"name"}), 3},
		} {
			got := n.call(t, "query_class", c.arguments)
			want(t, name, strings.Join(got.ids(), " "), j.between(c.from, c.from+2))
			want(t, name+": skip", got.Get("pagination.skip").Int(), int64(c.from))
		}
	})
}

func TestACursorServesOnlyItsOwnQuery(t *testing.T) {
	j := newJobs(t, mongoApp(t), "Job", 3, nil)
	n := restRoute.node(t)
	first := n.call(t, "query_class", j.query(`"order": "-createdAt", "limit": 1`))
	cursor := first.Get("next_call.arguments.cursor").Str
	if len(cursor) > 48 {
		t.Errorf("the cursor %s is long", cursor)
	}
	for name, value := range map[string]any{"class_name": "Narrowed", "order": "createdAt", "where": nil} {
		_, err := n.try(t, "query_class", with(t, first.next(), name, value))
		wantError(t, err, "continues another query")
	}
	for _, damaged := range []string{cursor[:len(cursor)-1], cursor + "A", "2"} {
		_, err := n.try(t, "query_class", with(t, first.next(), "cursor", damaged))
		wantError(t, err, "damaged")
	}
}

func TestPagesByUpdatedAtEndThoughEachRowIsEdited(t *testing.T) {
	onRoutes(t, everyRoute, func(t *testing.T, r route) {
		for _, class := range []string{"Job", "Thinned"} {
			j := newJobs(t, r.app(t), class, 7, nil)
			j.update(j.ids, stack.Object{"note": "in order"})
			edit := func(got page) { j.update(got.ids(), stack.Object{"note": "read"}) }
			ids, last := r.node(t).follow(t, j.query(`"order": "updatedAt", "limit": 2`), edit)
			want(t, "rows", ids, j.all())
			want(t, "the note", strings.Contains(last.Get("paging_note").Str, "changed after the first page"), true)

			_, last = r.node(t).follow(t, j.query(`"order": "-updatedAt", "limit": 2`), func(page) {})
			want(t, "a note with no change", last.Get("paging_note").Str, "")
		}
	})
}

func TestARowThatComesRoundAgainIsPointedOut(t *testing.T) {
	j := newJobs(t, mongoApp(t), "Job", 3, nil)
	n := restRoute.node(t)
	first := n.call(t, "query_class", j.query(`"order": "cost", "limit": 2`))
	j.update(first.ids(), stack.Object{"cost": 9})
	note := n.call(t, "query_class", first.next()).Get("paging_note").Str
	want(t, note, strings.Contains(note, j.ids[0]+" was on the first page"), true)
}

func TestARelativeDateStaysWhereTheFirstPagePutIt(t *testing.T) {
	onRoutes(t, everyRoute, func(t *testing.T, r route) {
		j := newJobs(t, r.app(t), "Job", 3, stack.Object{"due": date("2000-01-01T00:00:00.000Z")})
		n := r.node(t)
		where := stack.Object{"run": t.Name(), "due": stack.Object{"$lte": "now"}}
		first := n.call(t, "query_class", with(t, j.query(`"limit": 1`), "where", where))
		due := time.Now().Add(2 * time.Millisecond)
		j.update(j.ids[2:], stack.Object{"due": date(security.FormatTime(due))})
		harness.Eventually(t, "the row to fall due", func() bool { return time.Now().After(due) })
		ids, _ := n.follow(t, first.next(), func(page) {})
		want(t, "rows", ids, j.ids[1])
	})
}

func TestAPageThatIsCutForSizeGoesOnFromItsLastRow(t *testing.T) {
	onRoutes(t, everyRoute, func(t *testing.T, r route) {
		n := r.node(t, func(config *agent.Config) { config.MaxResultTokens = 700 })
		for _, format := range []string{"json", "csv"} {
			j := newJobs(t, r.app(t), "Job", 7, stack.Object{"note": strings.Repeat("x", 600)})
			var removed int
			ids, _ := n.follow(t, j.query(`"order": "cost", "format": "`+format+`"`), func(got page) {
				removed += len(got.ids())
				want(t, "next_skip", got.Get("_truncated.next_skip").Int(), int64(removed))
				j.remove(got.ids()...)
			})
			want(t, format, ids, j.all())
			want(t, "was cut", removed > 0, true)
			j.remove(j.ids[removed:]...)
		}
	})
}

func TestAnOrderWithoutKeysFailsOnceItsPlaceIsLost(t *testing.T) {
	j := newJobs(t, mongoApp(t), "Job", 9, stack.Object{"tags": []int{1}})
	n := restRoute.node(t)
	next := n.call(t, "query_class", j.query(`"order": "tags.0", "limit": 2`)).next()
	j.remove(j.ids[1:5]...)
	want(t, "one row is left", strings.Join(n.call(t, "query_class", next).ids(), " "), j.between(5, 7))
	j.remove(j.ids[5])
	_, err := n.try(t, "query_class", next)
	wantError(t, err, "Start again without cursor")
}

func TestACursorHoldsNoConcealedPointer(t *testing.T) {
	j := newJobs(t, mongoApp(t), "Job", 3, stack.Object{"name": "Client$secret"})
	n := directRoute.node(t, func(config *agent.Config) {
		config.Policy.Classes = map[string]security.ClassPolicy{"Client": {Hidden: security.HideAlways}}
	})
	ids, _ := n.follow(t, j.query(`"order": "name", "limit": 1`), func(got page) {
		cursor, err := base64.RawURLEncoding.DecodeString(got.Get("next_call.arguments.cursor").Str)
		harness.Check(t, err)
		want(t, "the cursor holds the id", strings.Contains(string(cursor), "secret"), false)
	})
	want(t, "rows", ids, j.all())
}

func TestOrdersAndKeysAsMongoDBSpellsThem(t *testing.T) {
	onRoutes(t, everyRoute, func(t *testing.T, r route) {
		j := newJobs(t, r.app(t), "Job", 2, stack.Object{"name": "n", "info": stack.Object{"a": 1, "b": 2}})
		n := r.node(t)
		for sent, wanted := range map[string]string{
			`"order": {"cost": -1}, "keys": {"cost": 1, "_id": 0}`: `{"cost":1}`,
			`"order": {"_id": "desc"}, "keys": {"cost": 1}`:        `{"cost":1}`,
			`"order": "null", "keys": {"name": 0, "info.a": 0}`:    `{"cost":0,"info":{"b":2}}`,
			`"order": {}, "keys": ["null"], "toolCallId": "c"`:     `{"cost":0,"name":"n","info":{"a":1,"b":2}}`,
		} {
			got := n.call(t, "query_class", j.query(sent)).Get(`results.0.{cost,name,info}`)
			want(t, sent, got.Raw, wanted)
		}
	})
}

func TestAFieldOrPrefixNamedNullIsNoFiller(t *testing.T) {
	app := mongoApp(t)
	prefix := `{"prefix": "null"}`
	want(t, "no such class", strings.Contains(restRoute.node(t).call(t, "get_all_schemas", prefix).Raw, "Job"), true)
	app.Create(t, "nullable", stack.Object{"objectId": "a", "null": 2}, stack.Object{"objectId": "b", "null": 1})
	n := restRoute.node(t)
	want(t, "such a class", strings.Contains(n.call(t, "get_all_schemas", prefix).Raw, "Job"), false)
	ids, _ := n.follow(t, `{"class_name": "nullable", "order": "null", "limit": 1}`, func(page) {})
	want(t, "rows", ids, "b a")
}

func TestColumnsNamedAsJSONWordsSortAndInclude(t *testing.T) {
	// Parse Server cannot make such a column on PostgreSQL.
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		for _, word := range []string{"null", "true", "false"} {
			sorted, linked := "Sorted_"+word+r.name, "Linked_"+word+r.name
			r.app(t).Create(t, sorted, stack.Object{"objectId": "a", word: 2}, stack.Object{"objectId": "b", word: 1})
			r.app(t).Create(t, linked, stack.Object{"objectId": "l", word: stack.Pointer(sorted, "a")})
			n := r.node(t)

			ordered := fmt.Sprintf(`{"class_name": %q, "order": %q, "limit": 1}`, sorted, word)
			ids, _ := n.follow(t, ordered, func(page) {})
			want(t, "ordered by "+word, ids, "b a")
			found := n.call(t, "query_class", fmt.Sprintf(`{"class_name": %q, "include": [%q]}`, linked, word))
			want(t, "a query including "+word, found.Get("results.0."+word+"."+word).Raw, "2")
			got := n.call(t, "get_object",
				fmt.Sprintf(`{"class_name": %q, "object_id": "l", "include": [%q]}`, linked, word))
			want(t, "a get including "+word, got.Get("object."+word+"."+word).Raw, "2")
		}
	})
}
