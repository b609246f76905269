package groups

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A key that a list gave counts members, so the rows that its filter finds are compared with distinct ids.
func TestAKeyIsAFilterForItsGroup(t *testing.T) {
	for _, field := range []string{
		"state", "client", "client.country", "client.owner.name", "info.kind", "info.ref no-é", "info", "tags",
		"due:quarter", "due:week", "client.since:month", "state,client.country", "lines.sku",
	} {
		for _, r := range routes(t)[1:3] {
			result := r.call(t, by, r.jobs, `"measures": "distinct:objectId", "limit": 5, "field": "`+field+`"`)
			groups := gjson.Get(result, "groups").Array()
			if len(groups) == 0 {
				t.Errorf("%s: %s gives %s", r.name, field, result)
			}
			for _, group := range groups {
				where := group.Get("key").Raw
				if path, _, _ := strings.Cut(field, ":"); !strings.Contains(field, ",") {
					where = `{"` + path + `": ` + where + `}`
				}
				counted := r.call(t, "count_objects", r.jobs, `"where": `+where)
				if gjson.Get(counted, "count").Raw != group.Get("distinct:objectId").Raw {
					t.Errorf("%s: the group %s has the filter %s, which gives %s", r.name, group.Raw, where, counted)
				}
			}
		}
	}
}
