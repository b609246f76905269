package parse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
)

// SettingNames are what the operator calls the settings that a fix names.
type SettingNames struct {
	ServerURL, AppID, MasterKey                     string
	RESTAPIKey, ClientKey, JavaScriptKey, DotNetKey string
}

// OptionNames are those of a handler's configuration.
var OptionNames = SettingNames{
	ServerURL:     "server_url",
	AppID:         "app_id",
	MasterKey:     "master_key",
	RESTAPIKey:    "rest_api_key",
	ClientKey:     "client_key",
	JavaScriptKey: "javascript_key",
	DotNetKey:     "dotnet_key",
}

func (n SettingNames) clientKeys() string {
	return fmt.Sprintf("%s, %s, %s or %s", n.RESTAPIKey, n.ClientKey, n.JavaScriptKey, n.DotNetKey)
}

// Misconfiguration is a mistake in the address or the keys, in words for the operator.
type Misconfiguration struct{ Problem, Fix string }

func (m *Misconfiguration) Error() string { return m.Problem + " " + m.Fix }

// CheckKeys tells apart the mistakes that Parse Server answers with the same 403. It returns a
// [*Misconfiguration] for each, or the context's error.
func (c *Client) CheckKeys(ctx context.Context, names SettingNames) error {
	asClient, err := c.tryKeys(ctx, Credential{}, ownUserPath)
	switch {
	case err != nil:
		return err
	case asClient.code == 0 && !asClient.forbidden() && !asClient.hidesError():
		return &Misconfiguration{
			Problem: fmt.Sprintf("%s answers HTTP %d, and not as Parse Server's REST API does.",
				c.config.ServerURL, asClient.status),
			Fix: "Make " + names.ServerURL + " the address that the app's SDKs use, with its mount path, " +
				"such as " + exampleURL + ".",
		}
	case c.HasMasterKey():
		return c.checkMasterKey(ctx, asClient, names)
	case asClient.forbidden():
		return &Misconfiguration{
			Problem: "Parse Server refuses the app id or the client keys.",
			Fix: fmt.Sprintf("Check %s. If Parse Server has any client key, set %s.",
				names.AppID, names.clientKeys()),
		}
	}
	return nil
}

// checkMasterKey relies on Parse Server running a request with a wrong master key as anonymous,
// and refusing outright one with the right key from the wrong address. Version 6 runs both as anonymous.
func (c *Client) checkMasterKey(ctx context.Context, asClient keyReply, names SettingNames) error {
	asMaster, err := c.tryKeys(ctx, master, ownUserPath)
	switch {
	case err != nil:
		return err
	case asClient.forbidden() && asMaster.forbidden():
		return &Misconfiguration{
			Problem: "Parse Server refuses the app id, or else both the client keys and the master key.",
			Fix: fmt.Sprintf("Check %s first. Then check %s, Parse Server's masterKeyIps, and %s.",
				names.AppID, names.MasterKey, names.clientKeys()),
		}
	case asClient.forbidden():
		return c.wantsClientKey(names)
	case asMaster.forbidden():
		return wrongAddress(asMaster)
	}
	// Unlike the schema, this is small. Only the master key may read it.
	info, err := c.tryKeys(ctx, master, "/serverInfo")
	if err != nil || !info.forbidden() && info.code != codeForbidden {
		return err
	}
	named, err := c.tryAppInBody(ctx)
	if err != nil {
		return err
	}
	if named.status == asClient.status {
		return wrongAddress(named)
	}
	return &Misconfiguration{
		Problem: "Parse Server accepts the app id, but the master key is wrong.",
		Fix:     "Set " + names.MasterKey + " to its masterKey.",
	}
}

func (c *Client) wantsClientKey(names SettingNames) error {
	given := "none is set"
	if cmp.Or(c.config.RESTAPIKey, c.config.ClientKey, c.config.JavaScriptKey, c.config.DotNetKey) != "" {
		given = "refuses what is set"
	}
	return &Misconfiguration{
		Problem: "Parse Server accepts the master key, but wants a client key for users' requests, and " + given + ".",
		Fix: fmt.Sprintf("Set one that it has: %s to its restAPIKey, %s to its clientKey, "+
			"%s to its javascriptKey, or %s to its dotNetKey.",
			names.RESTAPIKey, names.ClientKey, names.JavaScriptKey, names.DotNetKey),
	}
}

func wrongAddress(reply keyReply) error {
	return &Misconfiguration{
		Problem: "The master key is right, but Parse Server does not accept it from this machine.",
		Fix: "Add this machine's address to Parse Server's masterKeyIps. " +
			"It is " + reply.localAddress + ", unless a proxy or NAT is in between.",
	}
}

// keyReply is what a reply shows of the keys that its request had.
type keyReply struct {
	errorReply
	localAddress string
}

func (r keyReply) forbidden() bool { return r.status == http.StatusForbidden }

func (c *Client) tryKeys(ctx context.Context, as Credential, path string) (keyReply, error) {
	request, err := c.newRead(ctx, path, nil)
	if err != nil {
		return keyReply{}, err
	}
	c.authorize(request, as)
	return c.try(request)
}

// tryAppInBody names the app as the JavaScript SDK does. Parse Server then refuses a wrong master
// key outright, before it looks at the address.
func (c *Client) tryAppInBody(ctx context.Context) (keyReply, error) {
	fields := url.Values{"_ApplicationId": {c.config.AppID}, "_JavaScriptKey": {c.config.JavaScriptKey}}
	request, err := c.newReadByPost(ctx, ownUserPath, fields)
	if err != nil {
		return keyReply{}, err
	}
	c.authorize(request, master)
	request.Header.Del("X-Parse-Application-Id")
	return c.try(request)
}

func (c *Client) try(request *http.Request) (keyReply, error) {
	var reply keyReply
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		reply.localAddress, _, _ = net.SplitHostPort(got.Conn.LocalAddr().String())
	}}
	ctx := request.Context()
	response, err := c.http.Do(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if errors.Is(err, context.Canceled) {
		return reply, ctx.Err()
	}
	if err != nil {
		return reply, &Misconfiguration{
			Problem: fmt.Sprintf("Parse Server cannot be reached at %s: %v.", c.config.ServerURL, errors.Unwrap(err)),
			Fix:     "Start it, or correct that URL.",
		}
	}
	defer func() { _ = response.Body.Close() }()
	reply.errorReply = readErrorReply(response)
	return reply, nil
}
