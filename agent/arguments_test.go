package agent

import (
	"encoding/json"
	"strings"
	"testing"
)

func namesNothing(Arg, string, string) (bool, error) { return false, nil }

// readEcho returns the checked arguments that follow class_name.
func readEcho(sent string, isName nameCheck) (string, error) {
	checked, err := echo.readArguments(json.RawMessage(`{"class_name": "A", `+sent+`}`), isName)
	rest := strings.TrimPrefix(string(checked), `{"class_name":"A"`)
	return strings.TrimPrefix(strings.TrimSuffix(rest, "}"), ","), err
}

func TestArgumentsAreReadAsHostsAndMongoDBSpellThem(t *testing.T) {
	for sent, want := range map[string]string{
		`"toolCallId": "c1", "sessionId": 7, "action": "sendMessage", "chatInput": {"a": 1}`: ``,
		`"tool": "find", "wait_for_previous": true`:                                          ``,

		`"order": "null", "paths": ["null"], "note": "null", "where": "None", "limit": "undefined"`: ``,
		`"order": "None", "paths": "[\"undefined\"]", "format": "NULL", "flag": "nil"`:              ``,
		`"order": {}, "paths": {}, "keys": [null, ""], "stages": ["null"], "note": ["null"]`:        ``,
		`"order": "{}", "paths": "{}"`:     ``,
		`"keys": ["None"], "note": "None"`: `"keys":["None"],"note":"None"`,

		`"order": {"b": -1, "a": 1}`:                    `"order":"-b,a"`,
		`"order": "{\"b\": \"DESC\", \"a\": \"asc\"}"`:  `"order":"-b,a"`,
		`"order": ["-b", {"a": "1"}, ["c", -1.0]]`:      `"order":"-b,a,-c"`,
		`"order": ["b", "desc"]`:                        `"order":"-b"`,
		`"order": ["b", "a"]`:                           `"order":"b,a"`,
		`"paths": {"a": 1, "b": {"c": true}, "_id": 0}`: `"paths":["a","b.c","-objectId"]`,
		`"paths": "{\"a\": false}"`:                     `"paths":["-a"]`,
		`"paths": "_id, owner._id"`:                     `"paths":["objectId","owner.objectId"]`,
	} {
		if got, err := readEcho(sent, namesNothing); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", sent, got, err, want)
		}
	}
	for sent, want := range map[string]string{
		`"order": {"a": 2}`:                      `"-createdAt,name"`,
		`"order": {"a,b": 1}`:                    `"-createdAt,name"`,
		`"order": {"a": {"$meta": "textScore"}}`: `"-createdAt,name"`,
		`"paths": {"a": "$b"}`:                   `["name"]`,
		`"paths": {"a": {"$slice": 1}}`:          `["name"]`,
		`"sessionID": "s"`:                       "Unknown argument",
	} {
		if got, err := readEcho(sent, namesNothing); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want %s", sent, got, err, want)
		}
	}
}

func TestAFillerThatNamesAFieldIsKept(t *testing.T) {
	isNull := func(_ Arg, class, word string) (bool, error) { return class == "A" && word == "null", nil }
	got, err := readEcho(`"order": "null", "paths": "null", "limit": "null"`, isNull)
	if want := `"order":"null","paths":["null"]`; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestADeclaredArgumentIsNotTakenForTheHosts(t *testing.T) {
	tool := &Tool{Name: "act", Args: []Arg{{Name: "action"}}}
	got, err := tool.readArguments(json.RawMessage(`{"action": "close", "sessionId": "s"}`), namesNothing)
	if want := `{"action":"close"}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
