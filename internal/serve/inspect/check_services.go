package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const probeText = "A check that the embedder works."

func (c *checker) checkParse(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	err := c.backend.Parse.CheckKeys(ctx, parse.OptionNames)
	if mistake, ok := errors.AsType[*parse.Misconfiguration](err); ok {
		c.fault(mistake.Fix, "%s", mistake.Problem)
		return
	}
	if err != nil {
		c.unanswered("Parse Server", err)
		return
	}
	c.parseWorks = true
	if !c.backend.Parse.HasMasterKey() {
		c.ok("Parse Server accepts the app id.")
		return
	}
	schema, err := c.backend.ParseSchema(ctx)
	if err != nil {
		c.unanswered("Parse Server's schema cannot be read", err)
		return
	}
	c.setSchema(schema)
	c.ok("Parse Server accepts the app id and the master key.")
}

func (c *checker) checkLiveQuery(ctx context.Context) {
	if c.backend.LiveQuery == nil {
		return
	}
	err := c.subscribe(ctx, false)
	if err == nil && c.anyAgent(isMaster) {
		err = c.subscribe(ctx, true)
	}
	if err != nil {
		c.fault("Check live_query_url, that Parse Server has the liveQuery option, "+
			"and that its liveQueryServerOptions.keyPairs list our keys.",
			"LiveQuery does not work: %s.", explain(err))
		return
	}
	c.ok("LiveQuery accepts our keys. " +
		"It reports only on the classes in its liveQuery.classNames, which no API reveals.")
}

func (c *checker) subscribe(ctx context.Context, asMaster bool) error {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	roles, err := new(security.Policy).For(nil, security.Principal{}).View(roleClass, security.Find)
	if err != nil {
		return err
	}
	query, err := livequery.NewQuery(roles, asMaster, "")
	if err != nil {
		return err
	}
	subscription, err := c.backend.LiveQuery.Subscribe(ctx, query, func(livequery.Event) {})
	if refusedByParse(err) {
		// A refusal by the class's permissions also shows that the keys were accepted.
		return nil
	}
	if err != nil {
		return err
	}
	subscription.Close()
	return nil
}

func (c *checker) checkStore(ctx context.Context) {
	if c.endpoint.Redis == nil {
		return
	}
	shared, err := store.NewRedis(*c.endpoint.Redis)
	if err != nil {
		c.unanswered("store", err)
		return
	}
	defer func() { _ = shared.Close() }()
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	if err := tryStore(ctx, shared); err != nil {
		c.fault("See that it is running, and check the address, user and password in store.",
			"The store does not work: %s.", explain(err))
		return
	}
	c.ok("The store answers.")
	risks, err := shared.Risks(ctx)
	if err != nil {
		c.unanswered("The store's settings cannot be read", err)
	}
	for _, risk := range risks {
		c.warn(risk.Fix, "%s", risk.Problem)
	}
}

// tryStore runs a script and subscribes, which a Redis user may be denied one by one.
func tryStore(ctx context.Context, shared store.Store) error {
	if _, err := shared.Spend(ctx, "check", 0, 1, time.Second); err != nil {
		return err
	}
	_, err := shared.Subscribe(ctx, "check", func([]byte) {})
	return err
}

func (c *checker) checkEmbedders(ctx context.Context) {
	embedders := c.endpoint.Spec.App.Embedders
	for _, name := range slices.Sorted(maps.Keys(embedders)) {
		if err := tryEmbedder(ctx, embedders[name]); err != nil {
			c.fault("Check its url, api_key, model and dimensions.",
				"embedder %s does not work: %s.", name, explain(err))
			continue
		}
		c.ok("embedder %s answers as %s.", name, embedders[name].Model())
	}
}

func tryEmbedder(ctx context.Context, embedder retrieval.Embedder) error {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	vectors, err := embedder.Embed(ctx, retrieval.ForQuery, []string{probeText})
	if err != nil {
		return err
	}
	return embedder.Model().Check(vectors, 1)
}
