package commands

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	javascriptKey = "key-of-the-web-app"
	withKey       = "javascript_key " + javascriptKey + "\n"
)

// agency is an app with no ACLs, whose only client key is a javascriptKey. kim works for acme, and
// lee has no profile.
type agency struct {
	*harness.App
	kim, lee stack.User
}

var sharedAgency = harness.Shared(func(tb testing.TB) agency {
	a := agency{App: harness.NewApp(tb, stack.ParseOptions{
		Cloud: "testdata/agency.js", LiveQueryClasses: []string{"Memo"},
		Extra: map[string]any{
			"javascriptKey":   javascriptKey,
			"dotNetKey":       "key-of-dotnet",
			"protectedFields": map[string]map[string][]string{"Company": {"*": {"margin"}}},
			"liveQueryServerOptions": map[string]map[string]string{
				"keyPairs": {"javascriptKey": javascriptKey, "windowsKey": "key-of-dotnet"},
			},
		},
	})}
	a.kim, a.lee = a.User(tb, "kim"), a.User(tb, "lee")
	acme, zenith := stack.Pointer("Company", "acme"), stack.Pointer("Company", "zenith")
	a.Create(tb, "Company", stack.Object{"objectId": "acme", "margin": 3}, stack.Object{"objectId": "zenith"})
	a.Create(tb, "Profile", stack.Object{"user": a.kim.Pointer(), "company": acme})
	a.Create(tb, "Ticket", stack.Object{"company": acme}, stack.Object{"company": zenith})
	a.Create(tb, "Contract", stack.Object{"client": acme, "url": "u"})
	a.Create(tb, "Memo",
		stack.Object{"editor": a.lee.Pointer(), "owner": a.kim.Pointer(), "text": "kim's"},
		stack.Object{"editor": a.kim.Pointer(), "owner": a.lee.Pointer(), "text": "lee's"})
	a.Create(tb, "Diary", stack.Object{"owner": a.kim.Pointer(), "ACL": stack.ACL{a.kim.ID: {Read: true}}})
	return a
})

const ownMemos = "filter Memo `{\"owner\": \"{parse_mcp.user_id}\"}`"

func TestInitSaysWhatGuardsEachClassAndItsLinesWork(t *testing.T) {
	a, dir := sharedAgency(t), t.TempDir()
	env := []string{"PARSE_MASTER_KEY=" + a.MasterKey, "PARSE_JAVASCRIPT_KEY=" + javascriptKey}
	args := []string{"parse-mcp", "init", "--server-url", a.URL, "--app-id", a.AppID}
	run(t, dir, env[:1], args...).want(t, 1, "PARSE_JAVASCRIPT_KEY to its javascriptKey")
	printed := run(t, dir, env, args...).want(t, 0,
		"javascript_key {env.PARSE_JAVASCRIPT_KEY}",
		"# Ticket has a beforeFind trigger", "# Contract has an afterFind trigger",
		"protectedFields hides from the public: margin", "anyone can read all of Memo",
		"# "+ownMemos, "# tenant_from Profile user company", "# tenant_scope client",
	)
	printed.lacks(t, javascriptKey, "all of Diary", "filter Diary", "all of Ticket")
	harness.Check(t, os.WriteFile(filepath.Join(dir, "Caddyfile"), []byte(printed.stdout), 0o600))
	run(t, dir, env, "validate", "--config", "Caddyfile").want(t, 0).lacks(t, "not formatted")

	taken := regexp.MustCompile(`# (filter|tenant_from|tenant_scope) `).ReplaceAllString(printed.stdout, "$1 ")
	_, site, _ := strings.Cut(taken, "bind 127.0.0.1")
	caddy := harness.StartCaddy(t, "http://127.0.0.1:{$PORT} {"+site, env...)
	kim := harness.Caller{URL: caddy.URL + "/mcp", Token: a.kim.SessionToken}
	for _, class := range []string{"Memo", "Ticket", "Contract"} {
		if got := countOf(t, kim, class); got != 1 {
			t.Errorf("kim counts %d rows of %s, want 1", got, class)
		}
	}
	kim.Token = "r:wrong"
	kim.RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
}

func countOf(t *testing.T, caller harness.Caller, class string) int {
	t.Helper()
	var counted struct{ Count int }
	caller.Call(t, "count_objects", map[string]string{"class_name": class}).Decode(t, &counted)
	return counted.Count
}

func (a agency) run(t *testing.T, body string, args ...string) outcome {
	t.Helper()
	o := on(t, harness.Handler(a.App, withKey+body), args...)
	o.lacks(t, a.MasterKey, javascriptKey, a.kim.SessionToken)
	return o
}

func TestCheckSaysWhatAnAppWithNoACLsExposes(t *testing.T) {
	a := sharedAgency(t)
	a.run(t, members(), "check", "--user", "kim").want(t, 0,
		"warning class Memo: anyone can read all of it", "put in agent members: "+ownMemos,
		"class Contract: anyone can read all of it, unless a trigger drops rows", "put tenant_scope client in",
		"note class Company: anyone can read all of it", "protectedFields hides margin",
		"The agent's line is: tenant_from Profile user company",
		"Diary (1 row), Memo (2 rows), Profile (1 row), Ticket (1 row)",
	).lacks(t, "class Diary:", "class Ticket:")

	narrowed := members("classes Memo Contract", ownMemos, "tenant_from Profile user company") +
		class("Contract", "tenant_scope client")
	a.run(t, narrowed, "check", "--user", "kim").want(t, 0,
		"users can create and update rows of Profile", "gives kim Contract (1 row), Memo (1 row)",
	).lacks(t, "can read all")
	a.run(t, members("tenant_from _User objectId username"), "check").want(t, 0, "a beforeSave on _User")

	a.CreateClass(t, stack.Class{Name: "Seat", CLP: stack.ReadOnly("*"), Fields: stack.Fields{
		"holder": stack.PointerTo("_User"), "firm": stack.String,
	}})
	a.run(t, members("tenant_from Seat holder firm"), "check").want(t, 0, "Users cannot write to Seat")
}

func TestCheckFailsWhereNobodyCanBeServed(t *testing.T) {
	a := sharedAgency(t)
	scoped := class("Contract", "tenant_scope client")
	a.run(t, members("tenant_from Profile user firm"), "check").want(t, 1, "class Profile has no column firm")
	a.run(t, members("classes Contract")+scoped, "check").
		want(t, 1, "agent members can give no caller any class: Contract (scoped by tenant")
	a.run(t, members("classes Contract", "tenant_from Profile user company")+scoped, "check", "--user", "lee").
		want(t, 1, "denies lee Contract", "No agent can give lee any class")

	database := "mongo_uri " + a.DatabaseURI + "\n"
	a.run(t, database+tokenAgent("desk", "scope user {header.User}", "classes Ticket Diary"), "check").
		want(t, 0, "agent desk has no Parse session", "a find trigger: Ticket.")
	a.run(t, database+tokenAgent("desk", "scope user {header.User}", "classes Ticket"), "check").
		want(t, 1, "agent desk can give no caller any class")
	a.run(t, database+tokenAgent("desk", "scope user "+a.kim.ID), "describe").
		want(t, 0, "Ticket class Ticket has a beforeFind trigger")
}

func TestEitherSDKKeyServesRESTAndLiveQuery(t *testing.T) {
	a := sharedAgency(t)
	body := "live_query_url " + a.LiveQueryURL + "\n" + members("classes Diary")
	for _, key := range []string{withKey, "dotnet_key key-of-dotnet\n"} {
		on(t, harness.Handler(a.App, key+body), "check", "--user", "kim").
			want(t, 0, "LiveQuery accepts our keys", "Diary (1 row)")
	}
}

func TestImportedObjectIDsAreNotAnotherApp(t *testing.T) {
	a := sharedAgency(t)
	a.Create(t, "Legacy", stack.Object{"n": 0})
	imported := []bson.M{{"n": 1}, {"n": 2, "_updated_at": time.Now(), "_created_at": time.Now()}}
	_, err := database(t, a.DatabaseURI).Collection("Legacy").InsertMany(t.Context(), imported)
	harness.Check(t, err)
	a.run(t, "mongo_uri "+a.DatabaseURI+"\n"+members("classes Legacy"), "check", "--user", "kim").
		want(t, 0, "mongo_uri is the same app", "whose _id is an ObjectId", "Legacy (3 rows)")
}
