package callers

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const crowdTTL = time.Second

// A crowd is an app whose users hold a tangle of roles. The maps are the truth to compare with.
type crowd struct {
	*harness.App
	users []stack.User
	// holders has the roles that hold a user or a role. Each role's id is its name.
	holders map[string][]string
}

func newCrowd(t *testing.T, opts stack.ParseOptions) *crowd {
	const users, tangled, chained = 60, 15, 14
	c := &crowd{App: harness.NewApp(t, opts), holders: map[string][]string{}}
	var roles []string
	for n := range tangled + chained {
		roles = append(roles, fmt.Sprintf("r%d", n))
		c.Role(t, stack.Role{Name: roles[n], ID: roles[n]})
	}
	random := rand.New(rand.NewPCG(21, 1))
	for n := range users {
		c.users = append(c.users, c.User(t, fmt.Sprintf("user%d", n)))
		for _, role := range random.Perm(tangled)[:n%4] {
			c.link(t, roles[role], "users", "_User", c.users[n].ID)
		}
	}
	for range tangled {
		c.link(t, roles[random.IntN(tangled)], "roles", "_Role", roles[random.IntN(tangled)])
	}
	// This chain is longer than a batch follows.
	c.link(t, roles[tangled], "users", "_User", c.users[0].ID)
	for n := tangled + 1; n < len(roles); n++ {
		c.link(t, roles[n], "roles", "_Role", roles[n-1])
	}
	c.deleteRole(t, roles[0])
	return c
}

func (c *crowd) link(t *testing.T, role, field, class, member string) {
	harness.Check(t, c.Master().Update(t.Context(), "_Role", role, object{field: stack.AddRelation(class, member)}))
	c.holders[member] = append(c.holders[member], role)
}

func (c *crowd) deleteRole(t *testing.T, role string) {
	harness.Check(t, c.Master().Delete(t.Context(), "_Role", role))
	for member, roles := range c.holders {
		c.holders[member] = slices.DeleteFunc(roles, func(held string) bool { return held == role })
	}
}

func (c *crowd) rolesOf(user stack.User) []string {
	var held []string
	for next := slices.Clone(c.holders[user.ID]); len(next) > 0; next = next[1:] {
		if !slices.Contains(held, next[0]) {
			held = append(held, next[0])
			next = append(next, c.holders[next[0]]...)
		}
	}
	slices.Sort(held)
	return held
}

func factoryOf(t *testing.T, app *harness.App, config agent.Config) *agent.Factory {
	config.ServerURL, config.AppID = app.URL, app.AppID
	config.Tools = tools.Builtin()
	config.Logger = slog.New(slog.DiscardHandler)
	served, err := agent.NewApp(config)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, served.Close()) })
	factory, err := served.Define(agent.Definition{Name: "user"})
	harness.Check(t, err)
	return factory
}

// admitAll admits everyone at once, and checks who each is taken for.
func (c *crowd) admitAll(t *testing.T, factory *agent.Factory, scopeOf func(stack.User) agent.Scope, gone ...int) {
	t.Helper()
	var all sync.WaitGroup
	for n, user := range c.users {
		all.Go(func() {
			admitted, err := factory.Admit(t.Context(), agent.Caller{Scope: scopeOf(user)})
			switch {
			case slices.Contains(gone, n):
				if !errors.Is(err, agent.ErrUnauthenticated) {
					t.Errorf("%s is gone, and got %v", user.Username, err)
				}
			case err != nil:
				t.Errorf("%s: %v", user.Username, err)
			case admitted.Identity().UserID != user.ID || !slices.Equal(admitted.Identity().Roles, c.rolesOf(user)):
				t.Errorf("%s is %+v, want %s with %v", user.Username, admitted.Identity(), user.ID, c.rolesOf(user))
			}
		})
	}
	all.Wait()
}

// wantRolesInOneBatch checks that only the user with the long chain is left to be looked up alone.
func (c *crowd) wantRolesInOneBatch(t *testing.T) {
	client, err := parse.New(parse.Config{ServerURL: c.URL, AppID: c.AppID, MasterKey: c.MasterKey})
	harness.Check(t, err)
	defer client.Close()
	var ids []string
	for _, user := range c.users {
		ids = append(ids, user.ID)
	}
	found, err := client.RolesOfEach(t.Context(), ids)
	if _, hasChain := found[ids[0]]; err != nil || hasChain || len(found) != len(ids)-1 {
		t.Errorf("got the roles of %d users: %v", len(found), err)
	}
}

func bySession(user stack.User) agent.Scope { return agent.SessionScope(user.SessionToken) }

// revoke ends the sessions of users 1 to 3, each in another way, and changes others' roles.
func (c *crowd) revoke(t *testing.T) {
	ctx := t.Context()
	harness.Check(t, c.Master().Delete(ctx, "_User", c.users[1].ID))
	harness.Check(t, c.As(c.users[2].SessionToken).LogOut(ctx))
	expireSession(t, c.App, c.users[3], time.Now().Add(-time.Minute))
	c.deleteRole(t, c.holders[c.users[7].ID][0])
	c.link(t, "r20", "users", "_User", c.users[8].ID)
}

func expireSession(t *testing.T, app *harness.App, user stack.User, at time.Time) {
	rows, err := app.Master().Find(t.Context(), "_Session", stack.Query{Where: object{"user": user.Pointer()}})
	harness.Check(t, err)
	id, _ := rows[0]["objectId"].(string)
	harness.Check(t, app.Master().Update(t.Context(), "_Session", id, object{"expiresAt": stack.Date(at)}))
}

func TestACrowdIsLookedUpTogetherAndEachGetsTheirOwn(t *testing.T) {
	deployments := map[string]func(*testing.T) stack.ParseOptions{
		"maxLimit": func(*testing.T) stack.ParseOptions { return stack.ParseOptions{Extra: object{"maxLimit": 25}} },
		"Parse 6":  func(*testing.T) stack.ParseOptions { return stack.ParseOptions{Version: "6.5"} },
		"PostgreSQL": func(t *testing.T) stack.ParseOptions {
			return stack.ParseOptions{DatabaseURI: harness.NewPostgres(t).URI}
		},
	}
	for name, options := range deployments {
		t.Run(name, func(t *testing.T) {
			c := newCrowd(t, options(t))
			var alone atomic.Int64
			counted := c.Behind(t, func(r *http.Request) bool {
				if strings.HasSuffix(r.URL.Path, "/me") {
					alone.Add(1)
				}
				return true
			})
			factory := factoryOf(t, counted, agent.Config{MasterKey: c.MasterKey, CacheTTL: crowdTTL})
			c.admitAll(t, factory, bySession)
			time.Sleep(crowdTTL)
			alone.Store(0)
			c.admitAll(t, factory, bySession)
			if alone.Load() > 0 {
				t.Errorf("%d callers were looked up alone", alone.Load())
			}
			c.wantRolesInOneBatch(t)
			c.revoke(t)
			time.Sleep(crowdTTL)
			c.admitAll(t, factory, bySession, 1, 2, 3)
		})
	}
}

func TestACrowdIsLookedUpInTheDatabase(t *testing.T) {
	c := newCrowd(t, stack.ParseOptions{})
	var requests atomic.Int64
	counted := c.Behind(t, func(*http.Request) bool { return requests.Add(1) > 0 })
	factory := factoryOf(t, counted, agent.Config{MongoURI: c.DatabaseURI, CacheTTL: crowdTTL})
	// A user who was edited just now is confirmed at every look-up.
	time.Sleep(5 * time.Second)
	byID := func(user stack.User) agent.Scope { return agent.UserScope(user.ID) }
	c.admitAll(t, factory, bySession)
	c.admitAll(t, factory, byID)
	time.Sleep(crowdTTL)
	requests.Store(0)
	began := time.Now()
	c.admitAll(t, factory, bySession)
	if got, spare := requests.Load(), 25+5*time.Since(began).Seconds(); got == 0 || float64(got) > spare {
		t.Errorf("Parse Server was asked again about %d of %d users", got, len(c.users))
	}
	c.revoke(t)
	// Parse Server has the last word on a token, and its own cache lasts five seconds.
	time.Sleep(5 * time.Second)
	c.admitAll(t, factory, bySession, 1, 2, 3)
	c.admitAll(t, factory, byID, 1)
}

func TestRolesAreRightWhereThePairsCannotBeRead(t *testing.T) {
	c := newCrowd(t, stack.ParseOptions{})
	for name, hide := range map[string]func(*http.Request) bool{
		"refused": func(*http.Request) bool { return false },
		"empty": func(r *http.Request) bool {
			r.URL.RawQuery = "limit=0"
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			hidden := c.Behind(t,
				func(r *http.Request) bool { return !strings.Contains(r.URL.Path, "_Join") || hide(r) })
			c.admitAll(t, factoryOf(t, hidden, agent.Config{MasterKey: c.MasterKey}), bySession)
		})
	}
}

func TestTheEndOfASessionCountsAsSoonAsItIsKnown(t *testing.T) {
	w := sharedWorld(t)
	factory := factoryOf(t, w.App, agent.Config{MasterKey: w.MasterKey, CacheTTL: time.Hour})
	admit := func(user stack.User) (*agent.Agent, error) {
		return factory.Admit(t.Context(), agent.Caller{Scope: bySession(user)})
	}

	expiring := w.User(t, "expiring")
	expiry := time.Now().Add(3 * time.Second)
	expireSession(t, w.App, expiring, expiry)
	_, err := admit(expiring)
	harness.Check(t, err)

	leaving := w.User(t, "leaving")
	admitted, err := admit(leaving)
	harness.Check(t, err)
	harness.Check(t, w.As(leaving.SessionToken).LogOut(t.Context()))
	read := agent.Request{Tool: "query_class", Arguments: []byte(`{"class_name": "Doc"}`)}
	if _, err := admitted.Execute(t.Context(), read); err == nil {
		t.Error("Parse Server served a session that has ended")
	}

	time.Sleep(time.Until(expiry))
	for _, user := range []stack.User{expiring, leaving} {
		if _, err := admit(user); !errors.Is(err, agent.ErrUnauthenticated) {
			t.Errorf("%s got %v", user.Username, err)
		}
	}
}
