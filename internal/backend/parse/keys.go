package parse

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
)

const clientKeyOptions = "rest_api_key, client_key, javascript_key or dotnet_key"

// Misconfiguration is a mistake in the address or the keys, in words for the operator.
type Misconfiguration struct{ Problem, Fix string }

func (m *Misconfiguration) Error() string { return m.Problem + " " + m.Fix }

// CheckKeys tells apart the mistakes that Parse Server answers with the same 403. It returns a
// [*Misconfiguration] for each, or the context's error.
func (c *Client) CheckKeys(ctx context.Context) error {
	asClient, err := c.tryKeys(ctx, Credential{}, "/users/me")
	switch {
	case err != nil:
		return err
	case !asClient.fromParse && !asClient.forbidden():
		return &Misconfiguration{
			Problem: fmt.Sprintf("%s answers HTTP %d, and not as Parse Server's REST API does.",
				c.config.ServerURL, asClient.status),
			Fix: "Make server_url the address that the app's SDKs use, with its mount path, " +
				"such as " + exampleURL + ".",
		}
	case c.HasMasterKey():
		return c.checkMasterKey(ctx, asClient)
	case asClient.forbidden():
		return &Misconfiguration{
			Problem: "Parse Server refuses the app id or the client keys.",
			Fix:     "Check app_id. If Parse Server has any client key, set " + clientKeyOptions + ".",
		}
	}
	return nil
}

// checkMasterKey relies on Parse Server running a request with a wrong master key as anonymous,
// and refusing outright one with the right key from the wrong address.
func (c *Client) checkMasterKey(ctx context.Context, asClient keyReply) error {
	asMaster, err := c.tryKeys(ctx, master, "/users/me")
	switch {
	case err != nil:
		return err
	case asClient.forbidden() && asMaster.forbidden():
		return &Misconfiguration{
			Problem: "Parse Server refuses the app id, or else both the client keys and the master key.",
			Fix: "Check app_id first. " +
				"Then check " + clientKeyOptions + ", master_key, and Parse Server's masterKeyIps.",
		}
	case asClient.forbidden():
		return &Misconfiguration{
			Problem: "Parse Server accepts the master key, but wants a client key for users' requests.",
			Fix: "Set rest_api_key to its restAPIKey, client_key to its clientKey, " +
				"javascript_key to its javascriptKey, or dotnet_key to its dotNetKey.",
		}
	case asMaster.forbidden():
		return &Misconfiguration{
			Problem: "The master key is right, but Parse Server does not accept it from this machine.",
			Fix: "Add this machine's address to Parse Server's masterKeyIps. " +
				"It is " + asMaster.localAddress + ", unless a proxy or NAT is in between.",
		}
	}
	// Unlike the schema, this is small. Only the master key may read it.
	info, err := c.tryKeys(ctx, master, "/serverInfo")
	if err != nil || !info.forbidden() {
		return err
	}
	return &Misconfiguration{
		Problem: "Parse Server accepts the app id, but the master key is wrong.",
		Fix:     "Set master_key to its masterKey.",
	}
}

// keyReply is what a reply shows of the keys that its request had.
type keyReply struct {
	status int
	// fromParse is set if the reply has a Parse error code.
	fromParse    bool
	localAddress string
}

func (r keyReply) forbidden() bool { return r.status == http.StatusForbidden }

func (c *Client) tryKeys(ctx context.Context, as Credential, path string) (keyReply, error) {
	var reply keyReply
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		reply.localAddress, _, _ = net.SplitHostPort(got.Conn.LocalAddr().String())
	}}
	request, err := c.newRead(httptrace.WithClientTrace(ctx, trace), path, nil)
	if err != nil {
		return reply, err
	}
	c.authorize(request.Header, as)
	response, err := c.http.Do(request)
	if errors.Is(err, context.Canceled) {
		return reply, ctx.Err()
	}
	if err != nil {
		return reply, &Misconfiguration{
			Problem: fmt.Sprintf("Parse Server cannot be reached at %s: %v.", c.config.ServerURL, errors.Unwrap(err)),
			Fix:     "Start it, or correct server_url.",
		}
	}
	defer func() { _ = response.Body.Close() }()
	var body struct {
		Code int `json:"code"`
	}
	err = into(&body)(response.Body)
	reply.status = response.StatusCode
	reply.fromParse = err == nil && body.Code != 0
	return reply, nil
}
