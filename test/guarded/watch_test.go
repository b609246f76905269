package guarded

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const marks = "parse://Mark/count"

// A watcher is ann, subscribed to a class with triggers and to Mark, which has none.
type watcher struct {
	*world
	stream harness.Stream
	uri    string
}

var sharedLive = harness.Shared(func(tb testing.TB) string {
	w := sharedWorld(tb)
	// The handler would learn of a later class only after cache_ttl.
	w.app.CreateClass(tb,
		stack.Class{Name: "Mark"},
		stack.Class{Name: "Backlog", Fields: stack.Fields{"team": stack.String}})
	live := fmt.Sprintf("client_key %s\nlive_query_url %s\n", w.app.ClientKey, w.app.LiveQueryURL)
	return harness.Serve(tb, w.app, w.mongoURI()+live+agents)
})

func watch(t *testing.T, class string) watcher {
	w := watcher{world: sharedWorld(t), uri: "parse://" + class + "/samples"}
	ann := harness.Caller{URL: sharedLive(t), Token: w.ann.SessionToken}.InSession(t)
	w.stream = ann.Listen(t)
	for _, uri := range []string{w.uri, marks} {
		ann.RPC(t, "resources/subscribe", fmt.Sprintf(`{"uri": %q}`, uri)).Decode(t, new(struct{}))
	}
	return w
}

func (w watcher) wantUpdate(t *testing.T, uri string) {
	t.Helper()
	if got := gjson.GetBytes(w.stream.Next(t).Params, "uri").Str; got != uri {
		t.Fatalf("got an update of %s, want one of %s", got, uri)
	}
}

// wantSilence leaves time for an update, and then causes one that must be the first.
func (w watcher) wantSilence(t *testing.T) {
	t.Helper()
	time.Sleep(1500 * time.Millisecond)
	w.app.Create(t, "Mark", stack.Object{})
	w.wantUpdate(t, marks)
}

func (w watcher) remove(t *testing.T, class, id string) {
	t.Helper()
	harness.Check(t, w.app.Master().Delete(t.Context(), class, id))
}

func TestSubscriptionsIgnoreWhatTriggersHide(t *testing.T) {
	sharedWorld(t).app.Create(t, "Feed",
		stack.Object{"objectId": "mine", "team": "a", "title": "old", "note": "x", "draft": false},
		stack.Object{"objectId": "spare", "team": "a"},
		stack.Object{"objectId": "theirs", "team": "b"})
	w := watch(t, "Feed")

	w.app.Create(t, "Feed", stack.Object{"team": "b"}, stack.Object{"objectId": "draft", "team": "a", "draft": true})
	w.update(t, "Feed", "draft", stack.Object{"title": secret})
	w.update(t, "Feed", "mine", stack.Object{"note": secret})
	w.remove(t, "Feed", "theirs")
	w.wantSilence(t)

	w.update(t, "Feed", "mine", stack.Object{"title": "new"})
	w.wantUpdate(t, w.uri)
	w.update(t, "Feed", "draft", stack.Object{"draft": false})
	w.wantUpdate(t, w.uri)
	w.update(t, "Feed", "mine", stack.Object{"team": "b"})
	w.wantUpdate(t, w.uri)
	w.remove(t, "Feed", "spare")
	w.wantUpdate(t, w.uri)

	w.remove(t, "Feed", "mine")
	w.wantSilence(t)
}

func TestSubscriptionsCountRowsPastThoseThatTheyRemember(t *testing.T) {
	sharedLive(t)
	app := sharedWorld(t).app
	app.Create(t, "Backlog", stack.Object{"objectId": "oldest", "team": "a"})
	app.Create(t, "Backlog", stack.Object{"objectId": "theirs", "team": "b"})
	rows := make([]stack.Object, 1000)
	for i := range rows {
		rows[i] = stack.Object{"team": "a"}
	}
	app.Create(t, "Backlog", rows...)
	w := watch(t, "Backlog")

	w.remove(t, "Backlog", "theirs")
	w.wantSilence(t)
	w.remove(t, "Backlog", "oldest")
	w.wantUpdate(t, w.uri)
}
