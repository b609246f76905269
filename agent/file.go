package agent

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Files lets callers read the files that rows name, and upload files into File columns.
type Files struct {
	// Origins are where files may be fetched from, beside Parse Server, such as
	// https://bucket.s3.amazonaws.com. Users can write URLs into rows, so list only what any of them may
	// read.
	Origins []string `json:"origins,omitempty"`

	// MaxSize is the largest file that is read or uploaded, in bytes. Default: 20 MiB.
	MaxSize int64 `json:"max_size,omitempty"`
}

// fetcher returns nil if files are off.
func (c Config) fetcher() (*files.Fetcher, error) {
	if c.Files == nil {
		return nil, nil
	}
	if err := option.NotNegative("max_size", c.Files.MaxSize); err != nil {
		return nil, option.In("files", err)
	}
	fetcher, err := files.NewFetcher(
		files.Config{ServerURL: c.ServerURL, AppID: c.AppID, Origins: c.Files.Origins, MaxSize: c.Files.MaxSize})
	return fetcher, option.In("files", err)
}

func errNoFiles() error {
	return security.Errorf(security.InvalidArgument, "Files cannot be read here: the operator has not set files.")
}

// File is a file that a row names. A stranger may have written its Name and its Data.
type File struct {
	// Class and Field are spelled as the schema has them.
	Class, Field string
	Name         string
	Data         []byte
}

// ReadFile returns the file in a File column, or in one of the class's FileFields. The row is read
// through Parse Server as the caller, whatever the class's route, so that a trigger can sign the URL.
func (c *Call) ReadFile(ctx context.Context, class, id, field string) (*File, error) {
	fetcher := c.agent.app.files
	if fetcher == nil {
		return nil, errNoFiles()
	}
	if err := checkObjectID(id); err != nil {
		return nil, err
	}
	access, err := c.Access(ctx)
	if err != nil {
		return nil, err
	}
	view, err := access.Locating(class, 1)
	if err != nil {
		return nil, err
	}
	column, err := view.Column(field)
	if err != nil {
		return nil, err
	}
	// With no schema a column has no type, and its value decides.
	if column.Type != "" && !holdsFiles(view, column) {
		return nil, errNotFileField(view, column.Name)
	}
	row, err := c.shownByParse(ctx, view, id, column.Name)
	if err != nil {
		return nil, err
	}
	url, name, err := fileIn(view, column, gjson.GetBytes(row, column.Name))
	if err != nil {
		return nil, err
	}
	address, err := fetcher.Resolve(url, name)
	if err != nil {
		return nil, err
	}
	file := &File{Class: view.Class(), Field: column.Name, Name: name}
	if name == "" {
		file.Name = address.Name()
	}
	fetch := func(ctx context.Context) ([]byte, error) { return fetcher.Fetch(ctx, address) }
	if address.OnParse {
		// Parse Server often keeps its files in the app's database.
		file.Data, err = answerInTurn(ctx, lookUpByID, fetch)
	} else {
		file.Data, err = fetch(ctx)
	}
	return file, err
}

func holdsFiles(view *security.View, column security.Field) bool {
	isListed := slices.Contains(view.Named(view.Policy().FileFields), column.Name)
	return column.Type == security.TypeFile || (isListed && (column.Type == security.TypeString || column.Type == ""))
}

func errNotFileField(view *security.View, name string) error {
	var usable []string
	for _, column := range view.Columns() {
		if holdsFiles(view, column) {
			usable = append(usable, column.Name)
		}
	}
	err := security.Errorf(security.InvalidArgument,
		"%s is neither a File column of %s nor a String among its file_fields.", name, view.Class())
	if len(usable) > 0 {
		err.Message += " Give a field that is, such as " + usable[0] + "."
		err.Details = &security.Details{AllowedFields: usable}
	}
	return err
}

// shownByParse returns one column of a row, as the caller sees it.
func (c *Call) shownByParse(ctx context.Context, view *security.View, id, column string) (json.RawMessage, error) {
	rest, err := c.rest()
	if err != nil {
		return nil, err
	}
	q, err := firstRows(view, security.IDs(id), []string{column}, 1)
	if err != nil {
		return nil, err
	}
	var found json.RawMessage
	err = findInTurn(ctx, rest, q, func(row security.Row) bool {
		if shown, admitted := q.Select.Shape(row); admitted {
			found = shown
		}
		return found == nil
	})
	if err == nil && found == nil {
		return nil, errNotFound(view.Class())
	}
	return found, err
}

// fileIn returns a value's URL and, if it is a File, its name. A value that is withheld answers as a
// missing one does.
func fileIn(view *security.View, column security.Field, value gjson.Result) (url, name string, err error) {
	isFile := value.IsObject() && value.Get("_type").Str == string(security.TypeFile)
	switch {
	case isFile && value.Get("url").Str == "":
		return "", "", security.Errorf(security.InvalidArgument,
			"Parse Server gives you no URL for the file in %s, so it cannot be read.", column.Name)
	case isFile:
		return value.Get("url").Str, value.Get("name").Str, nil
	case value.Type == gjson.Null, value.Type == gjson.String && value.Str == "":
		return "", "", security.Errorf(security.InvalidArgument, "This row has no file in %s.", column.Name)
	case value.Type == gjson.String && holdsFiles(view, column):
		return value.Str, "", nil
	}
	return "", "", errNotFileField(view, column.Name)
}
