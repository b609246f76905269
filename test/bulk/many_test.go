package bulk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// creating returns the arguments for new rows of the lot, each with these further members.
func (l *lot) creating(members ...string) string {
	var rows []string
	for _, member := range members {
		rows = append(rows, fmt.Sprintf(`{"lot":%q,%s}`, l.name, member))
	}
	return fmt.Sprintf(`"class_name":%q,"rows":[%s]`, l.class, strings.Join(rows, ","))
}

func (l *lot) byIDs(ids ...string) string {
	encoded, _ := json.Marshal(ids)
	return fmt.Sprintf(`"class_name":%q,"ids":%s`, l.class, encoded)
}

func TestManyRowsAreUpdatedCreatedAndDeleted(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.UndoWindow = 0
		ann := w.annUnder(t, config)
		l := w.lot(t, "Task", 120, nil)
		w.Create(t, "Task", stack.Object{"lot": l.name, "points": 0, "ACL": stack.ReadableBy(w.bob.ID)})
		ann.call(t, "update_objects", l.args(data(increment), `"dry_run":true`),
			`{"matched":120,"would_change":120,"sample.#":5,`+
				`"sample.0.before":{"points":0},"sample.0.after":{"points":1}}`)
		l.wantCount(t, 121, `"points":0`)

		var progress []int
		_, err := ann.Execute(t.Context(), agent.Request{
			Tool:      "update_objects",
			Arguments: json.RawMessage(l.args(data(increment))),
			Progress:  func(done, _ int) { progress = append(progress, done) },
		})
		harness.Check(t, err)
		if len(progress) < 3 || progress[len(progress)-1] != 120 {
			t.Errorf("the progress was %v", progress)
		}
		l.wantCount(t, 120, `"points":1`)

		ann.call(t, "update_objects", object(l.byIDs(l.ids[0], l.ids[1], l.ids[0]), data(`{"title":"Row 1"}`)),
			`{"status":"done","matched":2,"changed":1,"skipped":1,"failed":0,"unknown":0}`)
		ann.call(t, "create_objects", object(l.creating(`"points":7`, `"points":7,"parent":"`+l.ids[0]+`"`)),
			`{"status":"done","matched":2,"changed":2,"created_ids.#":2}`)
		l.wantCount(t, 2, `"points":7`)
		ann.call(t, "delete_objects", l.args(), `{"status":"done","matched":122,"changed":122}`)
		l.wantCount(t, 1)
		ann.call(t, "delete_objects", l.args(), `{"status":"done","matched":0,"changed":0}`)
	})
}

func TestOneBadRowMeansThatNoneIsWritten(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.MaxBulkRows = 4
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 4, nil)
	const invalid = security.InvalidArgument
	ann.refused(t, "create_objects", object(l.creating(`"points":1`, `"points":"many"`)), invalid, "rows[1]", "points")
	orphan := l.creating(`"points":1`, `"parent":"nobody"`)
	ann.refused(t, "create_objects", object(orphan), invalid, "rows[1]", "parent")
	ann.refused(t, "create_objects", object(l.creating(`"ACL":{}`)), security.SecurityBlocked, "rows[0]", "ACL")
	ann.refused(t, "create_objects", object(l.creating()), invalid, "rows is empty")
	ann.refused(t, "update_objects", l.args(data(`{}`)), invalid, "data is empty")
	ann.refused(t, "update_objects", l.args(data(increment), `"ids":["a"]`), invalid, "not both")
	ann.refused(t, "delete_objects", object(l.byIDs(l.ids[0], "nobody")), security.ParseError, "nobody", "not found")

	l.edit(t, 2, stack.Object{"points": nil})
	ann.refused(t, "update_objects", l.args(data(increment)), invalid, l.ids[2], "points")
	l.edit(t, 2, stack.Object{"points": 0, "ACL": stack.ReadableBy("*")})
	ann.refused(t, "update_objects", l.args(data(increment)), security.AccessDenied, l.ids[2])
	ann.refused(t, "delete_objects", l.args(), security.AccessDenied, l.ids[2])

	w.Create(t, "Task", stack.Object{"lot": l.name, "points": 0})
	ann.refused(t, "update_objects", l.args(data(increment)), invalid, "max_bulk_rows")
	ann.refused(t, "delete_objects", object(l.byIDs("a", "b", "c", "d", "e")), invalid, "max_bulk_rows")
	five := l.creating(`"points":1`, `"points":1`, `"points":1`, `"points":1`, `"points":1`)
	ann.refused(t, "create_objects", object(five), invalid, "max_bulk_rows")
	l.wantCount(t, 5)
	l.wantCount(t, 5, `"points":0`)
}

func TestEveryRefusedRowIsNamedAtOnce(t *testing.T) {
	w := onMongoDB(t)
	ann := w.annUnder(t, w.config())
	l := w.lot(t, "Task", 300, nil)
	for _, i := range []int{0, 150, 299} {
		l.edit(t, i, stack.Object{"ACL": stack.ReadableBy("*")})
	}
	message := ann.refused(t, "update_objects", l.args(data(increment)), security.AccessDenied, "3 of the 300 rows")
	_, advice, _ := strings.Cut(message, "give where as ")
	own := fmt.Sprintf(`{"lot":%q}`, l.name)
	narrowed := `"class_name":"Task","where":` + strings.Replace(advice, "<your where>", own, 1)
	ann.call(t, "update_objects", object(narrowed, data(increment)), `{"matched":297,"changed":297}`)

	mixed := l.creating(`"points":"few"`, `"points":1`, `"points":"many"`)
	ann.refused(t, "create_objects", object(mixed), security.InvalidArgument, "leave out rows[0], rows[2].")
	ann.refused(t, "delete_objects", object(l.byIDs(l.ids[0], l.ids[150])), security.AccessDenied, "All 2 rows")
	many := w.lot(t, "Task", 600, stack.Object{"ACL": stack.ReadableBy("*")})
	ann.refused(t, "delete_objects", many.args(), security.AccessDenied, "At least 250 of the 600 rows")
}

func TestAChangeOfWhichEveryRowFailsSaysSo(t *testing.T) {
	w := onMongoDB(t)
	l := w.lot(t, "Tidy", 2, nil)
	w.annUnder(t, w.config()).call(t, "update_objects", l.args(data(`{"title":"forbidden"}`)),
		`{"changed":0,"failed":2,"note":"The change failed: no row was changed."}`)
}

func TestEachQuestionTellsARowWithNoTitleByItsTexts(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	var asked []agent.Proposal
	ann.approver = answering(agent.Approved, &asked, nil)
	l := w.lot(t, "Task", 1, stack.Object{"title": nil})
	change := ann.call(t, "update_objects", l.args(data(increment)), `{"changed":1}`)
	ann.call(t, "undo_change", undoOf(change), `{"changed":1}`)
	ann.call(t, "call_method", l.row(0, `"method_name":"bump"`), `{}`)
	if len(asked) != 3 {
		t.Fatalf("%d questions were asked", len(asked))
	}
	for _, question := range asked {
		if !strings.Contains(question.Message, "The row with lot “"+l.name) {
			t.Errorf("the question is %s", question.Message)
		}
	}
}

func TestAWhereThatAsksNothingIsRefused(t *testing.T) {
	w := onMongoDB(t)
	ann := w.annUnder(t, w.config())
	for _, where := range []string{
		`{}`, `"{}"`, `null`, `""`, `{"$and":[]}`, `{"$and":[{}]}`, `{"$or":[{}]}`, `{"$or":[{"points":1},{}]}`,
		`{"$nor":[]}`, `{"$or":[]}`, `{"$and":[{"$and":[{}]}]}`, `{"title":{}}`, `{"title":{"$nin":[]}}`,
		`{"$nor":[{"title":{"$in":[]}}]}`,
	} {
		got, err := ann.try(t.Context(), "delete_objects", `{"class_name":"Tidy","dry_run":true,"where":`+where+`}`)
		if err == nil && (where != `{"$or":[]}` || got.Get("matched").Int() > 0) {
			t.Errorf("%s was taken: %s", where, got.Raw)
		}
	}
	ann.call(t, "delete_objects", `{"class_name":"Tidy","dry_run":true,"where":{"objectId":{"$exists":true}}}`, `{}`)
}

func TestTheToolsNeedTheirSwitchesAndTier(t *testing.T) {
	w := onMongoDB(t)
	l := w.lot(t, "Task", 2, nil)
	admit(t, newApp(t, w.config()), w.ann, writer).refused(t, "delete_objects", l.args(), security.PermissionDenied)
	config := w.config()
	config.Allow = []agent.Switch{agent.WriteTools, agent.RawCRUD}
	config.UndoWindow = 0
	ann := w.annUnder(t, config)
	ann.refused(t, "update_objects", l.args(data(increment)), security.AccessDenied, "bulk")
	ann.refused(t, "list_changes", `{}`, security.InvalidArgument, "undo_window")
	ann.call(t, "update_object", l.row(0, data(increment)), `{"change_id":null}`)
}

func TestARowThatOnlyReadsIsRefusedBeforeAnyoneIsAsked(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.RequireApproval = []agent.Tier{agent.Write, agent.Admin}
		config.Policy.Classes["Task"] = security.ClassPolicy{Fields: []string{"lot", "points"}}
		ann := w.annUnder(t, config)
		for _, class := range []string{"Task", "Masked"} {
			l := w.lot(t, class, 1, stack.Object{"ACL": stack.ReadableBy("*")})
			ann.refused(t, "update_object", l.row(0, data(increment)), security.AccessDenied)
			ann.refused(t, "delete_object", l.row(0), security.AccessDenied)
			ann.refused(t, "update_objects", l.args(data(increment)), security.AccessDenied)
		}
	})
}

func TestAnApprovalBindsTheRowsThatWereShown(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	const want = `{"status":"done","matched":8,"changed":6,"skipped":2,"skipped_rows.#":2}`
	meanwhile := func(l *lot) {
		l.edit(t, 0, stack.Object{"title": "Edited"})
		harness.Check(t, w.Master().Delete(t.Context(), "Task", l.ids[1]))
		w.Create(t, "Task", stack.Object{"lot": l.name, "points": 0})
	}

	l := w.lot(t, "Task", 8, nil)
	var asked []agent.Proposal
	ann.approver = answering(agent.Approved, &asked, func() { meanwhile(l) })
	ann.call(t, "update_objects", l.args(data(increment)), want)
	l.wantCount(t, 6, `"points":1`)
	if len(asked) != 1 || !strings.Contains(asked[0].Message, "8 tasks") {
		t.Errorf("the questions were %+v", asked)
	}

	// By a link, the answer comes with a repeat of the call.
	l = w.lot(t, "Task", 8, nil)
	var shown string
	ann.approver = func(_ context.Context, proposal agent.Proposal) agent.Verdict {
		if proposal.Digest == shown {
			return agent.Verdict{Outcome: agent.Approved}
		}
		shown = proposal.Digest
		return agent.Verdict{Outcome: agent.Deferred, Reason: "Open the link."}
	}
	ann.refused(t, "update_objects", l.args(data(increment)), security.ApprovalDenied)
	meanwhile(l)
	ann.call(t, "update_objects", l.args(data(increment)), want)
	l.wantCount(t, 6, `"points":1`)
}

func TestARowThatParseServerRefusesFailsAlone(t *testing.T) {
	w := onMongoDB(t)
	l := w.lot(t, "Tidy", 0, nil)
	args := object(l.creating(`"title":"a"`, `"title":"forbidden"`, `"title":"b"`))
	got := w.annUnder(t, w.config()).call(t, "create_objects", args,
		`{"status":"done","changed":2,"failed":1,"unknown":0,"failed_rows.0.row":1}`)
	if !strings.Contains(got.Raw, "That title is not allowed") {
		t.Errorf("no reason in %s", got.Raw)
	}
}

// The second batch is held up on its way, as one is that Parse Server has yet to get to.
func TestABatchThatIsStillInFlightIsNotSentAgain(t *testing.T) {
	w := onMongoDB(t)
	var batches atomic.Int32
	late := make(chan func(http.ResponseWriter), 1)
	config := w.config()
	config.ServerURL = w.through(t, func(out http.ResponseWriter, pass func(http.ResponseWriter)) {
		if batches.Add(1) != 2 {
			pass(out)
			return
		}
		late <- pass
		out.WriteHeader(http.StatusGatewayTimeout)
	})
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := w.annUnder(t, config)
	var asked []agent.Proposal
	ann.approver = answering(agent.Approved, &asked, nil)
	l := w.lot(t, "Task", 120, nil)

	first := ann.call(t, "update_objects", l.args(data(increment)), `{"status":"interrupted"}`)
	unknown := first.Get("unknown").Int()
	// A call that had no key is carried on by its change_id.
	again := l.args(data(increment), key(first.Get("change_id").Str))
	ann.call(t, "update_objects", again,
		fmt.Sprintf(`{"status":"done","changed":%d,"unknown":%d,"unknown_rows.#":%[2]d}`, 120-unknown, unknown))
	(<-late)(httptest.NewRecorder())
	l.wantCount(t, 120, `"points":1`)
	ann.call(t, "update_objects", again, `{"status":"done","changed":120,"unknown":0,"replayed":true}`)
	if len(asked) != 1 || unknown == 0 {
		t.Errorf("asked %d times, with %d rows unknown", len(asked), unknown)
	}
	ann.call(t, "undo_change", undoOf(first), `{"changed":120}`)
	l.wantCount(t, 120, `"points":0`)
}

func TestRowsWhoseAnswerIsLostAreReadOrReported(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.ServerURL = w.through(t, func(out http.ResponseWriter, pass func(http.ResponseWriter)) {
		pass(httptest.NewRecorder())
		out.WriteHeader(http.StatusBadGateway)
	})
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 3, nil)
	ann.call(t, "update_objects", l.args(data(increment)), `{"status":"done","changed":3,"unknown":0}`)
	create := object(l.creating(`"points":1`, `"points":1`), key("k"))
	for range 2 {
		ann.call(t, "create_objects", create, `{"changed":0,"unknown":2,"unknown_rows":[{"row":0},{"row":1}]}`)
	}
	l.wantCount(t, 5, `"points":1`)
	ann.call(t, "delete_objects", l.args(), `{"status":"done","changed":5,"unknown":0}`)
}

func TestBatchesShrinkToParseServersLimit(t *testing.T) {
	limits := map[string]any{"requestComplexity": map[string]int{"batchRequestLimit": 8}}
	w := &world{App: harness.NewApp(t, stack.ParseOptions{Version: stack.NewestParse, Extra: limits})}
	w.ann = w.User(t, "ann")
	l := w.lot(t, "Task", 30, nil)
	w.annUnder(t, w.config()).call(t, "update_objects", l.args(data(increment)), `{"status":"done","changed":30}`)
	l.wantCount(t, 30, `"points":1`)
}

func TestABatchThatIsRateLimitedIsSentLater(t *testing.T) {
	w := onMongoDB(t)
	var batches atomic.Int32
	config := w.config()
	config.ServerURL = w.through(t, func(out http.ResponseWriter, pass func(http.ResponseWriter)) {
		if batches.Add(1) > 1 {
			pass(out)
			return
		}
		http.Error(out, `{"code":100,"error":"Too many requests."}`, http.StatusBadRequest)
	})
	l := w.lot(t, "Task", 4, nil)
	w.annUnder(t, config).call(t, "update_objects", l.args(data(increment)), `{"status":"done","changed":4}`)
	l.wantCount(t, 4, `"points":1`)
}

func TestWorkOutlastsACallerWhoLeaves(t *testing.T) {
	w := onMongoDB(t)
	ann := w.annUnder(t, w.config())
	l := w.lot(t, "Task", 160, nil)
	args := l.args(data(increment), key("k"))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	result, err := ann.Execute(ctx, agent.Request{
		Tool: "update_objects", Arguments: json.RawMessage(args), Progress: func(int, int) { leave() },
	})
	if err != nil || gjson.GetBytes(result, "status").Str != "running" {
		t.Fatalf("got %s, %v", result, err)
	}
	ann.call(t, "update_objects", args, `{"status":"done","changed":160,"replayed":true}`)
	l.wantCount(t, 160, `"points":1`)
}

func TestAToolOrProfileKeepsItsNameUntilTheOptionIsSet(t *testing.T) {
	config := onMongoDB(t).config()
	own := func(context.Context, *agent.Call) (any, error) { return map[string]bool{"own": true}, nil }
	config.Tools = append(config.Tools, &agent.Tool{Name: "update_objects", Run: own})
	config.Profiles = map[string][]string{"list_changes": {"whoami"}}
	if _, err := agent.NewApp(config); err == nil {
		t.Error("a tool that is switched on gave up its name")
	}
	config.Allow = nil
	config.UndoWindow = 0
	onMongoDB(t).annUnder(t, config).call(t, "update_objects", `{}`, `{"own":true}`)
}
