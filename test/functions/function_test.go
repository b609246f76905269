package functions

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestAFunctionGetsItsParamsBindsAndHeaders(t *testing.T) {
	w := sharedWorld(t)
	succeed(t, w.odd("nils"), "echo",
		`{"tag": "whole", "big": 5000000000, "list": [1, "2", {"a": true}], "contract": "north-contract-01"}`)
	sent := w.sent(t, "whole")
	wantJSON(t, sent.Get("params"), `{
		"tag": "whole", "big": 5000000000, "list": [1, "2", {"a": true}], "at": "2025-07-31T15:00:00.000Z",
		"docId": "north-contract-01", "title": "Contract 1 of north", "starts": "2025-01-09T09:00:00.000Z",
		"userId": "nils", "user": {"objectId": "nils"},
		"source": "the-mcp-gateway", "pin": "`+pin+`", "copies": 2, "zip": "90210"}`)
	wantJSON(t, sent.Get("headers.[sessiontoken,authorization]"),
		`["`+w.person("nils").SessionToken+`", "Bearer `+apiKey+`"]`)

	succeed(t, w.odd("nils"), "echo", `{"tag": "bare"}`)
	wantJSON(t, w.sent(t, "bare").Get("params.[docId,title,starts]"), `[]`)
	succeed(t, w.odd("nils"), "echo_plainly", `{"tag": "other"}`)
	wantJSON(t, w.sent(t, "other").Get("headers.[sessiontoken,authorization]"), `[]`)
}

func TestWhatTheServerAddsNeverComesBack(t *testing.T) {
	w := sharedWorld(t)
	token := w.person("nils").SessionToken
	added := []string{
		token[2:14], base64.StdEncoding.EncodeToString([]byte(token))[:20], apiKey, pin, "the-mcp-gateway",
		"Contract 1 of north", hex.EncodeToString([]byte(token))[8:28],
	}
	for start := 3; start < 6; start++ {
		added = append(added, base64.StdEncoding.EncodeToString([]byte(token[start:start+12])))
	}
	for _, how := range []string{"return", "throw", "throw at the cut", "report"} {
		result := w.odd("nils").Call(t, "echo", `{"contract": "north-contract-01", "how": "`+how+`"}`)
		wantNone(t, result.Text+string(result.Structured), added...)
		if result.IsError == (how == "return") || !strings.Contains(result.Text, "[withheld]") {
			t.Errorf("%s: got %s", how, result.Text)
		}
	}
	wantJSON(t, succeed(t, w.odd("nils"), "echo", `{}`).Get("result.params.[userId,copies]"),
		`["nils", 2]`)
	wantNone(t, succeed(t, w.odd("nils"), "echo_plainly", `{}`).Raw, token[2:])
	wantNone(t, succeed(t, w.root(), "echo_plainly", `{}`).Raw, w.MasterKey)
	wantNone(t, w.caddy.Log(), token[2:], apiKey, "the-mcp-gateway")
	wantNone(t, w.odd("nils").RPC(t, "tools/list", nil).Body, "userId", apiKey, "the-mcp-gateway", "docId")
}

func TestAnHonestResultKeepsWhatABindAlsoHolds(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	honest := `{"status": "approved", "active": true, "page": 1, "counts": {"approved": 3, "unapproved": 2},
		"top": [{"userId": "nils"}, {"userId": "nora"}], "role": "assistant", "day": "2024-01-01"}`
	wantJSON(t, succeed(t, nils, "give_bound", giving{honest}).Get("result"), honest)
	wantJSON(t, succeed(t, nils, "give_bound", giving{`{"x-source": "assistant", "said": "opensesame"}`}),
		`{"result": {"x-source": "[withheld]", "said": "[withheld]"}}`)

	wantRefused(t, nils.Call(t, "give_bound", `{"json": "1", "action": "delete"}`), "invalid_argument", "Unknown")
	succeed(t, nils, "give_bound", `{"json": "1", "action": "sendMessage", "toolCallId": "a"}`)
}

func TestAnEmptyErrorIsNone(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	for _, none := range []string{"null", "false", "0", `""`, "[]", "{}"} {
		wantJSON(t, succeed(t, nils, "give_bound", giving{`{"errors": ` + none + `}`}).Get("result.errors"), none)
	}
	for _, some := range []string{`"too late"`, `["too late"]`, `[{"message": "too late"}]`} {
		wantRefused(t, nils.Call(t, "give_bound", giving{`{"errors": ` + some + `}`}), "parse_error", "too late")
	}
}

func TestRowsThatCannotBeJudgedAreNoEmptyAnswer(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	for row, isNoted := range map[string]bool{
		`"className": "Vault", "name": "closed"`:      true,
		`"className": "Contract", "title": "whose"`:   true,
		`"className": "Contract", "company": "south"`: false,
	} {
		reply := succeed(t, nils, "give", giving{`[{"objectId": "a", ` + row + `}]`})
		if reply.Get("result").Raw != "[]" || strings.Contains(reply.Get("note").Str, "incomplete") != isNoted {
			t.Errorf("%s: got %s", row, reply.Raw)
		}
	}
}

func TestARefusedCallSendsNothing(t *testing.T) {
	w := sharedWorld(t)
	nils := w.odd("nils")
	for _, test := range []struct{ tool, args, code, text string }{
		{"echo", `"big": 1.5`, "invalid_argument", "whole number"},
		{"echo", `"at": "last month"`, "invalid_argument", "one date"},
		{"echo", `"how": {"$ne": 1}`, "invalid_argument", "must be a string"},
		{"echo", `"list": [{"$ne": 1}]`, "security_blocked", "reserved"},
		{"echo", `"contract": "south-contract-01"`, "parse_error", "not found"},
		{"echo_hidden", `"contract": "north-contract-01"`, "access_denied", "not set, or that you may not read"},
		{"echo_missing", `"item": "unnamed"`, "access_denied", "not set, or that you may not read"},
		{"echo_missing", `"item": null`, "invalid_argument", "required"},
	} {
		wantRefused(t, nils.Call(t, test.tool, `{"tag": "refused", `+test.args+`}`), test.code, test.text)
	}
	wantRefused(t, w.root().Call(t, "echo", `{"tag": "refused"}`), "access_denied", "not signed in")
	wantRefused(t, nils.Call(t, "remove", `{}`), "access_denied", "schema_ops")
	if sent := w.sent(t, "refused"); sent.Exists() {
		t.Errorf("the function got %s", sent.Raw)
	}
	if listed := w.root().Tools(t); slices.Contains(listed, "echo_missing") || slices.Contains(listed, "named") {
		t.Errorf("an agent without the class Item has %q", listed)
	}
}

func TestAFunctionIsListedWithItsTypes(t *testing.T) {
	list := gjson.ParseBytes(sharedWorld(t).app("nils").RPC(t, "tools/list", nil).Result)
	move := list.Get(`tools.#(name=="move_contract")`)
	wantJSON(t, move.Get("[title,annotations.readOnlyHint,inputSchema.required,inputSchema.properties.status.enum]"),
		`["Send, sign or decline a contract", false, ["contract", "status"], ["sent", "signed", "declined"]]`)
	wantJSON(t, list.Get("tools.#.annotations.readOnlyHint"), `[true, false, true, true, true]`)

	list = gjson.ParseBytes(sharedWorld(t).odd("nils").RPC(t, "tools/list", nil).Result)
	wantJSON(t, list.Get(`tools.#(name=="echo").description`), `"`+longDescription+`"`)
}

func TestAMethodHasAFunctionsOptions(t *testing.T) {
	w := sharedWorld(t)
	const call = `{"class_name": "Contract", "method_name": "stamp", "object_id": "north-contract-01", "arguments": `
	wantJSON(t, succeed(t, w.odd("nils"), "call_method", call+`{"tag": "method"}}`).Get("result.params.[tag,userId]"),
		`["method", "nils"]`)
	wantJSON(t, w.sent(t, "method").Get("[params.userId,params.objectId,headers.x-api-key]"),
		`["nils", "north-contract-01", "`+apiKey+`"]`)
	wantRefused(t, w.odd("nils").Call(t, "call_method", call+`{"userId": "sara"}}`), "invalid_argument", "Leave it out")
}

type giving struct {
	JSON string `json:"json"`
}

func TestPlainRowsAreShownUnderThePolicy(t *testing.T) {
	w := sharedWorld(t)
	nils := w.odd("nils")
	contracts := succeed(t, nils, "every_contract", `{}`)
	wantNone(t, contracts.Raw, "south", "fileUrl", "region")
	wantJSON(t, contracts.Get("result.rows.[#,0.customer.name]"), `[70, "Customer 0 of north"]`)

	notes := succeed(t, nils, "every_note", `{}`)
	wantTexts(t, slices.Compact(texts(notes.Get("result.rows.#.owner.objectId"))), []string{"nils"})
	wantNone(t, notes.Raw, "south", "fileUrl")

	// No client may read this class, and each row has an ACL.
	wantJSON(t, succeed(t, nils, "every_vault", `{}`).Get("result.rows.#.name"), `["his"]`)

	stray := `{"data": {"rows": []}, "sender": {"objectId": "a", "createdAt": "2025-01-01", "email": "x"}}`
	wantJSON(t, succeed(t, nils, "give_contracts", giving{stray}).Get("result.sender"), `{"__redacted": true}`)

	handMade := `{"data": [{"rows": [
		{"objectId": "a", "company": "north", "title": "Ours", "fileUrl": "x",
			"customer": {"objectId": "c", "company": {"objectId": "north"}, "name": "Near", "region": "x"}},
		{"objectId": "b", "company": "north", "customer": {"objectId": "d", "company": "south", "name": "Far"}},
		{"objectId": "c", "company": "south"}, {"objectId": "d"}]}, {"rows": null}], "apiKey": "x"}`
	wantJSON(t, succeed(t, nils, "give_contracts", giving{handMade}),
		`{"withheld_keys": ["apiKey"], "result": {"data": [
		{"rows": [
			{"objectId": "a", "title": "Ours",
				"customer": {"__type": "Object", "className": "Customer", "objectId": "c", "name": "Near"}},
			{"objectId": "b"}]},
		{"rows": null}]}}`)
}

func TestAResultOfAnotherShapeIsWithheld(t *testing.T) {
	w := sharedWorld(t)
	const row = `{"objectId": "a", "company": "south", "title": "Theirs"}`
	for _, result := range []string{
		`{"rows": [` + row + `]}`, `[` + row + `]`, `{"data": {"rows": {"all": [` + row + `]}}}`, `"Theirs"`,
		`{"data": {"rows": ["Theirs"]}}`, `{"data": {"rows": [{"title": "Theirs"}]}}`,
		`{"data": {"rows": [{"objectId": "a", "className": "Note", "text": "Theirs"}]}}`,
		`{"data": {"rows": [{"objectId": "a", "title": "Theirs"}]}}`,
	} {
		refusal := w.odd("nils").Call(t, "give_contracts", giving{result})
		wantRefused(t, refusal, "access_denied", "withheld")
		wantNone(t, refusal.Text, "Theirs")
	}
	saved := succeed(t, w.odd("nils"), "save_contracts", giving{`{"saved": ` + row + `}`})
	if saved.Get("result").Raw != "null" || !strings.Contains(saved.Get("note").Str, "do not repeat") {
		t.Errorf("got %s", saved.Raw)
	}
	wantNone(t, w.caddy.Log(), "Theirs")
}

func TestOtherResultsLoseWhatWasNotAskedFor(t *testing.T) {
	nils := sharedWorld(t).odd("nils")
	wantJSON(t, succeed(t, nils, "give",
		giving{`{"a": [{"accessToken": "t", "n": 1}], "hasPassword": true, "pin": 7}`}),
		`{"result": {"a": [{"n": 1}], "hasPassword": true}, "withheld_keys": ["accessToken", "pin"]}`)
	nested := `{"total": 2, "other": 1, "nextToken": "n",
		"groups": [{"id": 1, "rows": [{"name": "a", "cost": 1}, "b", [{"name": "c", "cost": 2}]]}]}`
	wantJSON(t, succeed(t, nils, "give_fields", giving{nested}),
		`{"result": {"total": 2, "nextToken": "n", "groups": [{"rows": [{"name": "a"}, [{"name": "c"}]]}]}}`)

	many := succeed(t, nils, "many", `{}`)
	kept := many.Get("result.items.#")
	wantJSON(t, many.Get("[result.total,cut]"), `[5000, [{"path": "items", "kept": `+kept.Raw+`, "of": 5000}]]`)
	if kept.Int() < 100 || !strings.Contains(many.Get("note").Str, "incomplete") {
		t.Errorf("kept %s items, with the note %s", kept.Raw, many.Get("note").Raw)
	}
}
