package agent

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

const (
	// minResultBytes leaves room to say what was cut, however low the limit on tokens is.
	minResultBytes = 1 << 10
	maxCutsShown   = 4
	maxCutPath     = 60

	readCutHint = "The result passed max_result_tokens, and was cut at these places. " +
		"Ask for fewer rows or fields, or read one field in parts with get_object."
	changeCutHint = "The change was made: do not repeat it. " +
		"Its result passed max_result_tokens, and was cut at these places. Read the row with get_object."
)

// cutNotice is the member _cut of a result that did not fit.
type cutNotice struct {
	Places []compactjson.Cut `json:"places"`
	More   int               `json:"more_places,omitempty"`
	Hint   string            `json:"hint"`
}

// fit holds any tool's result to the limit on tokens. The built-in tools that list rows stay within
// it by themselves, and say how to go on.
func (c *Call) fit(result json.RawMessage, changed bool) json.RawMessage {
	room := max(c.ResultBudget(), minResultBytes)
	if len(result) <= room {
		return result
	}
	notice := cutNotice{Hint: readCutHint}
	if changed {
		notice.Hint = changeCutHint
	}
	// A next_call would pass over what is cut here.
	whole := gjson.ParseBytes(compactjson.Without(gjson.ParseBytes(result), "next_call", "_cut"))
	const noticeBytes = 640
	fitted, cuts := compactjson.Fit(whole, room-noticeBytes)
	for _, cut := range cuts[:min(len(cuts), maxCutsShown)] {
		cut.Path = compactjson.Prefix(cut.Path, maxCutPath)
		notice.Places = append(notice.Places, cut)
	}
	notice.More = len(cuts) - len(notice.Places)
	if len(cuts) == 0 {
		notice.Places = []compactjson.Cut{{Path: "next_call", Of: 1}}
	}

	var object compactjson.Object
	for key, value := range gjson.Parse(fitted).ForEach {
		object.Copy(key, value)
	}
	encoded, _ := compactjson.Marshal(notice) // It holds only strings and numbers.
	object.Add("_cut", string(encoded))
	return object.Finish()
}
