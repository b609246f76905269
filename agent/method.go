package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/redact"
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

// invocation is a call of a method or a function.
type invocation struct {
	call   *Call
	access *security.Access
	method security.Method
	// view is that of a method's class, and nil for a function.
	view *security.View

	args *security.Arguments
	// row is nil but for an instance method. rows holds those that params name.
	row  *loadedRow
	rows map[string]*loadedRow

	bound   map[string]json.RawMessage
	headers map[string]string
	echoes  redact.Echoes
	shaper  *security.ResultShaper
}

// Invoke checks a call of a declared method; id is empty for a class method. A readonly method or
// a dry run gives its result. Any other gives a [*Change], for the tool to return.
func (c *Call) Invoke(ctx context.Context, class, method, id string, arguments json.RawMessage) (any, error) {
	in, err := c.findMethod(ctx, class, method)
	if err != nil {
		return nil, err
	}
	return in.plan(ctx, id, arguments)
}

// plan makes every check before anything is sent.
func (in *invocation) plan(ctx context.Context, id string, arguments json.RawMessage) (any, error) {
	if err := in.readArguments(ctx, id, arguments); err != nil {
		return nil, err
	}
	if err := in.fillBinds(); err != nil {
		return nil, err
	}
	if err := in.fillHeaders(); err != nil {
		return nil, err
	}
	in.noteCredentials()
	var err error
	in.shaper, err = in.access.ResultShaper(in.method)
	switch {
	case err != nil:
		return nil, err
	case in.args.DryRun && !in.method.SupportsDryRun:
		return in.wouldCall()
	case in.args.DryRun || Tier(in.method.Permission) == Readonly:
		in.call.countAsRead(ctx)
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
	return &invocation{call: c, access: access, view: view, method: declared[i]}, nil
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

// readArguments checks the arguments, and loads the rows that they name.
func (in *invocation) readArguments(ctx context.Context, id string, arguments json.RawMessage) error {
	switch {
	case in.method.Instance && id == "":
		return security.Errorf(security.InvalidArgument, "Method %s works on one row. Give object_id.", in.method.Name)
	case !in.method.Instance && id != "":
		return security.Errorf(security.InvalidArgument,
			"Method %s works on the class, not on one row. Leave object_id out.", in.method.Name)
	}
	args, err := in.access.Arguments(in.method, arguments)
	if err != nil {
		return err
	}
	in.args = args
	in.call.dates.note(args.RelativeDates)
	if in.method.Instance {
		in.row, err = in.call.load(ctx, in.view.Class(), id)
		if err != nil {
			return err
		}
	}
	if err := in.call.checkTargets(ctx, in.args.Targets); err != nil {
		return err
	}
	return in.loadRows(ctx)
}

func (in *invocation) change() *Change {
	change := &Change{Tier: Tier(in.method.Permission), Apply: in.run}
	if in.row != nil {
		change.State = in.row.version()
	}
	// A reload may put another function behind the name while a person decides.
	change.State += " " + in.method.CloudName()
	for _, name := range slices.Sorted(maps.Keys(in.rows)) {
		change.State += " " + in.rows[name].version()
	}
	change.State += in.settingsState()
	change.showCall(shownCall{
		name:        in.method.Name,
		description: in.method.Description,
		title:       in.method.Title,
		class:       in.class(),
		row:         in.row,
		access:      in.access,
		args:        in.args.Values,
		argRows:     in.rows,
	})
	if in.method.SupportsDryRun {
		change.Rehearse = func(ctx context.Context) (json.RawMessage, error) {
			result, err := in.send(ctx, true)
			return result.Result, err
		}
	}
	return change
}

// settingsState changes if a reload changes what the server adds to the call. It is empty if that is nothing.
func (in *invocation) settingsState() string {
	var settings []any
	for _, param := range in.method.Params {
		if param.Default != nil || param.SendAs != "" {
			settings = append(settings, param.Name, param.Default, param.SendAs)
		}
	}
	if settings == nil && len(in.method.Binds) == 0 {
		return ""
	}
	return fmt.Sprintf(" %x", sha256.Sum256(fmt.Appendf(nil, "%v %s", settings, in.method.Binds)))
}

// class is empty for a function.
func (in *invocation) class() string {
	if in.view == nil {
		return ""
	}
	return in.view.Class()
}

type methodTarget struct {
	ClassName string  `json:"class_name"`
	Method    string  `json:"method"`
	ObjectID  *string `json:"object_id"`
}

// target is nil for a function.
func (in *invocation) target() *methodTarget {
	if in.view == nil {
		return nil
	}
	target := &methodTarget{ClassName: in.view.Class(), Method: in.method.Name}
	if in.row != nil {
		target.ObjectID = &in.row.id
	}
	return target
}

func (in *invocation) run(ctx context.Context) (any, error) { return in.send(ctx, in.args.DryRun) }

func (in *invocation) send(ctx context.Context, dryRun bool) (methodResult, error) {
	rest, err := in.call.rest()
	if err != nil {
		return methodResult{}, err
	}
	returned, err := rest.RunFunction(ctx, parse.FunctionCall{
		Name:    in.method.CloudName(),
		Params:  in.params(dryRun),
		Headers: in.headers,
		Redact:  in.echoes.Text,
	})
	if err != nil {
		return methodResult{}, err
	}
	return in.present(ctx, returned, dryRun)
}

// params returns what the function gets. What the server sets comes last, so that nothing replaces it.
func (in *invocation) params(dryRun bool) map[string]json.RawMessage {
	params := map[string]json.RawMessage{}
	if len(in.method.Params) == 0 {
		maps.Copy(params, in.args.Values)
	}
	for _, param := range in.method.Params {
		if value, isGiven := in.args.Values[param.Name]; isGiven {
			params[param.Key()] = value
		}
	}
	maps.Copy(params, in.bound)
	if in.row != nil {
		params["objectId"] = json.RawMessage(compactjson.String(in.row.id))
		params["className"] = json.RawMessage(compactjson.String(in.view.Class()))
	}
	if dryRun {
		params["dry_run"] = json.RawMessage("true")
	}
	return params
}

type plannedCall struct {
	Class    string          `json:"class"`
	Method   string          `json:"method"`
	Type     string          `json:"type"`
	ObjectID *string         `json:"object_id"`
	Args     json.RawMessage `json:"args"`
}

type wouldCallResult struct {
	*methodTarget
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
	target := cmp.Or(in.target(), &methodTarget{Method: in.method.Name})
	return wouldCallResult{
		methodTarget: in.target(),
		DryRun:       true,
		WouldCall: plannedCall{
			Class:    target.ClassName,
			Method:   target.Method,
			Type:     in.method.Kind(),
			ObjectID: target.ObjectID,
			Args:     in.access.Shape(args),
		},
		Note: "Nothing ran. The call passed every check here; the method may still refuse it.",
	}, nil
}
