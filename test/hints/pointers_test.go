package hints

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// refusal returns the message of a call that must fail.
func (c caller) refusal(t *testing.T, tool, arguments string) string {
	t.Helper()
	result, err := c.try(t, tool, arguments)
	if err == nil {
		t.Errorf("%s %s gives %s, want a refusal", tool, arguments, result.Raw)
		return ""
	}
	return err.Error()
}

func (c caller) wantRefusal(t *testing.T, tool, arguments, want string) {
	t.Helper()
	if message := c.refusal(t, tool, arguments); !strings.Contains(message, want) {
		t.Errorf("%s %s is refused with %q, want %q", tool, arguments, message, want)
	}
}

var (
	advisedFilter = regexp.MustCompile(`Filter with \{(.*)\}, or with \$notInQuery`)
	advisedKeys   = regexp.MustCompile(`give keys (\[.*\])`)
)

func TestTheAdviceOnAPathThroughPointersWorks(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, ann caller) {
		for _, test := range []struct{ class, path, value, found, others string }{
			{"Job", "team.email", "a@example.com", "1", "2"},
			{"Job", "team.1.email", "b@example.com", "1", "2"},
			{"Job", "info.owner.name", "Acme", "1", "2"},
			{"Job", "lines.by.name", "Bolt", "1", "2"},
			{"Sparse", "team.name", "Acme", "1", "60"},
			{"Sparse", "info.who.name", "Acme", "1", "60"},
		} {
			class := fmt.Sprintf(`"class_name": %q`, test.class)
			message := ann.refusal(t, "count_objects",
				fmt.Sprintf(`%s, "where": {%q: %q}`, class, test.path, test.value))
			filter := advisedFilter.FindStringSubmatch(message)
			keys := advisedKeys.FindStringSubmatch(message)
			if filter == nil || keys == nil {
				t.Errorf("%s: no advice in %q", test.path, message)
				continue
			}
			where := strings.Replace(filter[1], "…", `"`+test.value+`"`, 1)
			wantText(t, where, ann.count(t, test.class, where).Get("count").Raw, test.found)
			rows := ann.call(t, "query_class", fmt.Sprintf(`%s, "where": {%s}, "keys": %s`, class, where, keys[1]))
			if !strings.Contains(rows.Get("results").Raw, test.value) {
				t.Errorf("keys %s give %s, want %s in it", keys[1], rows.Raw, test.value)
			}
			where = strings.Replace(where, "$inQuery", "$notInQuery", 1)
			wantText(t, where, ann.count(t, test.class, where).Get("count").Raw, test.others)
		}
	})
}

func TestNoConditionPassesThroughPointers(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, ann caller) {
		for _, arguments := range []string{
			`"where": {"team.email": {"$ne": "a@example.com"}}`,
			`"where": {"team.email": {"$nin": ["a@example.com"]}}`,
			`"where": {"team.email": {"$exists": false}}`,
			`"where": {"team.email": {"$regex": "^a"}}`,
			`"where": {"team": {"$elemMatch": {"email": "a@example.com"}}}`,
			`"where": {"lines": {"$elemMatch": {"by.name": "Bolt"}}}`,
			`"where": {"cost": 5, "$or": [{"state": "open"}, {"team.email": "x"}]}`,
			`"where": {"$nor": [{"info.owner.name": "Acme"}]}`,
			`"where": {"client": {"$select": {"query": {"className": "Job", "where": {"team.name": "x"}}, ` +
				`"key": "client"}}}`,
		} {
			ann.wantRefusal(t, "query_class", `"class_name": "Job", `+arguments, "holds pointers to Person")
		}
		ann.wantRefusal(t, "count_objects", `"class_name": "Counted", "where": {"info.stored.name": "Acme"}`,
			"pointers")
		message := ann.refusal(t, "count_objects", `"class_name": "Job", "where": {"cards.name": "x"}`)
		wantText(t, "a hidden class", message,
			"cards points to a class that is not available, so it cannot be followed.")
	})
}

func TestEveryToolRefusesAPathThroughPointers(t *testing.T) {
	f := onMongo(t)
	config := f.directConfig()
	// Where a class is hidden, no order may have a dot.
	delete(config.Policy.Classes, "Card")
	ann := f.asAnn(t, config)
	ordered := toolCall{"query_class", `"class_name": "Job", "order": "-info.owner.name"`}
	for _, call := range append(callsWith(`{"team.email": "a@example.com"}`), ordered) {
		ann.wantRefusal(t, call.tool, call.arguments, "holds pointers to Person")
	}
}

func TestOtherDottedPathsAreAnswered(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, ann caller) {
		for _, test := range []struct{ class, where, count string }{
			{"Job", `"info.size": 3`, "1"},
			{"Job", `"lines.sku": "a"`, "1"},
			{"Job", `"team.0": {"$exists": true}`, "2"},
			{"Job", `"team.length": 2`, "1"},
			{"Job", `"team": {"$elemMatch": {"$eq": "u1"}}`, "1"},
			{"Job", `"team": "u2"`, "2"},
			// Only a row that ann cannot read has a pointer there.
			{"Job", `"tags.name": "Acme"`, "0"},
			// The row with a pointer is not among those asked about.
			{"Sparse", `"state": "s1", "info.who.name": "plain"`, "1"},
		} {
			wantText(t, test.where, ann.count(t, test.class, test.where).Get("count").Raw, test.count)
		}
	})
}

func TestASubQueryReachesPointersAtAnyDepth(t *testing.T) {
	const nobody = `{"className": "Person", "where": {"name": "Nobody"}}`
	const acme = `{"className": "Person", "where": {"name": "Acme"}}`
	onEveryRoute(t, func(t *testing.T, ann caller) {
		for where, want := range map[string]string{
			`"info.owner": {"$inQuery": ` + nobody + `}`:                             "0",
			`"info.owner": {"$notInQuery": ` + nobody + `}`:                          "3",
			`"$or": [{"info.owner": {"$inQuery": ` + acme + `}}, {"cost": 7}]`:       "2",
			`"$nor": [{"lines.by": {"$notInQuery": ` + acme + `}}, {"cost": 7}]`:     "0",
			`"$nor": [{"info.owner": {"$inQuery": ` + acme + `}}, {"cost": 7}]`:      "1",
			`"info.owner": {"$inQuery": ` + acme + `}, "state": {"$ne": "refunded"}`: "0",
		} {
			wantText(t, where, ann.count(t, "Job", where).Get("count").Raw, want)
		}
	})
}

func TestUnderTheScanGuardASampleFindsThePointers(t *testing.T) {
	f := onMongo(t)
	config := f.directConfig()
	config.ScanGuard = &agent.ScanGuard{}
	f.asAnn(t, config).wantRefusal(t, "count_objects", `"class_name": "Job", "where": {"team.email": "x"}`, "$inQuery")
}
