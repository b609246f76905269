package parse

import (
	"context"
	"encoding/json"
	"net/http"
)

// A FunctionCall is one call of a Cloud Code function.
type FunctionCall struct {
	// Name must need no escaping in a URL's path.
	Name   string
	Params map[string]json.RawMessage
	// Headers cannot replace those that say who is calling.
	Headers map[string]string
	// Redact rewrites the text of the function's refusal, before that is cut or quoted.
	Redact func(string) string
}

// functionKey carries a FunctionCall to the one request that it is for.
type functionKey struct{}

// RunFunction calls a function exactly once, as [Reader.Write] does, and returns its result.
func (r Reader) RunFunction(ctx context.Context, call FunctionCall) (json.RawMessage, error) {
	var reply struct{ Result json.RawMessage }
	ctx = context.WithValue(ctx, functionKey{}, &call)
	err := r.Write(ctx, http.MethodPost, FunctionRoute(call.Name), call.Params, &reply)
	return reply.Result, err
}

// addFunctionHeaders does nothing to a request that is not a function's.
func addFunctionHeaders(request *http.Request) {
	if call, ok := request.Context().Value(functionKey{}).(*FunctionCall); ok {
		for name, value := range call.Headers {
			request.Header.Set(name, value)
		}
	}
}

// redactRefusal returns the text of a refusal as the request's FunctionCall, if any, wants it.
func redactRefusal(request *http.Request, text string) string {
	if call, ok := request.Context().Value(functionKey{}).(*FunctionCall); ok {
		return call.Redact(text)
	}
	return text
}
