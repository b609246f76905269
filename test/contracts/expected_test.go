package contracts

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/contracts"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var classes = []string{"Company", "Profile", "Customer", "Contract", "Invoice", "Note"}

// row is a row's own values, with an id for each pointer and the ISO text for each date.
type row map[string]any

func (r row) text(field string) string {
	text, _ := r[field].(string)
	return text
}

func (r row) number(field string) float64 {
	number, _ := r[field].(float64)
	return number
}

// plain takes rows in Parse's form or in that of a result.
func plain(tb testing.TB, objects ...stack.Object) []row {
	tb.Helper()
	data, err := json.Marshal(objects)
	harness.Check(tb, err)
	var rows []row
	harness.Check(tb, json.Unmarshal(data, &rows))
	for _, r := range rows {
		for _, key := range []string{"createdAt", "updatedAt", "className", "__type"} {
			delete(r, key)
		}
		for field, value := range r {
			r[field] = plainValue(value)
		}
	}
	return rows
}

func plainValue(value any) any {
	typed, _ := value.(map[string]any)
	switch {
	case typed["__type"] == "Pointer":
		return typed["objectId"]
	case typed["_type"] == "Pointer":
		return typed["id"]
	case typed["__type"] == "Date":
		return typed["iso"]
	}
	return value
}

func where(rows []row, holds func(row) bool) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !holds(r) })
}

func having(rows []row, field string, value any) []row {
	return where(rows, func(r row) bool { return r[field] == value })
}

// fromParse returns what the app's triggers leave a person of the seed data.
func (d *deployment) fromParse(tb testing.TB, p contracts.Person, class string) []row {
	tb.Helper()
	rows := plain(tb, d.Rows[class]...)
	switch class {
	case "Company":
		return inCompanies(rows, "objectId", p)
	case "Profile", "Customer":
		return inCompanies(rows, "company", p)
	case "Contract":
		rows = where(inCompanies(rows, "company", p), func(r row) bool {
			return r["confidential"] == false || r["company"] == p.Manages
		})
		for _, r := range rows {
			if stored := r.text("fileUrl"); stored != "" {
				r["fileUrl"] = p.SignedURL(stored)
			}
		}
	}
	return rows
}

func inCompanies(rows []row, field string, p contracts.Person) []row {
	return where(rows, func(r row) bool { return slices.Contains(p.Companies, r.text(field)) })
}

// visible returns what the lines that init suggests leave of that.
func (d *deployment) visible(tb testing.TB, p contracts.Person, class string) []row {
	tb.Helper()
	rows := d.fromParse(tb, p, class)
	switch class {
	case "Invoice":
		return inCompanies(rows, "company", p)
	case "Note":
		return having(rows, "owner", p.ID)
	}
	return rows
}

func wantRows(tb testing.TB, what string, got, want []row) {
	tb.Helper()
	if len(got) != len(want) {
		tb.Errorf("%s: got %d rows, want %d: %.600s", what, len(got), len(want), fmt.Sprint(got))
		return
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			tb.Errorf("%s: row %d is %v, want %v", what, i, got[i], want[i])
			return
		}
	}
}

func TestParseServerGivesWhatTheSeedSays(t *testing.T) {
	eachVersion(t, func(t *testing.T, d *deployment) {
		for _, person := range d.People {
			for _, class := range classes {
				got, err := d.As(person.SessionToken).Find(t.Context(), class, stack.Query{Order: "objectId"})
				harness.Check(t, err)
				wantRows(t, class+" for "+person.ID, plain(t, got...), d.fromParse(t, person, class))
			}
		}
	})
}
