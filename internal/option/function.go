package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/template"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// CheckDeclared checks a policy's functions, methods and named queries.
func CheckDeclared(policy *security.Policy, hasMongo bool) error {
	for _, class := range slices.Sorted(maps.Keys(policy.Classes)) {
		for _, method := range policy.Classes[class].Methods {
			if err := checkExchange(method); err != nil {
				return In("class "+class, In("method "+method.Name, err))
			}
		}
	}
	for _, function := range policy.Functions {
		if err := checkFunction(function); err != nil {
			return In("function "+function.Name, err)
		}
	}
	for _, query := range policy.Queries {
		if err := checkQuery(query, hasMongo); err != nil {
			return In("query "+query.Name, err)
		}
	}
	return nil
}

// maxToolName is the longest that model hosts take.
const maxToolName = 64

func checkToolName(name string) error {
	if !names.IsField(name) || len(name) > maxToolName {
		return fmt.Errorf("a name starts with a letter, and holds up to %d letters, digits and underscores",
			maxToolName)
	}
	return nil
}

func checkFunction(f security.Method) error {
	return First(
		checkToolName(f.Name),
		FailIf(f.Permission == "", "permission", "is required, and is readonly, write or admin"),
		In("permission", CheckTier(f.Permission)),
		FailIf(f.Instance, "instance", "is only for a method: give the function a param of type id:<class>"),
		checkParamNames(f.Params, "idempotency_key"),
		checkExchange(f),
	)
}

// checkExchange checks what is sent to a function or a method, and what is done with its result.
func checkExchange(m security.Method) error {
	return First(
		FailIf(m.Calls != "" && m.Function != "", "calls", "means the same as function: keep one"),
		FailIf(!names.IsCloudFunction(m.CloudName()), "calls", "a name holds letters, digits and any of _ . : -"),
		checkParams(m.Params),
		checkInstants(m.Params),
		checkKeys(m),
		checkBinds(m),
		checkHeaders(m.Headers),
		checkReturns(m.Returns),
		In("result_fields", checkPaths(m.ResultFields...)),
		NotEmptyList("result_fields", m.ResultFields),
		FailIf(len(template.Find(m.ErrorKey)) > 0 || strings.Contains(m.ErrorKey, "."), "error_key",
			"is one key of the result, with no dot"),
	)
}

// checkKeys checks the names under which the function gets its arguments.
func checkKeys(m security.Method) error {
	var taken []string
	if m.Instance {
		taken = []string{"objectId", "className"}
	}
	claim := func(key string) error {
		switch {
		case !names.IsName(key) || !names.IsField(key[:1]) || isDryRun(key):
			return fmt.Errorf("%s is reserved, or is not a word that starts with a letter", names.Quote(key))
		case slices.Contains(taken, key):
			return fmt.Errorf("another argument is sent as %s", key)
		}
		taken = append(taken, key)
		return nil
	}
	for _, param := range m.Params {
		if err := claim(param.Key()); err != nil {
			return In("param "+param.Name, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.Binds)) {
		if err := claim(key); err != nil {
			return In("bind "+key, err)
		}
	}
	return nil
}

func isDryRun(key string) bool { return strings.EqualFold(strings.ReplaceAll(key, "_", ""), "dryrun") }

func checkBinds(m security.Method) error {
	source := func(ref template.Ref) (json.RawMessage, error) {
		if ref.Param == "" {
			return json.RawMessage("null"), nil
		}
		param, err := findParam(m.Params, ref)
		switch {
		case err != nil || len(ref.Field) == 0:
		case param.Class() == "":
			err = fmt.Errorf("%s reads a field, so param %s needs the type id:<class>", ref, param.Name)
		default:
			err = checkPaths(strings.Join(ref.Field, "."))
		}
		return json.RawMessage("null"), err
	}
	for _, key := range slices.Sorted(maps.Keys(m.Binds)) {
		if _, err := template.Value(m.Binds[key], source); err != nil {
			return In("bind "+key, err)
		}
	}
	return nil
}

// BoundFields returns, by class, the columns that a method's binds read from the rows that it is given.
func BoundFields(m security.Method) map[string][]string {
	fields := map[string][]string{}
	source := func(ref template.Ref) (json.RawMessage, error) {
		if param, err := findParam(m.Params, ref); err == nil && len(ref.Field) > 0 {
			fields[param.Class()] = append(fields[param.Class()], ref.Field[0])
		}
		return json.RawMessage("null"), nil
	}
	for _, key := range slices.Sorted(maps.Keys(m.Binds)) {
		_, _ = template.Value(m.Binds[key], source) // CheckDeclared reports a mistake.
	}
	return fields
}

var (
	// ownHeaders say who is calling, or how the request is framed and routed.
	ownHeaders = []string{
		"host", "connection", "keep-alive", "upgrade", "te", "trailer", "transfer-encoding", "expect",
		"accept-encoding", "forwarded", "x-real-ip", "idempotency-key",
	}
	ownHeaderPrefixes = []string{"x-parse-", "x-forwarded-", "x-http-method", "x-method-", "content-", "proxy-"}
	// appHeaders are the two of Parse's own that an app fills as it likes, and that carry no rights.
	appHeaders = []string{"x-parse-cloud-context", "x-parse-client-version"}
)

func checkHeaders(headers map[string]string) error {
	var seen []string
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		// Some proxies read an underscore as a dash.
		plain := strings.ToLower(strings.ReplaceAll(name, "_", "-"))
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(plain, prefix) }
		isOwn := slices.Contains(ownHeaders, plain) || slices.ContainsFunc(ownHeaderPrefixes, hasPrefix)
		var err error
		switch {
		case !names.IsName(name):
			err = errors.New("a name holds letters, digits, dashes and underscores, and no colon")
		case isOwn && !slices.Contains(appHeaders, plain):
			err = errors.New("this header says who is calling or how, so only the server sets it")
		case slices.Contains(seen, plain):
			err = errors.New("is set twice")
		default:
			err = checkHeaderValue(headers[name])
		}
		if err != nil {
			return In("header "+name, err)
		}
		seen = append(seen, plain)
	}
	return nil
}

func checkHeaderValue(value string) error {
	if strings.TrimSpace(value) == "" || strings.ContainsFunc(value, unicode.IsControl) {
		return errors.New("the value must be one line of text")
	}
	for _, found := range template.Find(value) {
		switch {
		case found == template.UserID && value != found:
			return errors.New(found + " must be the whole value, with no text around it")
		case found != template.UserID && found != template.SessionToken:
			return fmt.Errorf("unknown placeholder %s: a header takes %s, %s, {env.NAME} and {file./path}",
				found, template.SessionToken, template.UserID)
		}
	}
	return nil
}

func checkReturns(all []security.Returned) error {
	for i, returned := range all {
		err := checkReadableClass(returned.Class)
		if err == nil && returned.Path != "" {
			err = checkPaths(returned.Path)
		}
		if slices.ContainsFunc(all[:i], func(earlier security.Returned) bool { return earlier.Path == returned.Path }) {
			err = errors.New("another returns has the same path")
		}
		if err != nil {
			return In("returns "+returned.Class, err)
		}
	}
	return nil
}

func checkReadableClass(class string) error {
	if strings.HasPrefix(class, "_") && !names.IsSystemClass(class) {
		return fmt.Errorf("%s is internal to Parse Server and cannot be read", names.Quote(class))
	}
	return CheckClassNames([]string{class})
}

// checkPaths checks dotted paths into a result or a row.
func checkPaths(paths ...string) error {
	for _, path := range paths {
		for key := range strings.SplitSeq(path, ".") {
			switch {
			case names.IsInternal(key) || key == "ACL":
				return fmt.Errorf("%s is never shown or passed on", key)
			case !names.IsKey(key) || strings.ContainsAny(key, "{}[]*,"):
				return fmt.Errorf("%s is not a path: join keys with dots, as in rows.title, which leads through lists",
					names.Quote(path))
			}
		}
	}
	return nil
}
