package mcp

import (
	"context"
	"net/http"

	"github.com/tidwall/gjson"
)

const (
	methodInitialize = "initialize"
	notifyCancelled  = "notifications/cancelled"
)

// An era is a family of protocol versions.
type era int

const (
	bothEras era = iota
	sessionEra
	statelessEra
)

func (e era) includes(version string) bool {
	switch e {
	case sessionEra:
		return !isStateless(version)
	case statelessEra:
		return isStateless(version)
	default:
		return true
	}
}

type method struct {
	serve func(*exchange, context.Context, *message) (result, error)
	only  era
	// nameKey is the parameter that a stateless request repeats in its Mcp-Name header.
	nameKey string
	// cacheable results say how long they keep, in the stateless era.
	cacheable bool
}

var methods = map[string]method{
	methodInitialize:           {serve: (*exchange).initialize, only: sessionEra},
	"ping":                     {serve: (*exchange).ping, only: sessionEra},
	"logging/setLevel":         {serve: (*exchange).setLogLevel, only: sessionEra},
	"server/discover":          {serve: (*exchange).discover, only: statelessEra, cacheable: true},
	methodListen:               {serve: (*exchange).listen, only: statelessEra},
	"tools/list":               {serve: (*exchange).listTools, cacheable: true},
	"tools/call":               {serve: (*exchange).callTool, nameKey: "name"},
	"resources/list":           {serve: (*exchange).listResources, cacheable: true},
	"resources/templates/list": {serve: (*exchange).listTemplates, cacheable: true},
	"resources/read":           {serve: (*exchange).readResource, nameKey: "uri", cacheable: true},
	"resources/subscribe":      {serve: (*exchange).subscribe, only: sessionEra},
	"resources/unsubscribe":    {serve: (*exchange).unsubscribe, only: sessionEra},
	"prompts/list":             {serve: (*exchange).listPrompts, cacheable: true},
	"prompts/get":              {serve: (*exchange).getPrompt, nameKey: "name"},
	"completion/complete":      {serve: (*exchange).complete},
}

// answer runs a request that counts as a call, and writes its response. By then it no longer counts,
// so a client that does not read holds only the memory of the response, and can be made to give that up.
func (x *exchange) answer(m *message) {
	before := x.ticket.Charged()
	res, err := x.run(methods[m.method], m)
	x.ticket.EndCall()
	x.ticket.Refund(x.ticket.Charged() - before)
	x.respond(m, res, err)
}

func (x *exchange) respond(m *message, res result, err error) {
	buffer := takeBuffer()
	defer releaseBuffer(buffer)
	status := http.StatusOK
	if err != nil {
		failure := x.explain(x.causeOf(err))
		status = x.methodStatus(failure)
		writeError(buffer, m.id, failure)
	} else {
		if isStateless(x.version) {
			res.serverInfo = x.settings.serverInfo
			res.cacheable = methods[m.method].cacheable
		}
		writeResult(buffer, m.id, res)
	}
	// The work is done, and may have changed data. A response that finds no room has little time instead.
	if x.ticket.Charge(buffer.Cap()) == nil {
		defer x.ticket.Refund(buffer.Cap())
	} else {
		x.reply.hurried.Store(true)
	}
	x.ticket.Unpin()
	endReply := x.ticket.StartReply()
	defer endReply()
	x.reply.respond(status, buffer.Bytes())
}

func (x *exchange) run(method method, m *message) (result, error) {
	if method.serve == nil || !method.only.includes(x.version) {
		return result{}, unknownMethod(m.method)
	}
	if !isOptionalObject(m.params) {
		return result{}, invalidParams(`"params" must be an object.`)
	}
	ctx := x.request.Context()
	if x.session.id == "" {
		return method.serve(x, ctx, m) // dropping the request is the only way to cancel it
	}
	ctx, done, err := x.server.activity.track(context.WithoutCancel(ctx), x.session.id, canonicalID(m.id))
	if err != nil {
		return result{}, err
	}
	defer done()
	// No reply can be resumed, so a read ends with its connection. A change goes on: in a session,
	// a lost connection does not say that the client has thought better of it.
	stop := context.AfterFunc(x.request.Context(), func() {
		if !x.ticket.Pinned() {
			done()
		}
	})
	defer stop()
	return method.serve(x, ctx, m)
}

// methodStatus is the HTTP status for a method's error. Session clients take any status but 200
// for a broken transport; the stateless version names the two errors that have their own.
func (x *exchange) methodStatus(failure *rpcError) int {
	if isStateless(x.version) && (failure.Code == codeUnknownMethod || failure.Code == codeInvalidParams) {
		return failure.status
	}
	return http.StatusOK
}

// stringParam returns a parameter that is a string, or "" for one that is absent or null.
func stringParam(params gjson.Result, key string) (string, error) {
	var value gjson.Result
	if err := pick(params, []string{key}, &value); err != nil {
		return "", err
	}
	if value.Type != gjson.String && value.Type != gjson.Null {
		return "", invalidParams("%q must be a string.", key)
	}
	return value.Str, nil
}

// refuseCursor is for the lists that always fit one page.
func refuseCursor(params gjson.Result) error {
	cursor, err := stringParam(params, "cursor")
	if err != nil {
		return err
	}
	if cursor != "" {
		return unknownCursor()
	}
	return nil
}

func unknownCursor() error {
	return invalidParams("This cursor is not valid, or the list has changed. List again without one.")
}
