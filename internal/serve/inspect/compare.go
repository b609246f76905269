package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	comparedRows = 200
	comparedGets = 5
	// sessionMargin keeps a session from expiring during the comparison.
	sessionMargin = 10 * time.Minute
)

// compareReads reads as one user by both routes. What differs is the work of a trigger or of a
// server option, neither of which any API reveals.
func (c *checker) compareReads(ctx context.Context, user string) {
	switch {
	case user == "" && c.sameApp:
		c.skip("Comparing direct reads with Parse Server's, which finds triggers that they would bypass. Add --user <id or username>.")
		return
	case user != "" && c.mongo == nil:
		c.ok("There is no mongo_uri, so every read goes through Parse Server and there is nothing to compare.")
		return
	case user == "" || !c.sameApp || !c.parseWorks:
		return
	}
	principal, token, ok := c.signIn(ctx, user)
	if !ok {
		return
	}
	access := c.Policy.For(c.schema, principal).WithoutCanonicalFilters()
	before, classes, rows := c.findings(), 0, 0
	var unseen []string
	for _, exposed := range c.exposed() {
		if exposed.Route() == security.ReadsREST {
			continue
		}
		seen := 0
		if view, err := access.Readable(exposed.Class()); err == nil {
			seen = c.compareClass(ctx, view, c.parse.As(parse.Credential{SessionToken: token}))
		}
		if classes, rows = classes+min(seen, 1), rows+seen; seen == 0 {
			unseen = append(unseen, exposed.Class())
		}
	}
	if c.findings() == before {
		c.ok("Direct reads equal Parse Server's for %s, over %s of %s.", user, count(rows, "row"), count(classes, "class"))
	}
	if unseen != nil {
		c.skip("Comparing %s, of which this user can read no row. Try another user too.", strings.Join(unseen, ", "))
	}
}

// signIn borrows a session of the user's, since making one would change the app.
func (c *checker) signIn(ctx context.Context, user string) (who security.Principal, token string, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id, err := c.findUser(ctx, user)
	if err != nil {
		c.fault("Give the objectId or the username of a row of _User.", "--user: %s.", cause(err))
		return who, "", false
	}
	token, err = c.mongo.SessionOf(ctx, id, time.Now().Add(sessionMargin))
	if c.failed(err, "The user's sessions cannot be read") {
		return who, "", false
	}
	if token == "" {
		c.fault("Log in to the app as that user, or choose another.", "--user: %s has no live session to read Parse Server with.", user)
		return who, "", false
	}
	if _, err = c.parse.UserOf(ctx, token); errors.Is(err, parse.ErrInvalidSession) {
		c.fault("Make mongo_uri"+sameAppFix, "mongo_uri holds another app, or an old copy of this one: Parse Server does not know a session that is in it.")
		return who, "", false
	}
	who = security.Principal{UserID: id, Tenancy: everyTenant}
	if err == nil {
		who.Roles, err = c.mongo.RolesOfSignedIn(ctx, id)
	}
	return who, token, !c.failed(err, "The user cannot be looked up")
}

// compareClass returns how many rows it compared.
func (c *checker) compareClass(ctx context.Context, view *security.View, rest reader) int {
	class := view.Class()
	triggerFix := fmt.Sprintf("Put reads rest in class %s, so that every read runs its triggers.", class)
	found, err := c.differences(ctx, view, rest)
	if err == nil && found.any() {
		// What shows only once was a write between the two reads.
		var again difference
		again, err = c.differences(ctx, view, rest)
		found = found.alsoIn(again)
	}
	if err != nil && fault.AsError(err).Code == fault.ParseError {
		c.fault(triggerFix, "class %s: a direct read answers where Parse Server does not, as under a trigger or routeAllowList. %s.", class, cause(err))
		return 1
	}
	if c.failed(err, "class "+class+" cannot be compared") {
		return 1
	}
	if len(found.extraRows) > 0 {
		c.fault(triggerFix, "class %s: a direct read shows %s that Parse Server keeps from this user (%s). A beforeFind or afterFind trigger hides them.",
			class, count(len(found.extraRows), "row"), examples(found.extraRows))
	}
	if len(found.extraFields) > 0 {
		c.fault(fmt.Sprintf("If Parse Server's protectedFields option lists them, repeat it, as in: protected_fields %s * %s. If a trigger removes them, put reads rest in the class.", class, joinWords(found.extraFields)),
			"class %s: a direct read shows fields that Parse Server withholds from this user: %s.", class, strings.Join(found.extraFields, ", "))
	}
	if len(found.changedFields) > 0 {
		c.fault(triggerFix, "class %s: Parse Server gives other values than are stored for %s. An afterFind trigger changes them.", class, strings.Join(found.changedFields, ", "))
	}
	if len(found.missingRows) > 0 {
		c.fault(triggerFix, "class %s: a direct read lacks %s that Parse Server gives this user (%s). A trigger widens or replaces the query.",
			class, count(len(found.missingRows), "row"), examples(found.missingRows))
	}
	if found.counts && !found.inRows() {
		c.fault(triggerFix, "class %s: a direct read counts other rows than Parse Server does for this user. A beforeFind trigger changes the query.", class)
	}
	return found.rows
}

// A difference is how direct reads depart from Parse Server's. It holds ids and names, and no values.
type difference struct {
	rows                                               int
	extraRows, missingRows, extraFields, changedFields []string
	counts                                             bool
}

func (d difference) inRows() bool { return len(d.extraRows)+len(d.missingRows) > 0 }

func (d difference) any() bool {
	return d.inRows() || d.counts || len(d.extraFields)+len(d.changedFields) > 0
}

func (d difference) alsoIn(other difference) difference {
	both := func(a, b []string) []string {
		slices.Sort(a)
		return slices.DeleteFunc(slices.Compact(a), func(name string) bool { return !slices.Contains(b, name) })
	}
	return difference{
		d.rows, both(d.extraRows, other.extraRows), both(d.missingRows, other.missingRows),
		both(d.extraFields, other.extraFields), both(d.changedFields, other.changedFields), d.counts && other.counts,
	}
}

// differences tries each read that the user may make, since a trigger can treat them differently.
func (c *checker) differences(ctx context.Context, view *security.View, rest reader) (d difference, err error) {
	access, class := view.Access(), view.Class()
	var ids []string
	if find, refusal := access.View(class, security.Find); refusal == nil {
		ids, err = d.compareRows(ctx, c.direct(), rest, find, nil)
	} else {
		all, _ := c.whole.View(class, security.Find)
		var rows []security.Row
		rows, err = firstRows(ctx, c.direct(), all, view.Rows(), comparedGets, "objectId")
		ids = each(rows, security.Row.ID)
	}
	d.rows = len(ids)
	if get, refusal := access.View(class, security.Get); refusal == nil {
		for _, id := range ids[:min(len(ids), comparedGets)] {
			if err == nil {
				_, err = d.compareRows(ctx, c.direct(), rest, get, security.IDs(id))
			}
		}
	}
	if counted, refusal := access.View(class, security.Count); refusal == nil && err == nil {
		d.counts, err = countsDiffer(ctx, c.direct(), rest, counted)
	}
	return d, err
}

func countsDiffer(ctx context.Context, direct, rest reader, view *security.View) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	before, beforeErr := direct.Count(ctx, view, nil)
	served, servedErr := rest.Count(ctx, view, nil)
	after, afterErr := direct.Count(ctx, view, nil)
	return served < min(before, after) || served > max(before, after), errors.Join(beforeErr, servedErr, afterErr)
}

// compareRows returns the ids that either route gave.
func (d *difference) compareRows(ctx context.Context, direct, rest reader, view *security.View, where security.Filter) ([]string, error) {
	stored, storedEnd, err := shownRows(ctx, direct, view, where)
	if err != nil {
		return nil, err
	}
	served, servedEnd, err := shownRows(ctx, rest, view, where)
	if err != nil {
		return nil, err
	}
	either := maps.Clone(stored)
	maps.Copy(either, served)
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(id string) bool { return id > min(storedEnd, servedEnd) })
	for _, id := range ids {
		switch {
		case served[id] == nil:
			d.extraRows = append(d.extraRows, id)
		case stored[id] == nil:
			d.missingRows = append(d.missingRows, id)
		default:
			d.compareFields(view, stored[id], served[id])
		}
	}
	return ids, nil
}

func (d *difference) compareFields(view *security.View, stored, served map[string]any) {
	for _, field := range view.Columns() {
		ours, theirs := stored[field.Name], served[field.Name]
		switch {
		case ours != nil && theirs == nil:
			d.extraFields = append(d.extraFields, field.Name)
		case !reflect.DeepEqual(ours, theirs):
			d.changedFields = append(d.changedFields, field.Name)
		}
	}
}

// shownRows returns rows by id as a model would get them, and the id up to which they are all there.
func shownRows(ctx context.Context, from reader, view *security.View, where security.Filter) (shown map[string]map[string]any, end string, err error) {
	rows, err := firstRows(ctx, from, view, where, comparedRows)
	if err != nil {
		return nil, "", err
	}
	selection, err := view.Select(nil, nil)
	if err != nil {
		return nil, "", err
	}
	shown, end = map[string]map[string]any{}, "\xff"
	if len(rows) == comparedRows {
		end = slices.Max(each(rows, security.Row.ID))
	}
	for _, row := range rows {
		var fields map[string]any
		if shaped, admitted := selection.Shape(row); admitted {
			if err := json.Unmarshal(shaped, &fields); err != nil {
				return nil, "", err
			}
			dropFileURLs(fields)
			shown[row.ID()] = fields
		}
	}
	return shown, end, nil
}

// dropFileURLs removes what only Parse Server's files adapter knows.
func dropFileURLs(value any) {
	switch v := value.(type) {
	case map[string]any:
		if v["_type"] == "File" {
			delete(v, "url")
		}
		for _, member := range v {
			dropFileURLs(member)
		}
	case []any:
		for _, member := range v {
			dropFileURLs(member)
		}
	}
}
