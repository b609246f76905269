package parse

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxHeldBytes bounds the rows that wait for their included rows to be checked together.
	maxHeldBytes = 256 << 10
	// maxNesting is past what MongoDB can store.
	maxNesting = 256
)

// includeCheck takes out the included rows that pass their View's narrowing only because an
// afterFind changed them. [security.Selection.Shape] takes out those that do not pass at all.
type includeCheck struct {
	reader Reader
	access *security.Access
	yield  func(security.Row) bool

	// inView holds the verdict on each doubtful row. Those in unchecked have none yet.
	inView    map[security.Pointer]bool
	unchecked map[string][]string
	held      []security.Row
	heldBytes int
}

func (r Reader) newIncludeCheck(view *security.View, yield func(security.Row) bool) *includeCheck {
	return &includeCheck{reader: r, access: view.Access(), yield: yield}
}

// add yields a row, or holds it back until flush. It reports whether more rows are wanted.
func (c *includeCheck) add(ctx context.Context, row security.Row) (bool, error) {
	// A trigger can add an include, so it is the row that tells whether there is one.
	if holdsRows(string(row)) {
		keepIncluded(gjson.Parse(string(row)), 0, func(included gjson.Result) bool {
			c.note(ctx, included)
			return true
		})
	}
	if c.inView == nil {
		return c.yield(row), nil
	}
	c.held = append(c.held, row)
	c.heldBytes += len(row)
	if c.heldBytes < maxHeldBytes {
		return true, nil
	}
	return c.flush(ctx)
}

// note puts an included row down for checking, if it is doubtful.
func (c *includeCheck) note(ctx context.Context, included gjson.Result) {
	row := pointerTo(included)
	if _, known := c.inView[row]; known {
		return
	}
	view, _ := c.access.View(row.Class, security.Get)
	if view == nil || !c.reader.mayDifferStored(ctx, view) || !view.Admits(security.Row(included.Raw)) {
		return
	}
	if c.inView == nil {
		c.inView = map[security.Pointer]bool{}
		c.unchecked = map[string][]string{}
	}
	row = security.Pointer{Class: strings.Clone(row.Class), ID: strings.Clone(row.ID)}
	c.inView[row] = false
	c.unchecked[row.Class] = append(c.unchecked[row.Class], row.ID)
}

// flush checks the doubtful rows, and yields those that were held back.
func (c *includeCheck) flush(ctx context.Context) (bool, error) {
	for class, ids := range c.unchecked {
		view, err := c.access.View(class, security.Get)
		if err != nil {
			return false, err
		}
		stored, err := c.reader.storedInView(ctx, view, ids)
		if err != nil {
			return false, err
		}
		for _, id := range stored {
			c.inView[security.Pointer{Class: class, ID: id}] = true
		}
	}
	clear(c.unchecked)
	held := c.held
	c.held = nil
	c.heldBytes = 0
	for _, row := range held {
		checked, _ := keepIncluded(gjson.Parse(string(row)), 0, c.stays)
		if !c.yield(security.Row(checked)) {
			return false, nil
		}
	}
	return true, nil
}

func (c *includeCheck) stays(included gjson.Result) bool {
	inView, doubtful := c.inView[pointerTo(included)]
	return inView || !doubtful
}

func pointerTo(included gjson.Result) security.Pointer {
	return security.Pointer{Class: included.Get("className").Str, ID: included.Get("objectId").Str}
}

func holdsRows(text string) bool { return strings.Contains(text, `"Object"`) }

// keepIncluded returns the JSON of a value with only the included rows that stay, and whether the
// value itself does.
func keepIncluded(value gjson.Result, depth int, stays func(gjson.Result) bool) (string, bool) {
	if value.Type != gjson.JSON || !holdsRows(value.Raw) {
		return value.Raw, true
	}
	isIncluded := depth > 0 && value.Get("__type").Str == "Object"
	if depth == maxNesting || isIncluded && !stays(value) {
		return "", false
	}
	var members []string
	for key, member := range value.ForEach {
		kept, ok := keepIncluded(member, depth+1, stays)
		switch {
		case ok && value.IsArray():
			members = append(members, kept)
		case ok:
			members = append(members, key.Raw+":"+kept)
		}
	}
	if value.IsArray() {
		return "[" + strings.Join(members, ",") + "]", true
	}
	return "{" + strings.Join(members, ",") + "}", true
}
