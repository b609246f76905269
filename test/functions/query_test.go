package functions

import (
	"slices"
	"strings"
	"testing"
)

type withText struct {
	Text string `json:"text"`
}

func TestAParamIsOnlyEverItsOwnValue(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	for _, text := range lookalikes {
		t.Run(text, func(t *testing.T) {
			for _, tool := range []string{"named", "tagged", "matched_later", "compared"} {
				if found := succeed(t, nils, tool, withText{text}).Get("results"); len(found.Array()) != 1 ||
					found.Get("0.name").Str != text {
					t.Errorf("%s found %s", tool, found.Raw)
				}
			}
			holding := slices.DeleteFunc(slices.Sorted(slices.Values(lookalikes)), func(name string) bool {
				return !strings.Contains(name, text)
			})
			wantTexts(t, texts(succeed(t, nils, "containing", withText{text}).Get("results.#.name")), holding)

			others := succeed(t, nils, "not_named", map[string][]string{"texts": {text, "no such name"}})
			if names := texts(others.Get("results.#.name")); slices.Contains(names, text) ||
				len(others.Get("results").Array()) != len(lookalikes) {
				t.Errorf("not_named found %q", names)
			}

			printed := succeed(t, nils, "printed", withText{text}).Get("results.0")
			wantTexts(t, texts(printed.Get("[_id,row.text,row.joined]")), []string{text, text, text})
			wantJSON(t, printed.Get("row.name"), "1")
		})
	}
	wantRefused(t, nils.Call(t, "named", `{"text": {"$ne": null}}`), "invalid_argument", "must be a string")
	wantRefused(t, nils.Call(t, "not_named", `{"texts": [{"$regex": "."}]}`), "security_blocked", "reserved")
	if typed := nils.Call(t, "not_named", `{"texts": [{"__type": "Date", "iso": "2025", "$ne": 1}]}`); !typed.IsError {
		t.Errorf("an operator inside a typed value gave %s", typed.Text)
	}
	wantRefused(t, nils.Call(t, "named", `{"text": "a", "where": {}}`), "invalid_argument", "Unknown argument")
}

func TestAConditionWithoutItsParamIsDropped(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	for _, tool := range []string{"not_named", "optional_rows", "optional_stages"} {
		if count := succeed(t, nils, tool, `{}`).Get("result_count").Int(); int(count) != len(lookalikes)+1 {
			t.Errorf("%s found %d rows", tool, count)
		}
	}
}

func TestARelativeDatePagesToTheEnd(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	ids, count := pages(t, nils, "dated", `{"day": "last 7 days"}`)
	if len(slices.Compact(ids)) != len(lookalikes) || count != 4 {
		t.Errorf("got %d rows in %d pages", len(ids), count)
	}
	wantRefused(t, nils.Call(t, "dated", `{"day": "soon"}`), "invalid_argument", "takes a date")
}
