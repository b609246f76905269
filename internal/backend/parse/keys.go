package parse

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
)

// Misconfiguration is a mistake in the address or the keys, in words for the operator.
type Misconfiguration struct{ Problem, Fix string }

func (m *Misconfiguration) Error() string { return m.Problem + " " + m.Fix }

// CheckKeys tells apart the mistakes that Parse Server answers with the same 403. It returns a
// [*Misconfiguration] for each, or the context's error.
func (c *Client) CheckKeys(ctx context.Context) error {
	client, err := c.knock(ctx, Credential{}, "/users/me")
	if err != nil {
		return err
	}
	if !client.fromParse && !client.forbidden() {
		return &Misconfiguration{
			fmt.Sprintf("%s answers HTTP %d, and not as Parse Server's REST API does.", c.config.ServerURL, client.status),
			"Make server_url the address that the app's SDKs use, with its mount path, such as http://127.0.0.1:1337/parse.",
		}
	}
	if !c.HasMasterKey() {
		return failIf(client.forbidden(), "Parse Server refuses the app id or the client keys.",
			"Check app_id. If Parse Server has any client key, set rest_api_key or client_key.")
	}
	return c.checkMasterKey(ctx, client)
}

// checkMasterKey relies on Parse Server running a request with a wrong master key as anonymous,
// and refusing outright one with the right key from the wrong address.
func (c *Client) checkMasterKey(ctx context.Context, client answer) error {
	asMaster, err := c.knock(ctx, master, "/users/me")
	if err != nil {
		return err
	}
	switch {
	case client.forbidden() && asMaster.forbidden():
		return &Misconfiguration{"Parse Server refuses the app id, or else both the client keys and the master key.",
			"Check app_id first. Then check rest_api_key or client_key, master_key, and Parse Server's masterKeyIps."}
	case client.forbidden():
		return &Misconfiguration{"Parse Server accepts the master key, but wants a client key for users' requests.",
			"Set rest_api_key to its restAPIKey, or client_key to its clientKey."}
	case asMaster.forbidden():
		return &Misconfiguration{"The master key is right, but Parse Server does not accept it from this machine.",
			"Add this machine's address to Parse Server's masterKeyIps. It is " + asMaster.from + ", unless a proxy or NAT is in between."}
	}
	// Unlike the schema, this is small. Only the master key may read it.
	info, err := c.knock(ctx, master, "/serverInfo")
	if err != nil {
		return err
	}
	return failIf(info.forbidden(), "Parse Server accepts the app id, but the master key is wrong.", "Set master_key to its masterKey.")
}

func failIf(failed bool, problem, fix string) error {
	if failed {
		return &Misconfiguration{problem, fix}
	}
	return nil
}

type answer struct {
	status int
	// fromParse is set if the reply has a Parse error code.
	fromParse bool
	// from is the local address of the connection.
	from string
}

func (a answer) forbidden() bool { return a.status == http.StatusForbidden }

func (c *Client) knock(ctx context.Context, as Credential, path string) (a answer, err error) {
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		a.from, _, _ = net.SplitHostPort(got.Conn.LocalAddr().String())
	}}
	request, err := c.newRead(httptrace.WithClientTrace(ctx, trace), path, nil)
	if err != nil {
		return a, err
	}
	c.authorize(request.Header, as)
	response, err := c.http.Do(request)
	if errors.Is(err, context.Canceled) {
		return a, ctx.Err()
	}
	if err != nil {
		return a, &Misconfiguration{fmt.Sprintf("Parse Server cannot be reached at %s: %v.", c.config.ServerURL, errors.Unwrap(err)),
			"Start it, or correct server_url."}
	}
	defer func() { _ = response.Body.Close() }()
	var body struct {
		Code int `json:"code"`
	}
	a.status, a.fromParse = response.StatusCode, into(&body)(response.Body) == nil && body.Code != 0
	return a, nil
}
