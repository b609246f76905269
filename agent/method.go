package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Methods returns the methods of a class that the caller may call.
func (c *Call) Methods(view *security.View) []security.Method {
	// A class that has a View is never refused here.
	declared, _ := view.Access().Methods(view.Class())
	return c.callable(view.Access(), declared)
}

func (c *Call) callable(access *security.Access, declared []security.Method) []security.Method {
	return slices.DeleteFunc(declared, func(method security.Method) bool {
		_, err := c.permitMethod(access, method)
		return err != nil
	})
}

func (c *Call) permitMethod(access *security.Access, method security.Method) (*security.View, error) {
	tier := Tier(method.Permission)
	if err := c.agent.permitTier("Method "+method.Name, tier, switchesFor(tier)); err != nil {
		return nil, err
	}
	return access.MethodView(method)
}

// invocation is a call of a method that has passed every check.
type invocation struct {
	call   *Call
	view   *security.View
	method security.Method
	args   *security.Arguments
	// row is nil for a class method.
	row *loadedRow
}

// Invoke checks a call of a declared method; id is empty for a class method. A readonly method or
// a dry run gives its result. Any other gives a [*Change], for the tool to return.
func (c *Call) Invoke(ctx context.Context, class, method, id string, arguments json.RawMessage) (any, error) {
	in, err := c.findMethod(ctx, class, method)
	if err != nil {
		return nil, err
	}
	if err := in.bind(ctx, id, arguments); err != nil {
		return nil, err
	}
	switch {
	case in.args.DryRun && !in.method.SupportsDryRun:
		return in.wouldCall()
	case in.args.DryRun || Tier(in.method.Permission) == Readonly:
		return in.run(ctx)
	}
	return in.change(), nil
}

func (c *Call) findMethod(ctx context.Context, class, name string) (*invocation, error) {
	access, err := c.accessToChange(ctx, Readonly)
	if err != nil {
		return nil, err
	}
	declared, err := access.Methods(class)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(declared, func(method security.Method) bool { return method.Name == name })
	if i < 0 {
		return nil, errNoMethod(class, name, c.callable(access, declared))
	}
	view, err := c.permitMethod(access, declared[i])
	if err != nil {
		return nil, err
	}
	return &invocation{call: c, view: view, method: declared[i]}, nil
}

func errNoMethod(class, name string, callable []security.Method) error {
	var known []string
	for _, method := range callable {
		known = append(known, method.Name)
	}
	return security.Errorf(security.InvalidArgument,
		"Class %s has no method %s.%s get_schema lists those that you can call.",
		class, names.Quote(name), names.DidYouMean(name, known))
}

// bind checks the arguments, and loads the row that the method works on.
func (in *invocation) bind(ctx context.Context, id string, arguments json.RawMessage) error {
	switch {
	case in.method.Instance && id == "":
		return security.Errorf(security.InvalidArgument, "Method %s works on one row. Give object_id.", in.method.Name)
	case !in.method.Instance && id != "":
		return security.Errorf(security.InvalidArgument,
			"Method %s works on the class, not on one row. Leave object_id out.", in.method.Name)
	}
	args, err := in.view.Access().Arguments(in.method, arguments)
	if err != nil {
		return err
	}
	in.args = args
	if in.method.Instance {
		in.row, err = in.call.load(ctx, in.view.Class(), id)
		if err != nil {
			return err
		}
	}
	return in.call.checkTargets(ctx, in.args.Targets)
}

func (in *invocation) change() *Change {
	change := &Change{Tier: Tier(in.method.Permission), Apply: in.run}
	if in.row != nil {
		change.State = in.row.version()
	}
	// A reload may put another function behind the name while a person decides.
	change.State += " " + in.method.Function
	change.showCall(shownCall{
		name:        in.method.Name,
		description: in.method.Description,
		class:       in.view.Class(),
		row:         in.row,
		access:      in.view.Access(),
		args:        in.args.Values,
	})
	if in.method.SupportsDryRun {
		change.Rehearse = func(ctx context.Context) (json.RawMessage, error) {
			result, err := in.send(ctx, true)
			return result.Result, err
		}
	}
	return change
}

type methodTarget struct {
	ClassName string  `json:"class_name"`
	Method    string  `json:"method"`
	ObjectID  *string `json:"object_id"`
}

func (in *invocation) target() methodTarget {
	target := methodTarget{ClassName: in.view.Class(), Method: in.method.Name}
	if in.row != nil {
		target.ObjectID = &in.row.id
	}
	return target
}

type methodResult struct {
	methodTarget
	DryRun bool            `json:"dry_run,omitempty"`
	Result json.RawMessage `json:"result"`
	Note   string          `json:"note,omitempty"`
}

func (in *invocation) run(ctx context.Context) (any, error) { return in.send(ctx, in.args.DryRun) }

// resultOverhead is room for what surrounds a method's result.
const resultOverhead = 1 << 10

func (in *invocation) send(ctx context.Context, dryRun bool) (methodResult, error) {
	params := maps.Clone(in.args.Values)
	if in.row != nil {
		params["objectId"] = json.RawMessage(compactjson.String(in.row.id))
		params["className"] = json.RawMessage(compactjson.String(in.view.Class()))
	}
	if dryRun {
		params["dry_run"] = json.RawMessage("true")
	}
	var reply struct{ Result json.RawMessage }
	if err := in.call.send(ctx, http.MethodPost, "/functions/"+in.method.Function, params, &reply); err != nil {
		return methodResult{}, err
	}
	// A method may well return the row that it has just archived.
	shaped := in.view.Access().WithoutCanonicalFilters().Shape(reply.Result)
	result := methodResult{methodTarget: in.target(), DryRun: dryRun, Result: shaped}
	room := max(in.call.ResultBudget()-resultOverhead, in.call.ResultBudget()/2)
	if len(shaped) > room {
		// An error would have the caller run it again.
		result.Result = json.RawMessage("null")
		result.Note = fmt.Sprintf("The method ran. Its result is left out: it has %d characters, and the limit is %d.",
			len(shaped), room)
	}
	return result, nil
}

type plannedCall struct {
	Class    string          `json:"class"`
	Method   string          `json:"method"`
	Type     string          `json:"type"`
	ObjectID *string         `json:"object_id"`
	Args     json.RawMessage `json:"args"`
}

type wouldCallResult struct {
	methodTarget
	DryRun    bool        `json:"dry_run"`
	Real      bool        `json:"supports_real_dry_run"`
	WouldCall plannedCall `json:"would_call"`
	Note      string      `json:"note"`
}

// wouldCall is the dry run of a method that has none of its own.
func (in *invocation) wouldCall() (any, error) {
	args, err := encodeResult(in.args.Values)
	if err != nil {
		return nil, err
	}
	target := in.target()
	return wouldCallResult{
		methodTarget: target,
		DryRun:       true,
		WouldCall: plannedCall{
			Class:    target.ClassName,
			Method:   target.Method,
			Type:     in.method.Kind(),
			ObjectID: target.ObjectID,
			Args:     in.view.Access().Shape(args),
		},
		Note: "Nothing ran. The call passed every check here; the method may still refuse it.",
	}, nil
}
