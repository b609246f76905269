package downloads

import (
	"cmp"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const (
	// partSize is how much is sent at a time. A file that fails within its first part is refused with a reason.
	partSize = 128 << 10
	// confirmEvery is how often the owner is authenticated again.
	confirmEvery = 5 * time.Second
)

var contentTypes = map[string]string{
	"csv":   "text/csv; charset=utf-8",
	"xlsx":  "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
	"jsonl": "application/jsonl; charset=utf-8",
}

var errOldHTTP = refusal{http.StatusHTTPVersionNotSupported, "A download this large needs HTTP/1.1 or later, " +
	"since over HTTP/1.0 a broken one looks whole. In nginx, set proxy_http_version 1.1."}

func (l *link) class() string { return gjson.GetBytes(l.Arguments, "class_name").Str }

func (l *link) format() string { return cmp.Or(gjson.GetBytes(l.Arguments, "format").Str, "csv") }

// describeFile names the file after its class and the day, so no row has a say in a header.
func (s *Server) describeFile(header http.Header, l *link) {
	name := "export"
	if class := strings.TrimPrefix(l.class(), "_"); names.IsField(class) {
		name = class
	}
	name += "-" + s.Now().UTC().Format(time.DateOnly) + "." + l.format()
	header.Set("Content-Type", contentTypes[l.format()])
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	// A compressor would give a broken file a proper end.
	header.Set("Cache-Control", "no-store, no-transform")
	header.Set("X-Accel-Buffering", "no")
	header.Set("Accept-Ranges", "none")
}

// A file is the body of a response. It is sent a part at a time, with no seat in the database.
type file struct {
	server   *Server
	w        http.ResponseWriter
	request  *http.Request
	link     *link
	owner    owner
	transfer *mcp.Transfer

	part      []byte
	sent      int
	hasBegun  bool
	confirmed time.Time
	// refusal is why the file could not begin.
	refusal error
}

// sendFile runs the link's call. If that fails part-way, it breaks the response and does not return.
func (s *Server) sendFile(w http.ResponseWriter, r *http.Request, l *link, owner owner) error {
	transfer, err := s.Wire.StartTransfer(w, r, owner.Agent, partSize)
	if err != nil {
		return err
	}
	defer func() { transfer.Close(err) }()
	f := &file{server: s, w: w, request: r, link: l, owner: owner, transfer: transfer, confirmed: s.Now()}
	f.part = make([]byte, 0, partSize)
	rows, err := f.fill()
	if err != nil && !f.hasBegun {
		return err
	}
	logger := s.Logger.With("principal", owner.Principal(), "class_name", l.class(), "format", l.format(),
		"bytes", f.sent)
	if err != nil {
		failure := fault.AsError(err)
		logger.WarnContext(r.Context(), "a download was broken off",
			"error_code", string(failure.Code), "limit", string(fault.LimitOf(err)))
		// This resets the stream, or closes the connection before the last chunk.
		panic(http.ErrAbortHandler)
	}
	logger.InfoContext(r.Context(), "served a download", "rows", rows)
	return nil
}

// fill writes the whole file, and returns how many rows it has.
func (f *file) fill() (int, error) {
	fetch := &download.Fetch{File: f, MaxRows: f.server.MaxRows, RowCount: f.link.RowCount}
	ctx := download.WithFetch(f.transfer.Context(), fetch)
	output, err := f.owner.Execute(ctx, agent.Request{Tool: download.Tool, Arguments: f.link.Arguments})
	if f.refusal != nil {
		return 0, f.refusal
	}
	if err != nil {
		return 0, err
	}
	var result download.Result
	if err := json.Unmarshal(output, &result); err != nil || result.RowsWritten == nil {
		return 0, errors.New("the tool wrote no file")
	}
	if !f.hasBegun {
		f.w.Header().Set("Content-Length", strconv.Itoa(len(f.part)))
	}
	return *result.RowsWritten, f.sendPart()
}

// Write implements [io.Writer].
func (f *file) Write(bytes []byte) (int, error) {
	for rest := bytes; len(rest) > 0; {
		if len(f.part) == partSize {
			if err := f.makeRoom(); err != nil {
				return 0, err
			}
		}
		taken := min(len(rest), partSize-len(f.part))
		f.part = append(f.part, rest[:taken]...)
		rest = rest[taken:]
	}
	return len(bytes), nil
}

// makeRoom sends a part that is not the last.
func (f *file) makeRoom() error {
	if !f.request.ProtoAtLeast(1, 1) {
		f.refusal = errOldHTTP
		return fault.Errorf(fault.InvalidArgument, "%s", errOldHTTP.message)
	}
	ctx := f.transfer.Context()
	return load.From(ctx).StepAside(ctx, f.sendPart)
}

func (f *file) sendPart() error {
	// The rows were chosen under the policy with which the download began.
	if !f.server.IsInForce() {
		return errReplaced()
	}
	if now := f.server.Now(); now.Sub(f.confirmed) >= confirmEvery {
		if err := f.owner.confirm(); err != nil {
			return err
		}
		f.confirmed = now
	}
	if !f.hasBegun {
		f.server.describeFile(f.w.Header(), f.link)
		f.hasBegun = true
	}
	if err := f.transfer.Send(f.part); err != nil {
		return fault.Errorf(fault.Cancelled, "The client stopped reading the download.")
	}
	f.sent += len(f.part)
	f.part = f.part[:0]
	return nil
}
