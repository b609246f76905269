package parse

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"
)

// Parse Server routes the parts of a /batch, and the queries and saves of Cloud Code, with a private
// part of the npm package router. With router 2.3.0 each arrives without the class and the id of its
// path, and fails before it has read or written anything.

var (
	errLostParams = &Misconfiguration{
		Problem: "Parse Server's /batch is broken, as are queries in Cloud Code, by its npm package router 2.3.0.",
		// With npm's overrides, the package can end up where Parse Server does not find it.
		Fix: "Run npm install --save-exact router@2.2.0 in Parse Server's folder, and restart it.",
	}
	lostParamsText = regexp.MustCompile(`^Cannot read properties of undefined \(reading '(className|objectId)'\)$`)
)

// lostParams is proof only of a request that can have run no Cloud Code.
func (r probeReply) lostParams() bool { return lostParamsText.MatchString(r.exception()) }

// CheckBatch returns a [*Misconfiguration] if the parts of a /batch lose their class and id, and
// another error if Parse Server does not answer one.
func (c *Client) CheckBatch(ctx context.Context) error {
	replies, err := c.sendProbeBatch(ctx, master, []probeRequest{classProbe(controlClass, probeQuery{Where: noRow})})
	if err != nil {
		return err
	}
	if replies[0].lostParams() {
		return errLostParams
	}
	return nil
}

// lostEveryWrite reports whether a batch has provably written nothing, because its parts lost their paths.
func (c *Client) lostEveryWrite(ctx context.Context, replies []json.RawMessage) bool {
	hasOtherOutcome := func(reply json.RawMessage) bool {
		failure := gjson.GetBytes(reply, "error")
		return failure.Get("code").Exists() || !lostParamsText.MatchString(failure.Get("error").Str)
	}
	if slices.ContainsFunc(replies, hasOtherOutcome) {
		return false
	}
	return errors.Is(c.CheckBatch(ctx), errLostParams)
}

// warnOfLostParams names the likely cause of a refusal. Cloud Code's own mistake can read the same.
func (c *Client) warnOfLostParams(ctx context.Context, refusal errorReply) {
	if lostParamsText.MatchString(refusal.text) {
		c.probes.logger.WarnContext(ctx, "Cloud Code failed: caddy parse-mcp check tells whether this is the cause",
			"likely_cause", errLostParams.Error())
	}
}
