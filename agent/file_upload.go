package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file is the File columns of a write: the names that it must not make up, and what it uploads.

// maxUploadSize is 0 if uploads are off.
func (app *App) maxUploadSize() int64 {
	if app.files == nil {
		return 0
	}
	return app.files.MaxSize()
}

// checkFileNames refuses a name that was never uploaded. Parse Server would store it, as a dead link.
func (p *planner) checkFileNames(ctx context.Context, write *security.Write) error {
	for _, edit := range write.Edits {
		name := gjson.GetBytes(edit.Value, "name").Str
		if edit.Path.Field.Type != security.TypeFile || edit.Upload != nil || name == "" || p.facts.storedFiles[name] {
			continue
		}
		rest, err := p.call.rest()
		if err != nil {
			return err
		}
		isStored, err := answerInTurn(ctx, lookUpByID, func(ctx context.Context) (bool, error) {
			return rest.HasFile(ctx, name)
		})
		if err != nil {
			return err
		}
		if !isStored {
			return p.errNeverUploaded(edit.Path.Field.Name, name)
		}
		if p.facts.storedFiles == nil {
			p.facts.storedFiles = map[string]bool{}
		}
		p.facts.storedFiles[name] = true
	}
	return nil
}

func (p *planner) errNeverUploaded(field, name string) error {
	err := security.Errorf(security.InvalidArgument,
		"No file named %s has been uploaded. Give %s the whole name of a stored file", names.Quote(name), field)
	if p.call.agent.app.files != nil {
		err.Message += `, or upload one with {"name": "notes.txt", "text": …} or {"name": "a.png", "base64": …}`
	}
	err.Message += "."
	return err
}

// upload stores an edit's new files as the caller, and puts the names that they get into its write. The
// rows of one change share a file that they are all given.
func (p *planner) upload(ctx context.Context, edit *rowEdit) error {
	if edit.write == nil {
		return nil
	}
	for _, written := range edit.write.Edits {
		if written.Upload == nil {
			continue
		}
		name, err := p.store(ctx, written.Upload)
		if err != nil {
			failure := *security.AsError(err)
			failure.Message = "The file for " + written.Path.Field.Name + " was not uploaded. " + failure.Message
			return &failure
		}
		edit.write.NameFile(written.Path.Field.Name, name)
	}
	return nil
}

// maxUploadTries is how many rows try one file. Parse Server reports a lapse of its storage as it does a refusal.
const maxUploadTries = 3

// A sentUpload has the name under which a file was stored, or else Parse Server's latest refusal.
type sentUpload struct {
	name    string
	refusal error
	tries   int
}

func (p *planner) store(ctx context.Context, upload *security.Upload) (string, error) {
	key := hexDigest(upload.Data) + upload.Name
	sent := p.facts.uploads[key]
	if sent.name != "" || sent.tries == maxUploadTries {
		return sent.name, sent.refusal
	}
	rest, err := p.call.rest()
	if err != nil {
		return "", err
	}
	kind, mediaType := files.Detect(upload.Data)
	if kind == files.Text {
		// Parse Server goes by the name's extension first. Without one, text must not become a web page.
		mediaType = "text/plain"
	}
	name, err := rest.Upload(ctx, upload.Name, mediaType, upload.Data)
	if err != nil && !isRowsFault(err) {
		return "", err
	}
	if p.facts.uploads == nil {
		p.facts.uploads = map[string]sentUpload{}
	}
	p.facts.uploads[key] = sentUpload{name: name, refusal: err, tries: sent.tries + 1}
	return name, err
}

// uploadChecked uploads for the rows of a batch, and refuses those whose files Parse Server does.
func (p *planner) uploadChecked(ctx context.Context, rows []checkedRow) error {
	for i := range rows {
		row := &rows[i]
		if row.edit == nil {
			continue
		}
		if err := row.refuse(p.upload(ctx, row.edit)); err != nil {
			return err
		}
	}
	return nil
}

// shownUpload stands for a new file wherever a change is shown.
type shownUpload struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Size int    `json:"size"`
}

func describeUpload(upload *security.Upload) shownUpload {
	_, mediaType := files.Detect(upload.Data)
	return shownUpload{Name: upload.Name, Type: mediaType, Size: len(upload.Data)}
}

func (u shownUpload) value() gjson.Result {
	encoded, _ := compactjson.Marshal(u) // Strings and numbers always encode.
	return gjson.ParseBytes(encoded)
}

// showUpload makes the field say which file the edit uploads, if it does.
func (f *shownField) showUpload(edit security.Edit) {
	if edit.Upload == nil {
		return
	}
	shown := describeUpload(edit.Upload)
	f.after = shown.value()
	f.words = fmt.Sprintf("new file %s (%s, %s)",
		preview.QuoteName(shown.Name), shown.Type, files.Size(int64(shown.Size)))
}

// rowArguments are those of the built-in tools that hold a row's data, or a list of that.
var rowArguments = []string{"data", "rows"}

// withoutContent returns a call's arguments with each new file described, in place of spelled out.
func withoutContent(arguments json.RawMessage, class *security.Class) json.RawMessage {
	isFile := func(field security.Field) bool { return field.Type == security.TypeFile }
	if class == nil || !slices.ContainsFunc(class.Fields, isFile) {
		return arguments
	}
	var shown compactjson.Object
	for key, value := range gjson.ParseBytes(arguments).ForEach {
		if slices.Contains(rowArguments, key.Str) {
			shown.Add(key.Str, rowsWithoutContent(value, class))
		} else {
			shown.Copy(key, value)
		}
	}
	return shown.Finish()
}

func rowsWithoutContent(value gjson.Result, class *security.Class) string {
	if value.IsArray() {
		var rows []string
		for _, row := range value.ForEach {
			rows = append(rows, rowWithoutContent(row, class))
		}
		return compactjson.Array(rows)
	}
	return rowWithoutContent(value, class)
}

func rowWithoutContent(row gjson.Result, class *security.Class) string {
	if !row.IsObject() {
		return row.Raw
	}
	var shown compactjson.Object
	for key, value := range row.ForEach {
		field, exists := class.Field(key.Str)
		if !exists {
			field, _ = class.Field(names.Camel(key.Str))
		}
		if upload, err := security.ReadUpload(field, value); err == nil && upload != nil {
			value = describeUpload(upload).value()
		}
		shown.Copy(key, value)
	}
	return string(shown.Finish())
}
