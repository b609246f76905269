package agent

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/operation"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file works out what writes do to their rows, for the journal. It handles values as they are
// stored, so none of them may reach a caller.

// maxLanding is the latest after it was sent that a change to a row is taken for our write's.
const maxLanding = 5 * time.Minute

// entriesFor says what each edit is expected to do. With keepsOld, that includes the old values.
func (p *planner) entriesFor(ctx context.Context, edits []*rowEdit, keepsOld bool) ([]journal.Entry, error) {
	stored, err := p.storedBefore(ctx, edits, keepsOld)
	if err != nil {
		return nil, err
	}
	entries := make([]journal.Entry, len(edits))
	for i, edit := range edits {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		entry := journal.Entry{Row: edit.name, SentAt: time.Now(), LeftAlone: edit.leftAlone}
		entry.Removes = edit.write == nil
		if row := stored[edit.name.ID]; row != "" {
			entry.Version = updatedAtOf(row)
			entry.Fields = p.fieldsOf(edit, row, keepsOld)
		}
		entries[i] = entry
	}
	if keepsOld {
		return entries, p.keepRealLinks(ctx, entries)
	}
	return entries, nil
}

// storedBefore returns the rows that are about to be updated, where their stored values can be had.
func (p *planner) storedBefore(ctx context.Context, edits []*rowEdit, keepsOld bool) (map[string]security.Row, error) {
	mayBeAltered := false
	loaded := map[string]security.Row{}
	var columns []string
	for _, edit := range edits {
		if edit.isUpdate() {
			loaded[edit.row.id] = edit.row.stored
			columns = append(columns, columnsOf(edit.write)...)
			mayBeAltered = mayBeAltered || edit.row.mayBeAltered
		}
	}
	switch {
	case len(loaded) == 0 || (!keepsOld && !mayBeAltered):
		return loaded, nil
	case p.knowsStored(ctx):
		return p.exactRows(ctx, slices.Collect(maps.Keys(loaded)), distinct(columns))
	case keepsOld:
		return nil, errStoredHidden()
	}
	return nil, nil
}

// errStoredHidden stops work that began on a class with no afterFind. Most often Parse Server has only
// failed to say so again.
func errStoredHidden() error {
	return security.Errorf(security.Unavailable,
		"Parse Server cannot be shown to give the rows as they are stored, which an undo needs. Try again shortly.")
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func columnsOf(write *security.Write) []string {
	var columns []string
	for _, edit := range write.Edits {
		columns = append(columns, edit.Path.Field.Name)
	}
	return distinct(columns)
}

func updatedAtOf(row security.Row) string { return gjson.Get(string(row), "updatedAt").Str }

// columnIn takes the name of a column, which has nothing that gjson would act on.
func columnIn(row security.Row, name string) gjson.Result { return gjson.Get(string(row), name) }

func rawOf(value gjson.Result) json.RawMessage {
	if !value.Exists() {
		return nil
	}
	return json.RawMessage(value.Raw)
}

func (p *planner) fieldsOf(edit *rowEdit, row security.Row, keepsOld bool) []journal.Field {
	write := edit.write
	body := write.Body(p.call.agent.app.filesURL())
	var fields []journal.Field
	for _, name := range columnsOf(write) {
		field := journal.Field{Name: name}
		if p.columnType(name) == security.TypeRelation {
			addLinks(&field, gjson.ParseBytes(body[name]))
			fields = append(fields, field)
			continue
		}
		before := columnIn(row, name)
		if editsInside(write, name) && isTooLargeUnseen(edit.row, name, before) {
			field.IsUnread = true
			fields = append(fields, field)
			continue
		}
		field.After = rawOf(columnAfter(name, before, body))
		if keepsOld {
			field.Before = rawOf(before)
			field.Keys = keysNamed(write, name)
		}
		fields = append(fields, field)
	}
	return fields
}

// editsInside reports whether a column's next value has to be worked out from the parts of its old one.
func editsInside(write *security.Write, column string) bool {
	return slices.ContainsFunc(write.Edits, func(edit security.Edit) bool {
		return edit.Path.Field.Name == column && (len(edit.Path.Inside) > 0 || buildsOnOld(edit))
	})
}

func buildsOnOld(edit security.Edit) bool { return edit.Op != "" && edit.Op != "Delete" }

func (p *planner) columnType(name string) security.FieldType {
	field, _ := p.view.Schema().Field(name)
	return field.Type
}

// columnAfter returns what a request leaves in a column, unless a trigger steps in.
func columnAfter(name string, value gjson.Result, body map[string]json.RawMessage) gjson.Result {
	if whole, ok := body[name]; ok {
		value = valueAfter(value, whole)
	}
	var edits []keyEdit
	members := sync.OnceValue(value.Map)
	for _, path := range slices.Sorted(maps.Keys(body)) {
		if key, ok := strings.CutPrefix(path, name+"."); ok {
			edits = append(edits, keyEdit{name: key, value: valueAfter(members()[key], body[path])})
		}
	}
	return withKeys(value, edits)
}

func valueAfter(old gjson.Result, sent json.RawMessage) gjson.Result {
	written := gjson.ParseBytes(sent)
	return operation.After(written.Get("__op").Str, old, written)
}

// A keyEdit gives a key of an object another value or, if that does not exist, removes it.
type keyEdit struct {
	name  string
	value gjson.Result
}

func withKey(object gjson.Result, name string, value gjson.Result) gjson.Result {
	return withKeys(object, []keyEdit{{name: name, value: value}})
}

// withKeys makes all the edits in one pass. New keys come last, in the order of their edits.
func withKeys(object gjson.Result, edits []keyEdit) gjson.Result {
	if len(edits) == 0 {
		return object
	}
	values := map[string]gjson.Result{}
	for _, edit := range edits {
		values[edit.name] = edit.value
	}
	var edited compactjson.Object
	isPlaced := map[string]bool{}
	for key, member := range object.ForEach {
		if !key.Exists() {
			continue
		}
		if value, ok := values[key.Str]; ok {
			member = value
			isPlaced[key.Str] = true
		}
		if member.Exists() {
			edited.Copy(key, member)
		}
	}
	for _, edit := range edits {
		value := values[edit.name]
		if value.Exists() && !isPlaced[edit.name] {
			edited.Add(edit.name, value.Raw)
			isPlaced[edit.name] = true
		}
	}
	return gjson.ParseBytes(edited.Finish())
}

func keysNamed(write *security.Write, column string) []string {
	var keys []string
	for _, edit := range write.Edits {
		if edit.Path.Field.Name == column {
			keys = append(keys, edit.Path.Inside...)
		}
	}
	return keys
}

// sameValue compares values in Parse's JSON. A File's url is not part of it.
func sameValue(a, b gjson.Result) bool {
	if a.Get("__type").Str == string(security.TypeFile) && b.Get("__type").Str == string(security.TypeFile) {
		return a.Get("name").Str == b.Get("name").Str
	}
	return a.Exists() == b.Exists() && reflect.DeepEqual(a.Value(), b.Value())
}

// settle counts the rows that Parse Server has answered for. They are the Change's pending ones.
func (p *planner) settle(ctx context.Context, change *journal.Change, edits []*rowEdit, results []parse.RowResult) {
	entries := slices.Clone(change.Pending)
	change.Pending = nil
	if !change.UndoUntil.IsZero() {
		p.learnStored(ctx, edits, entries, results)
	}
	for i, result := range results {
		entry := entries[i]
		switch {
		case parse.IsUnknown(result.Err):
			change.AddUnknown(entry)
		case result.Err != nil:
			change.Failed.Add(entry.Row, security.AsError(result.Err).Message)
		case edits[i].row == nil:
			entry.ID = gjson.GetBytes(result.Reply, "objectId").Str
			entry.Version = gjson.GetBytes(result.Reply, "createdAt").Str
			change.AddChanged(entry)
		default:
			entry.Saved = gjson.GetBytes(result.Reply, "updatedAt").Str
			change.AddChanged(entry)
		}
	}
}

// learnStored replaces expected values by stored ones, where a beforeSave or the database may have
// made them differ. If that fails, an undo takes the difference for a later edit and leaves it alone.
func (p *planner) learnStored(
	ctx context.Context, edits []*rowEdit, entries []journal.Entry, replies []parse.RowResult,
) {
	var ids, columns []string
	for i, entry := range entries {
		for _, field := range entry.Fields {
			if replies[i].Err == nil && p.mayDiffer(edits[i].write, field, replies[i].Reply) {
				ids = append(ids, entry.ID)
				columns = append(columns, field.Name)
			}
		}
	}
	stored, err := p.exactRows(ctx, distinct(ids), distinct(columns))
	if err != nil {
		return
	}
	for i, entry := range entries {
		row := stored[entry.ID]
		if row == "" || updatedAtOf(row) != gjson.GetBytes(replies[i].Reply, "updatedAt").Str {
			continue
		}
		for j, field := range entry.Fields {
			if p.mayDiffer(edits[i].write, field, replies[i].Reply) {
				entry.Fields[j].After = rawOf(columnIn(row, field.Name))
			}
		}
	}
}

var plainTypes = []security.FieldType{
	security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypeDate, security.TypePointer,
}

// mayDiffer is false for a sum or a list operation, whose surprise may be someone else's edit that
// came just before it. Parse Server's reply has each column that a trigger has altered.
func (p *planner) mayDiffer(write *security.Write, field journal.Field, reply json.RawMessage) bool {
	if field.IsUnread {
		return false
	}
	isOperation := func(edit security.Edit) bool { return edit.Path.Field.Name == field.Name && buildsOnOld(edit) }
	if slices.ContainsFunc(write.Edits, isOperation) {
		return false
	}
	isPlain := slices.Contains(plainTypes, p.columnType(field.Name)) && string(field.After) != "null"
	return !isPlain || gjson.GetBytes(reply, field.Name).Exists()
}

// confirmDoubts reads the rows whose outcome is unknown, and counts those that show the write. One that
// does not stays unknown: its write may still be on its way.
func (p *planner) confirmDoubts(ctx context.Context, change *journal.Change) error {
	var ids, columns []string
	for _, entry := range change.Doubts {
		if entry.ID != "" {
			ids = append(ids, entry.ID)
		}
		for _, field := range entry.Fields {
			columns = append(columns, field.Name)
		}
	}
	if len(ids) == 0 || !p.knowsStored(ctx) {
		return nil
	}
	stored, err := p.exactRows(ctx, ids, distinct(columns))
	if err != nil {
		return err
	}
	change.Confirm(func(entry *journal.Entry) bool {
		if ctx.Err() != nil {
			return false
		}
		if entry.Removes {
			return stored[entry.ID] == ""
		}
		entry.Saved = updatedAtOf(stored[entry.ID])
		return p.showsWrite(stored[entry.ID], *entry)
	})
	return nil
}

func (p *planner) showsWrite(row security.Row, entry journal.Entry) bool {
	landed, err := time.Parse(time.RFC3339, updatedAtOf(row))
	if err != nil || updatedAtOf(row) == entry.Version || landed.After(entry.SentAt.Add(maxLanding)) {
		return false
	}
	differs := func(field journal.Field) bool {
		isRelation := p.columnType(field.Name) == security.TypeRelation
		r := p.reverterOf(field.Name, false)
		return isRelation || field.IsUnread || !r.looksSame(columnIn(row, field.Name), gjson.ParseBytes(field.After))
	}
	return len(entry.Fields) > 0 && !slices.ContainsFunc(entry.Fields, differs)
}
