package live

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func startWatch(t *testing.T, a *agent.Agent) (*agent.Watch, *atomic.Int32) {
	t.Helper()
	changes := new(atomic.Int32)
	watch, err := a.Watch(t.Context(), request("Post", changes))
	harness.Check(t, err)
	t.Cleanup(watch.Stop)
	return watch, changes
}

func awaitChange(t *testing.T, changes *atomic.Int32) {
	t.Helper()
	harness.Eventually(t, "a change", func() bool { return changes.Load() > 0 })
}

func TestARenewalMissesNothing(t *testing.T) {
	app := sharedApp(t)
	factory := define(t, app, app.ClientKey)
	t.Run("in a tenant that was gained before it", func(t *testing.T) {
		watch, changes := startWatch(t, admit(t, factory, agent.PublicScope(), "held"))
		app.Create(t, "Post", stack.Object{"org": stack.Pointer("Org", "gained")})
		harness.Check(t, watch.Renew(t.Context(), admit(t, factory, agent.PublicScope(), "held", "gained")))
		awaitChange(t, changes)
	})
	t.Run("in a gap that a reload ends", func(t *testing.T) {
		link, url := harness.LinkTo(t, app.LiveQueryURL)
		watch, changes := startWatch(t, admit(t, defineAt(t, app, url, app.ClientKey), agent.PublicScope(), "held"))
		link.Set(harness.LinkDown)
		app.Create(t, "Post", stack.Object{"org": stack.Pointer("Org", "held")})
		harness.Check(t, watch.Renew(t.Context(), admit(t, factory, agent.PublicScope(), "held")))
		awaitChange(t, changes)
	})
}

func TestAnAppWithATriggerAndNoKeyPairs(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{
		LiveQueryClasses: []string{"Post"},
		Cloud:            "testdata/cloud.js",
		Extra:            map[string]any{"liveQueryServerOptions": struct{}{}},
	})
	app.CreateClass(t,
		stack.Class{Name: "Post", Fields: stack.Fields{"org": stack.PointerTo("Org"), "archived": stack.Boolean}})
	factory := define(t, app, "")
	_, changes := startWatch(t, admit(t, factory, agent.SessionScope(app.User(t, "ann").SessionToken), "a"))

	banned := admit(t, factory, agent.SessionScope(app.User(t, "banned").SessionToken), "a")
	_, err := banned.Watch(t.Context(), request("Post", changes))
	if err == nil || security.AsError(err).Code != security.ParseError {
		t.Errorf("the trigger's refusal came as %v", err)
	}
	master := admit(t, factory, agent.MasterScope(), "a")
	_, err = master.Watch(t.Context(), request("Post", changes))
	if err == nil || !strings.Contains(err.Error(), "not set up correctly") {
		t.Errorf("a master who would hear only of public rows got %v", err)
	}
	if changes.Load() != 0 {
		t.Error("another's refusal woke Ann")
	}
	app.Create(t, "Post", stack.Object{"org": stack.Pointer("Org", "a")})
	awaitChange(t, changes)
}
