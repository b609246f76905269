package agent

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file gathers what a person is shown of a change. It reads only rows as the caller sees them.

const (
	maxOutlinedColumns = 12
	// maxListedColumns is for a row with no title, in a list of many.
	maxListedColumns = 3
	maxTypeLines     = 16
)

// titleColumns are those by which people usually know a row.
var titleColumns = []string{"title", "subject", "name", "displayName", "username", "label"}

// A verb is what a change does to its rows.
type verb string

const (
	creates verb = "Create"
	updates verb = "Update"
	deletes verb = "Delete"
	undoes  verb = "Undo the change to"
)

// shownChange is what is known of a built-in change. It is put into words if a person is asked.
type shownChange struct {
	// wording has the title. summary and details are the Change's as they were set here: a plugin that
	// has edited those is shown its own.
	wording preview.Preview
	summary string
	details []string

	class string
	// schema is that of a class whose rows are given data.
	schema *security.Class
	// row is the one row or call, and target the row that it was planned against.
	row    shownRow
	target *loadedRow
	// rows are those of a change to many.
	rows  iter.Seq[shownRow]
	count int

	notes []string
	// undoWindow is set if the change is journaled. isMendable means that a like change can reverse it.
	undoWindow time.Duration
	isMendable bool
}

type shownRow struct {
	id, title string
	fields    []shownField
	details   []string
	// removed marks a row that an undo deletes.
	removed bool
	// isNew is set for a row that is created, and acl is its ACL, if it gets one.
	isNew bool
	acl   json.RawMessage
}

// A shownField holds values as the caller reads them. With compares, before is the old value.
type shownField struct {
	name          string
	before, after gjson.Result
	compares      bool
	// words, if set, stand for the new value.
	words string
}

// titleOf returns the text by which people know a row, or "".
func titleOf(shown json.RawMessage) string {
	for _, column := range titleColumns {
		if title := gjson.GetBytes(shown, column).Str; title != "" {
			return title
		}
	}
	return ""
}

// show completes a change to one row. Its title is the action, followed by the row's name.
func (change *Change) show(action string, row shownRow) {
	shown := &change.shown
	shown.row = row
	shown.wording.Title = action
	switch {
	case row.title != "" && row.id != "":
		shown.wording.Title += " " + quoteTitle(row.title)
		shown.wording.RowID = names.SpellID(row.id)
	case row.title != "":
		shown.wording.Title += " " + quoteTitle(row.title)
	case row.id != "":
		shown.wording.Title += " " + names.SpellID(row.id)
	}
	plain := shown.wording
	plain.Fields, plain.Details = new(speller).fields(row)
	change.Summary, change.Details = plain.Summary(), plain.Lines()
	shown.summary, shown.details = change.Summary, slices.Clone(change.Details)
}

func (change *Change) showCreate(view *security.View, write *security.Write) {
	change.shown.class = view.Class()
	change.shown.schema = view.Schema()
	change.shown.isMendable = true
	change.show(string(creates)+" "+preview.Words(view.Class()), shownCreate(view, write))
}

// showUpdate also sets Before and After.
func (change *Change) showUpdate(row *loadedRow, write *security.Write) {
	change.shown.target = row
	change.shown.schema = row.view.Schema()
	change.shown.isMendable = true
	change.show(string(updates)+" "+preview.Words(row.view.Class()), shownUpdate(row, write))

	var before, after compactjson.Object
	for _, edit := range write.Edits {
		path := edit.Path.String()
		next := shownValue(row.view, edit.Value)
		if effect, isKnown := write.Effect(edit); isKnown {
			before.Add(path, rawOrNull(gjson.ParseBytes(effect.Before)))
			next = gjson.ParseBytes(effect.After)
		}
		if edit.Upload != nil {
			next = describeUpload(edit.Upload).value()
		}
		after.Add(path, rawOrNull(next))
	}
	change.Before, change.After = before.Finish(), after.Finish()
}

// showDelete also sets Before.
func (change *Change) showDelete(row *loadedRow) {
	change.shown.target = row
	change.Before = row.shown
	shown := shownRow{id: row.id, title: titleOf(row.shown), fields: outline(row.shown)}
	if more := len(shown.fields) - maxOutlinedColumns; more > 0 {
		shown.fields = shown.fields[:maxOutlinedColumns]
		shown.details = []string{andMore(more)}
	}
	change.show(string(deletes)+" "+preview.Words(row.view.Class()), shown)
}

// showMany describes a change to count rows. They are read only if a person is asked, and maybe twice.
func (change *Change) showMany(action verb, view *security.View, count int, rows iter.Seq[shownRow]) {
	shown := &change.shown
	shown.class, shown.count, shown.rows = view.Class(), count, rows
	shown.schema = view.Schema()
	shown.wording.Title = string(action) + " " + preview.Counted(count, view.Class())
	change.Summary = shown.wording.Title
	shown.summary = change.Summary
}

// A shownCall is a call of a Cloud function.
type shownCall struct {
	// title is the app's, and name stands in for it.
	name, title, description string
	// class and row are what it works on, if anything.
	class  string
	row    *loadedRow
	access *security.Access
	args   map[string]json.RawMessage
	// argRows are the rows that args name.
	argRows map[string]*loadedRow
}

func (change *Change) showCall(call shownCall) {
	action := oneLine(call.title)
	if action == "" {
		action = preview.Sentence(preview.Words(call.name))
	}
	var shown shownRow
	if call.row != nil {
		shown.id, shown.title = call.row.id, titleOf(call.row.shown)
		shown.details = whichRow(call.row, shown)
		action = withNoun(action, preview.Words(call.row.view.Class()))
	} else if call.class != "" && call.title == "" {
		action += " (" + preview.Plural(call.class) + ")"
	}
	for _, name := range slices.Sorted(maps.Keys(call.args)) {
		field := shownField{name: name, after: gjson.ParseBytes(call.access.Shape(call.args[name]))}
		if row := call.argRows[name]; row != nil {
			field.words = argumentName(row)
		}
		shown.fields = append(shown.fields, field)
	}
	change.shown.target = call.row
	change.shown.wording.About = oneLine(call.description)
	change.show(action, shown)
}

// argumentName tells a row that is an argument by its title, or else by some of its texts.
func argumentName(row *loadedRow) string {
	title := titleOf(row.shown)
	name := rowName(row.view.Class(), row.id, title)
	if title != "" {
		return name
	}
	if texts := textsOf(row, nil); texts != "" {
		return name + ", with " + texts
	}
	return name
}

// withNoun makes an action ready for a row's name: "Close ticket", or "Add a note: ticket".
func withNoun(action, noun string) string {
	switch {
	case strings.HasSuffix(strings.ToLower(action), " "+strings.ToLower(noun)):
		return action
	case strings.Contains(action, " "):
		return action + ": " + noun
	}
	return action + " " + noun
}

func shownCreate(view *security.View, write *security.Write) shownRow {
	row := shownRow{isNew: true, acl: write.ACL, details: typeLines(write.Inferred)}
	var titles compactjson.Object
	for _, edit := range write.Edits {
		field := shownField{name: edit.Path.String(), after: shownValue(view, edit.Value)}
		if pointsToHiddenClass(view, edit) {
			field.words = spellStamp(write, edit)
		}
		field.showUpload(edit)
		if slices.Contains(titleColumns, field.name) {
			titles.Add(field.name, rawOrNull(field.after))
		}
		row.fields = append(row.fields, field)
	}
	row.title = titleOf(titles.Finish())
	return row
}

func shownUpdate(row *loadedRow, write *security.Write) shownRow {
	shown := shownRow{id: row.id, title: titleOf(row.shown)}
	var retyped []string
	for _, edit := range write.Edits {
		field := shownField{name: edit.Path.String()}
		effect, isKnown := write.Effect(edit)
		field.compares = isKnown && operationVerbs[edit.Op] == ""
		if field.compares {
			field.before, field.after = gjson.ParseBytes(effect.Before), gjson.ParseBytes(effect.After)
		} else {
			field.after = shownValue(row.view, edit.Value)
		}
		field.showUpload(edit)
		shown.fields = append(shown.fields, field)
		retyped = append(retyped, effect.Retyped...)
	}
	shown.details = slices.Concat(whichRow(row, shown), typeLines(retyped), typeLines(write.Inferred))
	if len(write.Unchanged) > 0 {
		shown.details = append(shown.details, "Unchanged: "+strings.Join(write.Unchanged, ", "))
	}
	return shown
}

// whichRow returns a line that tells a row with no title by some texts that the change leaves alone.
func whichRow(row *loadedRow, shown shownRow) []string {
	if shown.title != "" {
		return nil
	}
	if texts := textsOf(row, shown.fields); texts != "" {
		return []string{"The row with " + texts}
	}
	return nil
}

// textsOf lists the first texts of a row that are not among the edited fields.
func textsOf(row *loadedRow, edited []shownField) string {
	var texts []string
	for _, column := range outline(row.shown) {
		isEdited := slices.ContainsFunc(edited, func(f shownField) bool { return f.name == column.name })
		isOwn := column.name != "createdAt" && column.name != "updatedAt"
		if isOwn && !isEdited && column.after.Str != "" && len(texts) < maxListedColumns {
			texts = append(texts, column.name+" "+quoteTitle(column.after.Str))
		}
	}
	return strings.Join(texts, ", ")
}

// shownDelete is one of many rows that are deleted.
func shownDelete(row *loadedRow) shownRow {
	shown := shownRow{id: row.id, title: titleOf(row.shown)}
	if shown.title == "" {
		fields := outline(row.shown)
		shown.fields = slices.Clone(fields[:min(len(fields), maxListedColumns)])
	}
	return shown
}

// outline returns a row's columns, the app's own first.
func outline(shown json.RawMessage) []shownField {
	var own, times []shownField
	for key, value := range gjson.ParseBytes(shown).ForEach {
		field := shownField{name: key.Str, after: value}
		switch {
		case key.Str == "objectId" || value.Get("_type").Str == "Relation":
		case key.Str == "createdAt" || key.Str == "updatedAt":
			times = append(times, field)
		default:
			own = append(own, field)
		}
	}
	return append(own, times...)
}

var plainClasses = strings.NewReplacer(" _User", " user", " _Role", " role")

// typeLines bounds the lines that say which type a value gets.
func typeLines(lines []string) []string {
	var plain []string
	for _, line := range firstLines(lines, maxTypeLines) {
		plain = append(plain, plainClasses.Replace(line))
	}
	return plain
}

// shownValue returns a value that is about to be sent, as the caller would read it back.
func shownValue(view *security.View, value json.RawMessage) gjson.Result {
	return gjson.ParseBytes(view.Access().Shape(value))
}

// spellStamp words a pointer to a hidden class. It can only be to the caller or to their tenant,
// which they know.
func spellStamp(write *security.Write, edit security.Edit) string {
	if gjson.GetBytes(edit.Value, "objectId").Str != write.Tenant {
		return "you"
	}
	return "tenant " + Quote(json.RawMessage(compactjson.String(write.Tenant)))
}

func pointsToHiddenClass(view *security.View, edit security.Edit) bool {
	target := edit.Path.Field.TargetClass
	setsValue := edit.Op == "" && string(edit.Value) != "null"
	return setsValue && target != "" && view.Access().Conceals(target)
}

// spellReaders says who can read a new row of the class that has this ACL.
func spellReaders(class string, acl json.RawMessage, userID string) string {
	everyone := "everyone who may read " + preview.Plural(class)
	if acl == nil {
		return everyone + ", unless the app narrows that"
	}
	var readers []string
	for subject, entry := range gjson.ParseBytes(acl).ForEach {
		role, isRole := strings.CutPrefix(subject.Str, "role:")
		switch {
		case !entry.Get("read").Bool():
		case subject.Str == "*":
			return everyone
		case subject.Str == userID:
			readers = slices.Insert(readers, 0, "you")
		case isRole:
			readers = append(readers, "members of "+preview.QuoteName(role))
		default:
			readers = append(readers, "user "+names.SpellID(subject.Str))
		}
	}
	if len(readers) == 0 {
		return "only the app's administrators"
	}
	return "only " + english.WordSeries(readers, "and")
}
