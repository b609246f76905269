// Package download is what the tool that exports rows and the server that sends them as a file know of
// each other. The server puts a [Linker] or a [Fetch] in a call's context, and the tool looks for them.
//
// It must not decide who may fetch a link, or which rows they get.
package download

import (
	"context"
	"encoding/json"
	"io"
	"time"
)

const (
	// Tool is the one whose calls a link holds.
	Tool = "export_data"
	// DefaultMaxRows is the default of max_download_rows.
	DefaultMaxRows = 1_000_000
	// MaxDuration takes the place of the tool's timeout while a link is fetched.
	MaxDuration = time.Hour
	// UnknownCount stands for a number of rows that took too long to count.
	UnknownCount = -1
)

// An Owner is who may fetch a link.
type Owner struct {
	Agent, Principal, UserID string
}

// A Link is where a call's rows can be fetched.
type Link struct {
	URL     string
	Expires time.Time
	// OpensInBrowser means that its owner can sign in to it. Otherwise it takes their credential as a header.
	OpensInBrowser bool
}

// A Linker makes the links of one request.
type Linker interface {
	// MaxRows returns the most rows that a download may have.
	MaxRows() int
	// Link seals a call's arguments, and how many rows they give at present.
	Link(owner Owner, arguments json.RawMessage, rowCount int) (Link, error)
}

// A Fetch is a request for the file behind a link.
type Fetch struct {
	// File takes the file's bytes. Its Write blocks while the client does not read.
	File    io.Writer
	MaxRows int
	// RowCount is what was counted when the link was made.
	RowCount int
}

// Result is what the tool returns once it has written the whole file.
type Result struct {
	RowsWritten *int `json:"rows_written"`
}

type (
	linkerKey struct{}
	fetchKey  struct{}
)

// WithLinker returns a context whose calls can make links.
func WithLinker(ctx context.Context, linker Linker) context.Context {
	return context.WithValue(ctx, linkerKey{}, linker)
}

// LinkerOf returns nil where no server would answer a link.
func LinkerOf(ctx context.Context) Linker {
	linker, _ := ctx.Value(linkerKey{}).(Linker)
	return linker
}

// WithFetch returns the context of a call that is to write its rows to a file.
func WithFetch(ctx context.Context, fetch *Fetch) context.Context {
	return context.WithValue(ctx, fetchKey{}, fetch)
}

// FetchOf returns nil for any other call.
func FetchOf(ctx context.Context) *Fetch {
	fetch, _ := ctx.Value(fetchKey{}).(*Fetch)
	return fetch
}
