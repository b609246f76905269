package approval

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestARowEditedDuringTheWaitIsLeftAlone(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		k := newTask(t)
		edit := func(ctx context.Context) error {
			return k.app.Master().Update(ctx, "Task", k.id, stack.Object{"status": "urgent"})
		}
		k.wantOutcome(t, k.close(t, connect(t, sharedCaddy(t), k.ann, version, acceptsAfter(t, edit))), "the data")
	})
}

func TestAnApprovalSurvivesAReloadAndObeysIt(t *testing.T) {
	caddy := harness.StartCaddy(t, site(t, gatedWriters))
	reloadTo := func(policy string) func(context.Context) error {
		caddyfile := site(t, policy)
		return func(ctx context.Context) error { return caddy.Reload(ctx, caddyfile) }
	}
	inBothEras(t, func(t *testing.T, version string) {
		for name, test := range map[string]struct{ policy, code string }{
			"an unrelated change": {gatedWriters + "max_streams 99", ""},
			"a lower tier": {
				strings.Replace(gatedWriters, "permissions write", "permissions readonly", 1), "permission_denied",
			},
			"a closed switch": {strings.Replace(gatedWriters, " raw_crud", "", 1), "access_denied"},
			"a new row filter": {
				strings.Replace(gatedWriters, "permissions write",
					"permissions write\nfilter Task `{\"edits\": 5}`", 1),
				"parse_error",
			},
			"a hidden class": {gatedWriters + "class Task {\nhidden\n}", "access_denied"},
		} {
			t.Run(name, func(t *testing.T) {
				k := newTask(t)
				harness.Check(t, reloadTo(gatedWriters)(t.Context()))
				got := k.close(t, connect(t, caddy, k.ann, version, acceptsAfter(t, reloadTo(test.policy))))
				if test.code == "" {
					k.wantOutcome(t, got, "")
					return
				}
				got.WantError(t, test.code)
				k.wantEdits(t, 0)
			})
		}
		t.Run("a no outlasts the need to ask", func(t *testing.T) {
			k, lift := newTask(t), reloadTo(strings.Replace(gatedWriters, "require_approval write", "", 1))
			harness.Check(t, reloadTo(gatedWriters)(t.Context()))
			declineAndLift := func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "decline"}, lift(ctx)
			}
			k.wantOutcome(t, k.close(t, connect(t, caddy, k.ann, version, declineAndLift)), "rejected")
		})
	})
}

func TestAnAnswerAfterTheTimeoutRunsNothing(t *testing.T) {
	const timeout = time.Second
	caddy := harness.StartCaddy(t, site(t, gatedWriters+"approval_timeout "+timeout.String()))

	t.Run(statelessVersion, func(t *testing.T) {
		k := newTask(t)
		dawdle := func(context.Context) error { time.Sleep(timeout); return nil }
		session := connect(t, caddy, k.ann, statelessVersion, acceptsAfter(t, dawdle))
		k.wantOutcome(t, k.close(t, session), "nobody answered in time")
	})
	t.Run(sessionVersion, func(t *testing.T) {
		k, withdrawn := newTask(t), make(chan struct{})
		acceptLate := func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			<-ctx.Done()
			close(withdrawn)
			return yes, nil
		}
		session := connect(t, caddy, k.ann, sessionVersion, acceptLate)
		got := k.close(t, session)
		receive(t, "the client to close the question", withdrawn)
		harness.Check(t, session.Close()) // which waits until the answer has been sent
		k.wantOutcome(t, got, "nobody answered in time")
	})
}

func TestLoggingOutDuringTheWaitRunsNothing(t *testing.T) {
	k := newTask(t)
	leaving, err := k.app.Anonymous().SignUp(t.Context(), "leaver", "password", nil)
	harness.Check(t, err)
	elsewhere, err := k.app.Anonymous().LogIn(t.Context(), "leaver", "password")
	harness.Check(t, err)
	call := startCall(t, sharedCaddy(t), leaving, k)
	harness.Check(t, k.app.As(leaving.SessionToken).LogOut(t.Context()))

	samePrincipal := call.caller
	samePrincipal.Token = elsewhere.SessionToken
	call.answer(t, samePrincipal)
	k.wantOutcome(t, call.result(t), "your credential ended")
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(harness.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
