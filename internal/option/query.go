package option

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/template"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// MaxQueryLimit is the most rows that one page of a query can be asked for.
const MaxQueryLimit = 1000

const sampleID = `"sample"`

// samples holds a value of each type of param, as [security.Access.QueryArguments] gives it.
var samples = map[string]string{
	"string": `"sample"`, "number": "1", "integer": "1", "boolean": "true",
	"date": `{"$date":"2025-01-01"}`, "object": `{"sample":1}`, "array": `["sample"]`,
}

// checkParamNames checks the names of a tool's params, which cannot be those that it adds itself.
func checkParamNames(params []security.Param, reserved ...string) error {
	var seen []string
	for _, param := range params {
		name := param.Name
		switch {
		case !names.IsField(name) || names.IsInternal(name) || isDryRun(name) || slices.Contains(reserved, name):
			return In("param "+name, errors.New("that name is reserved, or is not a word that starts with a letter"))
		case slices.Contains(seen, name):
			return In("param "+name, errors.New("is declared twice"))
		}
		seen = append(seen, name)
	}
	return nil
}

func checkParams(params []security.Param) error {
	for _, param := range params {
		if err := checkParam(param); err != nil {
			return In("param "+param.Name, err)
		}
	}
	return nil
}

func checkParam(param security.Param) error {
	if samples[param.Type] == "" && param.Class() == "" {
		return fmt.Errorf("the type %s is not one of string, number, integer, boolean, date, object, array, "+
			"id:<class> or pointer:<class>", names.Quote(param.Type))
	}
	return First(
		In("values", checkValues(param)),
		NotEmptyList("values", param.Choices()),
		In("default", checkDefault(param)),
	)
}

func checkValues(param security.Param) error {
	isNumber := param.Type == "number" || param.Type == "integer"
	if param.Values != nil && !isNumber && param.Type != "string" && param.Type != "array" {
		return errors.New("is only for a string, a number, an integer or an array")
	}
	for i, choice := range param.Choices() {
		// A model's choice is read in any case.
		isSame := func(earlier string) bool { return strings.EqualFold(earlier, choice) }
		switch {
		case slices.ContainsFunc(param.Choices()[:i], isSame):
			return fmt.Errorf("%s is listed twice", names.Quote(choice))
		case isNumber && (!gjson.Valid(choice) || gjson.Parse(choice).Type != gjson.Number):
			return fmt.Errorf("%s is not a number", names.Quote(choice))
		}
	}
	return nil
}

func checkDefault(param security.Param) error {
	text, _ := param.Default.(string)
	switch {
	case param.Default == nil:
		return nil
	case param.Required:
		return errors.New("a required param has no default: keep one")
	case len(template.Find(text)) > 0:
		return errors.New(`takes no placeholder: "me" stands for the caller in an id:_User, and bind fixes a value`)
	}
	// Whether a date may be a period is for checkInstants to say.
	_, err := noSchema().QueryArguments(security.NamedQuery{Params: []security.Param{param}}, nil)
	return err
}

func noSchema() *security.Access {
	return new(security.Policy).For(nil, security.Principal{UserID: "sample"})
}

// checkInstants refuses a default such as "last month", where a function needs one date.
func checkInstants(params []security.Param) error {
	for _, param := range params {
		if param.Type != "date" || param.Default == nil {
			continue
		}
		if _, err := noSchema().Arguments(security.Method{Params: []security.Param{param}}, nil); err != nil {
			return In("param "+param.Name, In("default", err))
		}
	}
	return nil
}

func findParam(params []security.Param, ref template.Ref) (security.Param, error) {
	var known []string
	for _, param := range params {
		if param.Name == ref.Param {
			return param, nil
		}
		known = append(known, param.Name)
	}
	return security.Param{}, fmt.Errorf("%s names no param.%s", ref, names.DidYouMean(ref.Param, known))
}

func checkQuery(q security.NamedQuery, hasMongo bool) error {
	hasRowOptions := q.Where != nil || q.Keys != nil || q.Include != nil || q.Order != "" || q.Limit != 0
	err := First(
		checkToolName(q.Name),
		FailIf(q.Class == "", "class", Required),
		In("class", checkReadableClass(q.Class)),
		checkParamNames(q.Params, "cursor", "skip"),
		checkParams(q.Params),
		FailIf(q.Pipeline != nil && hasRowOptions, "pipeline",
			"cannot go with where, keys, include, order or limit: write those as stages"),
		FailIf(q.Pipeline != nil && !hasMongo, "pipeline", NeedsMongo),
		FailIf(q.Limit < 0 || q.Limit > MaxQueryLimit, "limit", fmt.Sprintf("is from 1 to %d", MaxQueryLimit)),
		In("keys", checkFieldPaths(q.Keys)),
		NotEmptyList("keys", q.Keys),
		In("include", checkFieldPaths(q.Include)),
		In("order", checkFieldPaths(strings.FieldsFunc(q.Order, func(r rune) bool { return r == ',' }))),
	)
	if err != nil {
		return err
	}
	return checkPlaceholders(q)
}

func checkFieldPaths(paths []string) error {
	for _, path := range paths {
		if found := template.Find(path); len(found) > 0 {
			return fmt.Errorf("takes only names of fields, and %s can only be a value", found[0])
		}
		if err := checkPaths(strings.TrimLeft(path, "- ")); err != nil {
			return err
		}
	}
	return nil
}

// checkPlaceholders fills the query with every param, and then with only those that it is sure to get.
func checkPlaceholders(q security.NamedQuery) error {
	where := "where"
	if q.Pipeline != nil {
		where = "pipeline"
	}
	used := map[string]bool{}
	_, err := fillSample(q, func(param security.Param) bool {
		used[param.Name] = true
		return true
	})
	if err != nil {
		return In(where, err)
	}
	_, err = fillSample(q, func(param security.Param) bool { return param.Required || param.Default != nil })
	if err != nil {
		return In(where, err)
	}
	for _, param := range q.Params {
		err := First(
			FailIf(param.SendAs != "", "send_as", "is only for a function or a method"),
			FailIf(!used[param.Name], "param "+param.Name,
				fmt.Sprintf(`would be ignored: put "{param.%s}" in the %s`, param.Name, where)),
		)
		if err != nil {
			return In("param "+param.Name, err)
		}
	}
	return nil
}

// SampleQuery returns a query's where or pipeline, with a made-up value for each placeholder.
func SampleQuery(q security.NamedQuery) (json.RawMessage, error) {
	return fillSample(q, func(security.Param) bool { return true })
}

func fillSample(q security.NamedQuery, isGiven func(security.Param) bool) (json.RawMessage, error) {
	return FillQuery(q, func(ref template.Ref) (json.RawMessage, error) {
		if ref.Param == "" {
			return json.RawMessage(sampleID), nil
		}
		param, err := findParam(q.Params, ref)
		switch {
		case err != nil:
			return nil, err
		case len(ref.Field) > 0:
			return nil, fmt.Errorf("%s reads a field of a row, which only bind can do", ref)
		case !isGiven(param):
			return nil, nil
		}
		return sampleOf(param), nil
	})
}

func sampleOf(param security.Param) json.RawMessage {
	switch {
	case param.Class() != "":
		return json.RawMessage(sampleID)
	case param.Type == "string" && len(param.Choices()) > 0:
		return json.RawMessage(compactjson.String(param.Choices()[0]))
	}
	return json.RawMessage(samples[param.Type])
}

// FillQuery returns a query's pipeline if it has one, and otherwise its where.
func FillQuery(q security.NamedQuery, source template.Source) (json.RawMessage, error) {
	switch {
	case q.Pipeline != nil:
		return template.Pipeline(q.Pipeline, source)
	case q.Where != nil:
		return template.Where(q.Where, source)
	}
	return json.RawMessage("{}"), nil
}
