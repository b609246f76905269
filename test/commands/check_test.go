package commands

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func handler(url, appID string, lines ...string) string {
	options := strings.Join(lines, "\n")
	return fmt.Sprintf("parse_mcp {\nserver_url %s\napp_id %s\n%s\n%s}", url, appID, options, members("classes _User"))
}

func TestCheckTellsKeyMistakesApart(t *testing.T) {
	l := sharedLibrary(t)
	master := "master_key " + l.MasterKey
	on(t, handler(l.URL, "another-app", master), "check").want(t, 1, "refuses the app id", "Fix: Check app_id")
	on(t, handler(l.URL, "another-app"), "check").want(t, 1, "refuses the app id")
	on(t, handler(l.URL, l.AppID, "master_key wrong"), "check").
		want(t, 1, "the master key is wrong").lacks(t, "masterKeyIps")
	on(t, handler(strings.TrimSuffix(l.URL, "/parse"), l.AppID, master), "check").want(t, 1, "HTTP 404", "mount path")
	nowhere := fmt.Sprintf("http://127.0.0.1:%d/parse", harness.Port(t))
	on(t, handler(nowhere, l.AppID, master), "check").want(t, 1, "cannot be reached")
	on(t, handler(l.URL, l.AppID), "check").want(t, 0, "were not checked", "0 faults, 1 warning")

	strict := harness.NewApp(t, stack.ParseOptions{
		Extra: map[string]any{"masterKeyIps": []string{"192.0.2.1"}, "restAPIKey": "rest"},
	})
	master = "master_key " + strict.MasterKey
	on(t, handler(strict.URL, strict.AppID, master, "rest_api_key rest"), "check").
		want(t, 1, "The master key is right", "masterKeyIps. It is 127.0.0.1")
	on(t, handler(strict.URL, strict.AppID, "master_key wrong", "rest_api_key rest"), "check").
		want(t, 1, "the master key is wrong")
	on(t, handler(strict.URL, strict.AppID), "check").want(t, 1, "set rest_api_key, client_key, javascript_key or")
}

func TestCheckFindsNamesThatTheAppLacks(t *testing.T) {
	l := sharedLibrary(t)
	agents := members("classes Book Laon", "except_classes _Product Fines",
		"filter Book `{\"$or\": [{\"withdrwn\": false}, {\"title\": \"x\"}]}`",
		"filter * `{\"archivd\": {\"$ne\": true}}`",
		"filter Loan `{\"due\": \"soon\"}`")
	l.run(t, agents+
		"protected_fields Book * purchasPrice\n"+
		class("Book", "fields titel purchase_price", "tenant_scope withdrawn")+
		class("Ledgr", "hidden")+class("_Installation", "hidden")+class("User", "fields username")+
		class("Loan", "canonical_filter `{\"brnch\": \"north\"}`", "large_fields notes"),
		"check").want(t, 1,
		"class Book: fields: Book has no field titel. Did you mean: title?",
		"tenant_scope: withdrawn cannot hold a tenant",
		"class Ledgr: the app has no class Ledgr. Did you mean: Ledger",
		"canonical_filter: Loan has no field brnch. Did you mean: branch?",
		"large_fields: Loan has no field notes.",
		"protected_fields Book *: Book has no field purchasPrice. Did you mean: purchasePrice?",
		"agent members: classes: the app has no class Laon. Did you mean: Loan",
		"except_classes: the app has no class Fines. Did you mean: Fine",
		"filter Book: Book has no field withdrwn. Did you mean: withdrawn?",
		"filter *: no class has a field archivd.",
		"filter Loan closes class Loan",
		"agent members can give no caller any class",
		"12 faults",
	)
}

func TestCheckTriesFixedScopes(t *testing.T) {
	l := sharedLibrary(t)
	agents := tokenAgent("a", "scope role branch_east") +
		tokenAgent("b", "scope user nobody") +
		tokenAgent("c", "scope session "+l.gone.SessionToken) +
		tokenAgent("d", "scope role branch_north") +
		tokenAgent("e", "scope session "+l.ada.SessionToken) +
		tokenAgent("f", "scope user {header.User}") +
		tokenAgent("g", "scope impersonate "+l.gone.ID) +
		tokenAgent("h", "scope impersonate ada") +
		tokenAgent("i", "scope impersonate "+l.gone.ID+" mint")
	checked := l.run(t, l.mongo()+agents, "check").want(t, 1,
		`agent a admits nobody: the app has no user or role "branch_east"`,
		"agent b admits nobody",
		"agent c admits nobody",
		"agent g admits nobody: the user has no live session",
		"that of ada is "+l.ada.ID,
		"5 faults",
	)
	checked.lacks(t, l.gone.SessionToken)
	// The gates would log these mistakes too.
	checked.lacks(t, "agent_id")
}

func TestAdviceDoesNotFailTheCheck(t *testing.T) {
	l := sharedLibrary(t)
	body := members("classes Book Loan", "tenant_from_role branch_", "tenant_from_role wing_ Loan") +
		class("Book", "tenant_scope branch") + class("Loan", "tenant_scope branch")
	for _, database := range []string{"", l.mongo()} {
		l.run(t, database+body, "check").want(t, 0,
			"class Book shows models what may be secrets: supplierApiKey.",
			"any user can create a role",
			"any user can edit 1 role (branch_south)",
			"no role's name starts with wing_",
			`Book has no index that starts with branch`, `db.getCollection("Book").createIndex({"branch": 1})`,
			"0 faults, 5 warnings",
		)
	}
}

func database(t *testing.T, uri string) *mongo.Database {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	harness.Check(t, err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	name, _, _ := strings.Cut(uri[strings.LastIndex(uri, "/")+1:], "?")
	return client.Database(name)
}

func TestEachFixEndsItsFinding(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{Extra: map[string]any{"clientKey": "client"}})
	on(t, harness.Handler(app, members()), "check").want(t, 1, "wants a client key")

	user := app.User(t, "kim")
	app.Role(t, stack.Role{Name: "org_a", Users: []string{user.ID}})
	app.Create(t, "Note", stack.Object{"org": stack.Pointer("Org", "a"), "text": "words", "vector": []int{1}})
	db := database(t, app.DatabaseURI)
	for _, collection := range []string{"_Join:users:_Role", "_Session"} {
		filler := make([]bson.D, 1000)
		for i := range filler {
			filler[i] = bson.D{{Key: "_id", Value: fmt.Sprint("filler", i)}}
		}
		_, err := db.Collection(collection).InsertMany(t.Context(), filler)
		harness.Check(t, err)
	}
	embedder := harness.NewProvider(t, "openai").Option("e", "m")
	config := harness.Handler(app, "client_key client\nmongo_uri "+app.DatabaseURI+"\n"+embedder+
		members("tenant_from_role org_")+class("Note", "tenant_scope org", "embed text {\ninto vector\nembedder e\n}"))
	advice := on(t, config, "check").want(t, 0,
		"can create a role", "sends the vectors in vector", `createIndex({"_p_org": 1})`,
		`db.getCollection("_Join:users:_Role").createIndex({"relatedId": 1})`)

	for line := range strings.Lines(advice.stdout) {
		var collection, column string
		if _, command, found := strings.Cut(line, "run "); found {
			_, err := fmt.Sscanf(command, "db.getCollection(%q).createIndex({%q: 1})", &collection, &column)
			harness.Check(t, err)
			index := mongo.IndexModel{Keys: bson.D{{Key: column, Value: 1}}}
			_, err = db.Collection(collection).Indexes().CreateOne(t.Context(), index)
			harness.Check(t, err)
		}
	}
	protected := stack.ReadOnly("*")
	protected.ProtectedFields = map[string][]string{"*": {"vector"}}
	harness.Check(t, app.Master().UpdateClass(t.Context(), stack.Class{Name: "Note", CLP: protected}))
	harness.Check(t, app.Master().UpdateClass(t.Context(), stack.Class{Name: "_Role", CLP: stack.ReadOnly("*")}))
	on(t, config, "check", "--user", "kim").want(t, 0, "tenant_from_role is safe", "0 faults, 0 warnings")
}

func TestCheckKnowsTheAppFromAnotherAndFromACopy(t *testing.T) {
	l := sharedLibrary(t)
	check := func(lines string, args ...string) outcome {
		return l.run(t, lines+"\n"+members("classes Loan"), append([]string{"check"}, args...)...)
	}
	check(l.mongo()+"mongo_write_uri "+l.DatabaseURI).
		want(t, 0, "mongo_uri is the same app", "mongo_write_uri is the same app", "Add --user")
	check(l.mongo()+"collection_prefix old_").want(t, 1, "lacks a Parse schema", "collectionPrefix")
	nowhere := fmt.Sprintf("mongodb://reader:hunter2@127.0.0.1:%d/app?serverSelectionTimeoutMS=200", harness.Port(t))
	check("mongo_uri "+nowhere).want(t, 1, "mongo_uri does not work").lacks(t, "hunter2")

	staging := harness.SharedMongo(t).URI("staging")
	for _, collection := range []string{"_SCHEMA", "_User", "Loan"} {
		copyOut := bson.A{bson.M{"$out": bson.M{"db": "staging", "coll": collection}}}
		_, err := database(t, l.DatabaseURI).Collection(collection).Aggregate(t.Context(), copyOut)
		harness.Check(t, err)
	}
	copied := database(t, staging)
	touch := bson.M{"$currentDate": bson.M{"_updated_at": true}}
	_, err := copied.Collection("Loan").UpdateOne(t.Context(), bson.M{}, touch)
	harness.Check(t, err)
	check("mongo_uri "+staging).want(t, 1, "or an old copy of this one: rows of Loan")
	elsewhere := harness.NewMongo(t, stack.MongoOptions{}).URI(database(t, l.DatabaseURI).Name())
	check(l.mongo()+"mongo_write_uri "+elsewhere).want(t, 1, "mongo_write_uri does not work")
	_, err = copied.Collection("_SCHEMA").DeleteOne(t.Context(), bson.M{"_id": "Book"})
	harness.Check(t, err)
	check("mongo_uri "+staging).want(t, 1, "holds another app: it lacks the class Book")
}

func TestCheckTriesLiveQuery(t *testing.T) {
	l := sharedLibrary(t)
	agents := members("classes Loan") + tokenAgent("ops", "scope master", "classes Loan")
	l.run(t, "live_query_url "+l.LiveQueryURL+"\nclient_key "+l.ClientKey+"\n"+agents, "check").
		want(t, 0, "LiveQuery accepts our keys")
	l.run(t, "live_query_url "+l.LiveQueryURL+"\n"+agents, "check").
		want(t, 1, "LiveQuery does not work", "keyPairs must list")
	l.run(t, fmt.Sprintf("live_query_url ws://127.0.0.1:%d\n", harness.Port(t))+agents, "check").
		want(t, 1, "LiveQuery does not work", "refused")
}

func TestCheckTriesTheStore(t *testing.T) {
	l, valkey := sharedLibrary(t), harness.NewValkey(t, stack.ValkeyOptions{})
	config := "store redis " + valkey.URL + "\n" + members("classes Loan")
	l.run(t, config, "check").want(t, 0, "The store answers")
	client := valkey.Client()
	defer client.Close()
	harness.Check(t, client.ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
	l.run(t, config, "check").want(t, 0, "maxmemory-policy is volatile-lru", "noeviction")
	valkey.Kill()
	l.run(t, config, "check").want(t, 1, "The store does not work")
}

func TestComparingReadsRevealsTriggersAndProtectedFields(t *testing.T) {
	l := sharedLibrary(t)
	db := database(t, l.DatabaseURI)
	digest := func() string {
		hash, err := db.RunCommand(t.Context(), bson.M{"dbHash": 1}).Raw()
		harness.Check(t, err)
		return hash.Lookup("md5").StringValue()
	}
	before := digest()
	l.run(t, l.mongo()+members(), "check", "--user", "ada").want(t, 0,
		"class Review has a beforeFind trigger, so every tool reads it through Parse Server",
		"class Author has an afterFind trigger",
		"class Book: Parse Server's protectedFields hides purchasePrice from the public",
		"protected_fields Book * purchasePrice",
		"agent members: ada cannot read Ledger", "Librarians only",
		"Book (200 rows or more)", "Loan (1 row), Review (1 row)",
		"Direct reads equal Parse Server's", "Comparing Empty, Fine, of which",
	).lacks(t, "reads rest")
	l.run(t, l.mongo()+"reads direct\n"+members(), "check", "--user", "ada").want(t, 1,
		"class Review has a beforeFind trigger, which reads direct bypasses",
		"class Review: a direct read shows 1 row that Parse Server keeps from this user (draft)",
		"Put reads auto in class Review",
		"class Author: Parse Server gives other values than are stored for phone.",
		"class Ledger: a direct read answers where Parse Server does not",
		"6 faults",
	).lacks(t, "reads rest")
	mended := l.mongo() + members() + "protected_fields Book * purchasePrice\n" +
		class("Review", "reads rest") + class("Author", "fields name") + class("Ledger", "hidden")
	l.run(t, mended, "check", "--user", l.ada.ID).want(t, 0, "Direct reads equal Parse Server's").
		lacks(t, "protectedFields")
	keyless := "parse_mcp {\nserver_url " + l.URL + "\napp_id library\n" + mended + "}"
	on(t, keyless, "check", "--user", "bob").
		want(t, 0, "Cause: there is no master_key", "agent members gives bob", "nothing to compare")
	minting := tokenAgent("support", "scope impersonate "+l.gone.ID+" mint")
	l.run(t, minting, "check").want(t, 0)
	l.run(t, minting, "describe").want(t, 0, "the user "+l.gone.ID)
	if digest() != before {
		t.Error("a command changed the database")
	}

	l.run(t, mended, "check", "--user", "nobody").want(t, 1, `no user has the id or username "nobody"`)
	l.run(t, mended, "check", "--user", "gone").want(t, 1, "gone has no live session")
	l.run(t, members(), "check", "--user", "ada").want(t, 0, "Review (1 row)", "nothing to compare")
}
