package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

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
	if i := slices.IndexFunc(declared, func(method security.Method) bool { return method.Name == name }); i >= 0 {
		view, err := c.permitMethod(access, declared[i])
		return &invocation{call: c, view: view, method: declared[i]}, err
	}
	var known []string
	for _, method := range c.callable(access, declared) {
		known = append(known, method.Name)
	}
	return nil, security.Errorf(security.InvalidArgument, "Class %s has no method %s.%s get_schema lists those that you can call.", class, names.Quote(name), names.DidYouMean(name, known))
}

func (in *invocation) bind(ctx context.Context, id string, arguments json.RawMessage) (err error) {
	switch {
	case in.method.Instance && id == "":
		return security.Errorf(security.InvalidArgument, "Method %s works on one row. Give object_id.", in.method.Name)
	case !in.method.Instance && id != "":
		return security.Errorf(security.InvalidArgument, "Method %s works on the class, not on one row. Leave object_id out.", in.method.Name)
	}
	if in.args, err = in.view.Access().Arguments(in.method, arguments); err != nil {
		return err
	}
	if in.method.Instance {
		if in.row, err = in.call.load(ctx, in.view.Class(), id); err != nil {
			return err
		}
	}
	return in.call.checkTargets(ctx, in.args.Targets)
}

func (in *invocation) change() *Change {
	change := &Change{Tier: Tier(in.method.Permission), Apply: in.run}
	target := "the class " + in.view.Class()
	if in.row != nil {
		target, change.State = in.row.title(), in.row.version()
	}
	// A reload may put another function behind the name while a person decides.
	change.State += " " + in.method.Function
	change.Summary = "Run " + in.method.Name + " on " + target
	if in.method.Description != "" {
		change.Details = append(change.Details, "("+in.method.Description+")")
	}
	for _, name := range slices.Sorted(maps.Keys(in.args.Values)) {
		change.Details = append(change.Details, name+": "+spell(gjson.ParseBytes(in.view.Access().Shape(in.args.Values[name]))))
	}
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
		params["objectId"], params["className"] = json.RawMessage(quote(in.row.id)), json.RawMessage(quote(in.view.Class()))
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
	if room := min(in.call.ResultBudget(), MaxResultBytes-resultOverhead); len(shaped) > room {
		// An error would have the caller run it again.
		result.Result = json.RawMessage("null")
		result.Note = fmt.Sprintf("The method ran. Its result is left out: it has %d characters, and the limit is %d.", len(shaped), room)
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

// wouldCall is the dry run of a method that has none of its own.
func (in *invocation) wouldCall() (any, error) {
	target := in.target()
	args, err := encodeResult(in.args.Values)
	return struct {
		methodTarget
		DryRun    bool        `json:"dry_run"`
		Real      bool        `json:"supports_real_dry_run"`
		WouldCall plannedCall `json:"would_call"`
		Note      string      `json:"note"`
	}{
		methodTarget: target,
		DryRun:       true,
		WouldCall:    plannedCall{target.ClassName, target.Method, in.method.Kind(), target.ObjectID, in.view.Access().Shape(args)},
		Note:         "Nothing ran. The call passed every check here; the method may still refuse it.",
	}, err
}
