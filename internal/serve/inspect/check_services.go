package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// A copy of the app is told from the app by so many rows of so many classes.
	identityRows    = 100
	identityClasses = 10

	probeText  = "A check that the embedder works."
	sameAppFix = " and collection_prefix the same as Parse Server's databaseURI and collectionPrefix."
)

func (c *checker) checkParse(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.parse.CheckKeys(ctx)
	if mistake, ok := errors.AsType[*parse.Misconfiguration](err); ok {
		c.fault(mistake.Fix, "%s", mistake.Problem)
		return
	}
	if c.failed(err, "Parse Server") {
		return
	}
	if c.parseWorks = true; !c.parse.HasMasterKey() {
		c.ok("Parse Server accepts the app id.")
		return
	}
	schema, err := c.parse.Schema(ctx)
	if !c.failed(err, "Parse Server's schema cannot be read") {
		c.use(schema)
		c.ok("Parse Server accepts the app id and the master key.")
	}
}

func (c *checker) checkMongo(ctx context.Context) {
	if c.mongo == nil {
		return
	}
	c.sameApp = c.checkDatabase(ctx, "mongo_uri", c.mongo)
	if c.MongoWriteURI == "" {
		return
	}
	writer, err := mongodb.New(mongodb.Config{URI: c.MongoWriteURI, CollectionPrefix: c.CollectionPrefix})
	if !c.failed(err, "mongo_write_uri") {
		defer writer.Close()
		c.checkDatabase(ctx, "mongo_write_uri", writer)
	}
}

func (c *checker) checkDatabase(ctx context.Context, option string, database *mongodb.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fix := "Make " + option + sameAppFix
	stored, err := database.Schema(ctx)
	if err != nil {
		c.fault("See that MongoDB is running and can be reached from here. "+fix, "%s does not work: %s.", option, cause(err))
		return false
	}
	if !c.parse.HasMasterKey() && c.schema == nil {
		c.use(stored)
	}
	if !c.parse.HasMasterKey() || c.schema == nil {
		c.ok("%s holds a Parse app. Only a working master_key, or --user, can show that it is the same one.", option)
		return true
	}
	for _, view := range c.whole.Listed() {
		if stored.Class(view.Class()) == nil && !isParseClass(view.Class()) {
			c.fault(fix, "%s holds another app: it lacks the class %s.", option, view.Class())
			return false
		}
	}
	users, _ := c.whole.View(userClass, security.Find)
	views := slices.DeleteFunc(append([]*security.View{users}, c.exposed()...), func(view *security.View) bool { return view == nil })
	for _, view := range views[:min(len(views), identityClasses)] {
		same, err := c.sameRows(ctx, database, view.Class())
		if err == nil && !same {
			// A row may have changed between the two reads.
			same, err = c.sameRows(ctx, database, view.Class())
		}
		if c.failed(err, option+" cannot be compared with Parse Server") {
			return false
		}
		if !same {
			c.fault(fix, "%s holds another app, or an old copy of this one: rows of %s that Parse Server has are missing or differ.", option, view.Class())
			return false
		}
	}
	c.ok("%s is the same app.", option)
	return true
}

// sameRows looks in one direction only, since a trigger may keep rows even from the master key.
func (c *checker) sameRows(ctx context.Context, database *mongodb.Client, class string) (bool, error) {
	view, err := c.whole.View(class, security.Find)
	if err != nil {
		return false, err
	}
	served, err := firstRows(ctx, c.master(), view, nil, identityRows, "updatedAt")
	if err != nil && fault.AsError(err).Code == fault.ParseError || err == nil && len(served) == 0 {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	stored, err := firstRows(ctx, database.Reader(nil), view, security.IDs(each(served, security.Row.ID)...), identityRows, "updatedAt")
	version := func(row security.Row) string { return row.ID() + gjson.Get(string(row), "updatedAt").Str }
	return slices.Equal(slices.Sorted(slices.Values(each(served, version))), slices.Sorted(slices.Values(each(stored, version)))), err
}

func (c *checker) checkLiveQuery(ctx context.Context) {
	if c.LiveQueryURL == "" {
		return
	}
	err := c.subscribe(ctx, false)
	if err == nil && slices.ContainsFunc(c.Agents, func(a Agent) bool { return a.Scope == Master }) {
		err = c.subscribe(ctx, true)
	}
	if err != nil {
		c.fault("Check live_query_url, that Parse Server has the liveQuery option, and that its liveQueryServerOptions.keyPairs list our keys.",
			"LiveQuery does not work: %s.", cause(err))
		return
	}
	c.ok("LiveQuery accepts our keys. It reports only on the classes in its liveQuery.classNames, which no API reveals.")
}

func (c *checker) subscribe(ctx context.Context, asMaster bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := livequery.New(livequery.Config{
		URL: c.LiveQueryURL, AppID: c.AppID, MasterKey: c.MasterKey, ClientKey: c.ClientKey, RESTAPIKey: c.RESTAPIKey,
		Logger: quiet,
	})
	if err != nil {
		return err
	}
	roles, err := new(security.Policy).For(nil, security.Principal{}).View(roleClass, security.Find)
	if err != nil {
		return err
	}
	query, err := livequery.NewQuery(roles, asMaster, "")
	if err != nil {
		return err
	}
	subscription, err := client.Subscribe(ctx, query, func(livequery.Event) {})
	if err == nil {
		subscription.Close()
	} else if fault.AsError(err).Code != fault.ParseError {
		return err
	}
	// A refusal by the class's permissions also shows that the keys were accepted.
	return nil
}

// checkStore runs a script and subscribes, which a Redis user may be denied one by one.
func (c *checker) checkStore(ctx context.Context) {
	if c.Redis == nil {
		return
	}
	redis, err := store.NewRedis(*c.Redis)
	if c.failed(err, "store") {
		return
	}
	defer func() { _ = redis.Close() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err = redis.Spend(ctx, "check", 0, 1, time.Second); err == nil {
		_, err = redis.Subscribe(ctx, "check", func([]byte) {})
	}
	if err != nil {
		c.fault("See that it is running, and check the address, user and password in store.", "The store does not work: %s.", cause(err))
		return
	}
	c.ok("The store answers.")
}

func (c *checker) checkEmbedders(ctx context.Context) {
	for _, name := range slices.Sorted(maps.Keys(c.Embedders)) {
		embedder := c.Embedders[name]
		ctx, cancel := context.WithTimeout(ctx, patience)
		vectors, err := embedder.Embed(ctx, retrieval.ForQuery, []string{probeText})
		cancel()
		if err == nil {
			err = embedder.Model().Check(vectors, 1)
		}
		if err != nil {
			c.fault("Check its url, api_key, model and dimensions.", "embedder %s does not work: %s.", name, cause(err))
		} else {
			c.ok("embedder %s answers as %s.", name, embedder.Model())
		}
	}
}
