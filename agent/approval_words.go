package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file puts values into words that a person cannot mistake for the message around them.

const (
	maxQuotedRunes = 200
	maxTitleRunes  = 80
	maxDetailLines = 100
	// maxNamedRows bounds the rows whose titles are read to stand beside their ids.
	maxNamedRows = 50
)

// Quote returns a JSON value on one line, cut short, and with nothing that could hide or reorder
// text, so that a person cannot take it for part of the message around it.
func Quote(value json.RawMessage) string {
	parsed := gjson.ParseBytes(value)
	if parsed.Type == gjson.String {
		text, rest := cut(parsed.Str)
		return strconv.Quote(text) + rest
	}
	text, rest := cut(rawOrNull(parsed.Get("@ugly")))
	return oneLine(text) + rest
}

func rawOrNull(value gjson.Result) string { return cmp.Or(value.Raw, "null") }

// cut says how much it leaves out, since a person approves the whole.
func cut(text string) (kept, notice string) {
	kept = firstRunes(text, maxQuotedRunes)
	if len(kept) == len(text) {
		return text, ""
	}
	return kept, fmt.Sprintf("… (%d more characters)", utf8.RuneCountInString(text[len(kept):]))
}

func firstRunes(text string, limit int) string {
	for at := range text {
		if limit == 0 {
			return text[:at]
		}
		limit--
	}
	return text
}

func quoteTitle(title string) string {
	kept := firstRunes(title, maxTitleRunes)
	if len(kept) < len(title) {
		kept += "…"
	}
	return preview.QuoteName(kept)
}

func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// firstLines keeps at most limit lines, and adds one that says how many more there were.
func firstLines(lines []string, limit int) []string {
	if len(lines) <= limit {
		return lines
	}
	return append(slices.Clone(lines[:limit]), andMore(len(lines)-limit))
}

func andMore(count int) string { return fmt.Sprintf("… and %d more", count) }

func plainLines(lines []string) []string {
	var plain []string
	for _, line := range firstLines(lines, maxDetailLines) {
		plain = append(plain, oneLine(line))
	}
	return plain
}

// A speller words the values of one change. The zero speller names rows by their ids alone.
type speller struct {
	// titles are those of the rows that pointers name, and met is the first of those rows that it has come to.
	titles map[security.Pointer]string
	met    []security.Pointer
	// room is how many more bytes may go to the whole text of values that are cut.
	room int
}

// listed words one of many rows.
func (s *speller) listed(class string, row shownRow) preview.Row {
	listed := preview.Row{Name: preview.Sentence(rowName(class, row.id, row.title))}
	listed.Fields, listed.Details = s.fields(row)
	if row.removed {
		listed.Details = append(listed.Details, "It is deleted.")
	}
	return listed
}

func rowName(class, id, title string) string {
	noun := preview.Words(class)
	switch {
	case id == "" && title == "":
		return "new " + noun
	case id == "":
		return noun + " " + quoteTitle(title)
	case title == "":
		return noun + " " + names.SpellID(id)
	}
	return noun + " " + quoteTitle(title) + " (" + names.SpellID(id) + ")"
}

func (s *speller) fields(row shownRow) (fields []preview.Field, details []string) {
	for _, shown := range row.fields[:min(len(row.fields), maxDetailLines)] {
		field := preview.Field{Name: oneLine(shown.name), After: preview.Value{Text: shown.words}}
		if shown.compares {
			field.Before = s.value(shown.before)
		}
		if shown.words == "" {
			field.After = s.value(shown.after)
		}
		fields = append(fields, field)
	}
	if more := len(row.fields) - len(fields); more > 0 {
		details = append(details, andMore(more))
	}
	return fields, append(details, plainLines(row.details)...)
}

// dryRun words a rehearsal's result, whole and as the fields of a table.
func (s *speller) dryRun(result gjson.Result) (string, []preview.Field) {
	row := shownRow{fields: []shownField{{name: "result", after: result}}}
	_, isPointer := shownPointer(result)
	if members := len(result.Map()); !isPointer && members > 0 && members <= maxDetailLines {
		row.fields = nil
		for key, value := range result.ForEach {
			row.fields = append(row.fields, shownField{name: firstRunes(key.Str, maxTitleRunes), after: value})
		}
	}
	fields, _ := s.fields(row)
	return s.value(result).Text, fields
}

func (s *speller) value(value gjson.Result) preview.Value {
	whole, quote := value.Str, strconv.Quote
	if value.Type != gjson.String {
		whole, quote = s.edit(value), oneLine
	}
	kept, rest := cut(whole)
	spelled := preview.Value{Text: quote(kept) + rest}
	if rest != "" && len(whole) <= s.room {
		spelled.Full = quote(whole)
		s.room -= len(spelled.Full)
	}
	return spelled
}

var operationVerbs = map[string]string{
	"Add":            "add",
	"AddUnique":      "add if absent",
	"Remove":         "remove",
	"AddRelation":    "link",
	"RemoveRelation": "unlink",
}

// edit words a value, or an operation with no regard to the old value.
func (s *speller) edit(value gjson.Result) string {
	var parts []string
	switch op := value.Get("__op").Str; op {
	case "Delete":
		return s.whole(gjson.Result{})
	case "Increment":
		return signed(value.Get("amount").Num)
	case "Batch":
		for _, part := range value.Get("ops").Array() {
			parts = append(parts, s.edit(part))
		}
		return strings.Join(parts, "; ")
	case "AddRelation", "RemoveRelation":
		for _, target := range value.Get("objects").Array() {
			parts = append(parts, s.whole(target))
		}
		return operationVerbs[op] + " " + strings.Join(parts, ", ")
	case "Add", "AddUnique", "Remove":
		return operationVerbs[op] + " " + s.whole(value.Get("objects"))
	}
	return s.whole(value)
}

// signed has every digit, since few people can read an exponent.
func signed(amount float64) string {
	digits := strconv.FormatFloat(amount, 'f', -1, 64)
	if strings.HasPrefix(digits, "-") {
		return digits
	}
	return "+" + digits
}

// whole is a value as compact JSON, but with the names of rows in place of pointers.
func (s *speller) whole(value gjson.Result) string {
	if !value.Exists() {
		return "(not set)"
	}
	if value.Type != gjson.JSON {
		return value.Raw
	}
	if pointer, isPointer := shownPointer(value); isPointer {
		if len(s.met) < maxNamedRows && !slices.Contains(s.met, pointer) {
			s.met = append(s.met, pointer)
		}
		return rowName(pointer.Class, pointer.ID, s.titles[pointer])
	}
	var parts []string
	for key, member := range value.ForEach {
		if value.IsArray() {
			parts = append(parts, s.whole(member))
		} else {
			parts = append(parts, key.Raw+":"+s.whole(member))
		}
	}
	if value.IsArray() {
		return "[" + strings.Join(parts, ",") + "]"
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// shownPointer reads a pointer as results print it. An object with more members is shown with them all.
func shownPointer(value gjson.Result) (security.Pointer, bool) {
	if !value.IsObject() || value.Get("_type").Str != "Pointer" {
		return security.Pointer{}, false
	}
	pointer := security.Pointer{Class: value.Get("class").Str, ID: value.Get("id").Str}
	return pointer, len(value.Map()) == 3 && names.IsClass(pointer.Class) && names.IsObjectID(pointer.ID)
}
