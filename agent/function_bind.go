package agent

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/template"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file makes what the server adds to a function's call. None of it may reach the caller, a
// preview or a log, so no error here holds a value.

// loadRows reads, under the caller's View, each row that is given by id or that a bind takes a field of.
func (in *invocation) loadRows(ctx context.Context) error {
	in.rows = map[string]*loadedRow{}
	for _, param := range in.method.Params {
		target, isGiven := in.args.Rows[param.Name]
		if !isGiven || !strings.HasPrefix(param.Type, "id:") && len(in.method.Binds) == 0 {
			continue
		}
		row, err := in.call.load(ctx, target.Class, target.ID)
		if err != nil {
			return err
		}
		in.rows[param.Name] = row
	}
	return nil
}

// fillBinds leaves out a bind whose optional param was left out.
func (in *invocation) fillBinds() error {
	in.bound = map[string]json.RawMessage{}
	for _, key := range slices.Sorted(maps.Keys(in.method.Binds)) {
		value, err := template.Value(in.method.Binds[key], in.valueOf)
		if err != nil {
			return err
		}
		if value != nil {
			in.bound[key] = value
			in.noteBind(key)
		}
	}
	return nil
}

// noteBind keeps a bind out of the result, but for the caller's own id and arguments, which they know.
func (in *invocation) noteBind(key string) {
	unknown, _ := template.Value(in.method.Binds[key], func(ref template.Ref) (json.RawMessage, error) {
		if len(ref.Field) == 0 || ref.Field[0] == "objectId" {
			return json.RawMessage("null"), nil
		}
		return in.valueOf(ref)
	}) // fillBinds has met any error.
	value := gjson.ParseBytes(in.access.Shape(unknown))
	in.echoes.AddBound(key, value)
	if slices.Contains(in.method.Secrets, value.Str) {
		in.echoes.AddUnderKey(key, value)
	}
}

func (in *invocation) valueOf(ref template.Ref) (json.RawMessage, error) {
	if ref.Param == "" {
		return in.call.userID(in.method.Name)
	}
	if len(ref.Field) == 0 {
		return in.args.Values[ref.Param], nil
	}
	row := in.rows[ref.Param]
	if row == nil {
		return nil, nil
	}
	value, ok := row.field(ref.Field)
	if !ok {
		// One answer serves for both, and names no field that may be hidden.
		return nil, security.Denied(security.FieldDenied,
			"%s needs a field of this %s that is not set, or that you may not read. Nothing was sent.",
			in.method.Name, row.view.Class())
	}
	return json.RawMessage(value.Raw), nil
}

// field returns the value at a path in Parse's JSON form, if it is set and the caller sees it.
func (r *loadedRow) field(path []string) (gjson.Result, bool) {
	column, err := r.view.Column(path[0])
	if err != nil {
		return gjson.Result{}, false
	}
	shown := gjson.GetBytes(r.shown, column.Name)
	value := gjson.Get(string(r.stored), column.Name)
	for _, key := range path[1:] {
		value = value.Get(gjson.Escape(key))
	}
	isShown := shown.Exists() && !holdsBlanked(shown.Raw)
	return value, isShown && value.Type != gjson.Null
}

// userID returns the caller's id as JSON, for a function or a query that needs it.
func (c *Call) userID(needer string) (json.RawMessage, error) {
	id := c.agent.principal.UserID
	if id == "" {
		return nil, errNeedsUser(needer)
	}
	return json.RawMessage(compactjson.String(id)), nil
}

func errNeedsUser(name string) error {
	return security.Denied(security.NoUser, "%s acts for a Parse user, and you are not signed in as one.", name)
}

func (in *invocation) fillHeaders() error {
	caller := in.call.agent
	in.headers = map[string]string{}
	for name, written := range in.method.Headers {
		isUserID := written == template.UserID
		if isUserID && caller.principal.UserID == "" ||
			strings.Contains(written, template.SessionToken) && caller.caller.Scope.token == "" {
			return errNeedsUser(in.method.Name)
		}
		value := strings.ReplaceAll(written, template.SessionToken, caller.caller.Scope.token)
		if isUserID {
			value = caller.principal.UserID
		} else {
			in.echoes.AddHeader(name, value)
		}
		// Space around an id would be trimmed on the way, and leave another user's.
		if !httpguts.ValidHeaderFieldValue(value) || isUserID && value != strings.TrimSpace(value) {
			return security.Denied(security.NoUser, "%s cannot act for you: no header can hold your user id.",
				in.method.Name)
		}
		in.headers[name] = value
	}
	return nil
}

// noteCredentials covers what any function can read in its request's headers.
func (in *invocation) noteCredentials() {
	config := &in.call.agent.app.config
	// A short key is a word such as "master", which a result may well hold.
	const leastKeyLength = 8
	for _, key := range []string{
		config.MasterKey, config.RESTAPIKey, config.ClientKey, config.JavaScriptKey, config.DotNetKey,
	} {
		if len(key) >= leastKeyLength {
			in.echoes.AddSecret(key)
		}
	}
	in.echoes.AddSecret(in.call.agent.caller.Scope.token)
	for _, secret := range in.method.Secrets {
		in.echoes.AddSecret(secret)
	}
}
