package parse

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// includeCheck takes out the included rows that pass their View's narrowing only because an
// afterFind changed them. [security.Selection.Shape] takes out those that do not pass at all.
type includeCheck struct {
	reader Reader
	access *security.Access
	// inView holds the verdict on each row so far.
	inView map[security.Pointer]bool
}

func (r Reader) newIncludeCheck(view *security.View) *includeCheck {
	return &includeCheck{reader: r, access: view.Access()}
}

// vet returns the row less the included rows that are outside their View.
func (c *includeCheck) vet(ctx context.Context, row security.Row) (security.Row, error) {
	// A trigger can add an include, so it is the row that tells whether there is one.
	if !strings.Contains(string(row), `"Object"`) {
		return row, nil
	}
	vetted, _, err := c.value(ctx, gjson.Parse(string(row)), 0)
	return security.Row(vetted), err
}

// maxNesting is past what MongoDB can store.
const maxNesting = 256

// value returns the JSON of a value less the rows that are outside their View, and whether the
// value itself may stay.
func (c *includeCheck) value(ctx context.Context, value gjson.Result, depth int) (string, bool, error) {
	if value.Type != gjson.JSON || !strings.Contains(value.Raw, `"Object"`) {
		return value.Raw, true, nil
	}
	if depth == maxNesting {
		return "", false, nil
	}
	if depth > 0 && value.Get("__type").Str == "Object" {
		stays, err := c.stays(ctx, value)
		if err != nil || !stays {
			return "", false, err
		}
	}
	var members []string
	for key, member := range value.ForEach {
		vetted, stays, err := c.value(ctx, member, depth+1)
		switch {
		case err != nil:
			return "", false, err
		case stays && value.IsArray():
			members = append(members, vetted)
		case stays:
			members = append(members, key.Raw+":"+vetted)
		}
	}
	if value.IsArray() {
		return "[" + strings.Join(members, ",") + "]", true, nil
	}
	return "{" + strings.Join(members, ",") + "}", true, nil
}

func (c *includeCheck) stays(ctx context.Context, included gjson.Result) (bool, error) {
	row := security.Pointer{Class: included.Get("className").Str, ID: included.Get("objectId").Str}
	if verdict, known := c.inView[row]; known {
		return verdict, nil
	}
	view, _ := c.access.View(row.Class, security.Get)
	if view == nil || listsValues(view.Narrowing()) || !view.Admits(security.Row(included.Raw)) {
		// Shape decides.
		return true, nil
	}
	verdict, err := c.reader.isStoredInView(ctx, view, row.ID)
	if err != nil {
		return false, err
	}
	if c.inView == nil {
		c.inView = map[security.Pointer]bool{}
	}
	c.inView[security.Pointer{Class: strings.Clone(row.Class), ID: strings.Clone(row.ID)}] = verdict
	return verdict, nil
}
