package security

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Upload is a new file for a File column.
type Upload struct {
	// Name is the caller's. Parse Server makes the stored name from it.
	Name string
	Data []byte
}

const uploadForms = `{"name": "notes.txt", "text": …} or {"name": "a.png", "base64": …}`

// uploadName is Parse Server's own rule, so that nobody approves what it would refuse.
var uploadName = regexp.MustCompile(`^[_a-zA-Z0-9][a-zA-Z0-9@. ~_-]{0,127}$`)

// fileKeys are those of a File as results print it, or as Parse Server does.
var fileKeys = []string{"__type", "_type", "name", "url"}

// asksForUpload is true of a value for a File column that has more to it than a stored file's name.
func asksForUpload(field Field, value gjson.Result) bool {
	if field.Type != TypeFile || !value.IsObject() || member(value, "__op").Exists() {
		return false
	}
	for key := range value.ForEach {
		if !slices.Contains(fileKeys, key.Str) {
			return true
		}
	}
	return false
}

// ReadUpload returns the new file that a caller's value for a column holds, or nil if it holds none.
func ReadUpload(field Field, value gjson.Result) (*Upload, error) {
	if !asksForUpload(field, value) {
		return nil, nil
	}
	var content []gjson.Result
	for key, given := range value.ForEach {
		switch key.Str {
		case "text", "base64":
			content = append(content, given)
		case "name", "__type", "_type":
		default:
			return nil, Errorf(InvalidArgument,
				"A new file in %s has no key %s. Give %s.", field.Name, names.Quote(key.Str), uploadForms)
		}
	}
	name := member(value, "name").Str
	switch {
	case len(content) != 1 || content[0].Type != gjson.String || name == "":
		return nil, Errorf(InvalidArgument,
			"A new file in %s takes a name, and one string as its content: %s.", field.Name, uploadForms)
	case !uploadName.MatchString(name) || strings.Contains(name, ".."):
		return nil, Errorf(InvalidArgument, "%s cannot name a file. Use up to 128 ASCII letters, digits, spaces "+
			"and _ - . @ ~, and begin with a letter or a digit, as in report-2.pdf.", names.Quote(name))
	}
	upload := &Upload{Name: name, Data: []byte(content[0].Str)}
	if member(value, "base64").Exists() {
		var err error
		upload.Data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(content[0].Str, "=\r\n"))
		if err != nil {
			return nil, Errorf(InvalidArgument, "The base64 of %s is not valid: %v. "+
				"Give standard base64 with no data: prefix, or give plain text as text.", field.Name, err)
		}
	}
	if len(upload.Data) == 0 {
		return nil, Errorf(InvalidArgument, "The new file in %s is empty, which Parse Server refuses.", field.Name)
	}
	return upload, nil
}

// uploading completes an edit that sets a new file.
func (w *valueWriter) uploading(edit Edit, value gjson.Result) (Edit, error) {
	field, most := edit.Path.Field, w.evidence.MaxUploadSize
	if most == 0 {
		return Edit{}, Errorf(InvalidArgument, "%s takes only the name of an uploaded file. "+
			"Nothing can be uploaded here, with text or base64: the operator has not set files.", field.Name)
	}
	upload, err := ReadUpload(field, value)
	if err != nil {
		return Edit{}, err
	}
	if int64(len(upload.Data)) > most {
		return Edit{}, Errorf(InvalidArgument, "The new file in %s is too large: it has %d bytes, "+
			"and the max_size of files is %d.", field.Name, len(upload.Data), most)
	}
	edit.Upload = upload
	edit.next = w.partOf(inParseForm(File{upload.Name}))
	edit.Value = []byte(edit.next.raw)
	return edit, nil
}

// NameFile gives a column the name under which Parse Server has stored its [Edit.Upload].
func (w *Write) NameFile(column, stored string) {
	for _, edits := range [][]Edit{w.Edits, w.sent} {
		for i, edit := range edits {
			if edit.Upload != nil && edit.Path.Field.Name == column {
				edits[i].Value = encode(inParseForm(File{stored}))
			}
		}
	}
}
