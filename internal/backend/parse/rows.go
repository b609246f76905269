package parse

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// pieceBytes is how much of a reply is read at a time.
	pieceBytes = 8 << 10
	// maxJSONDepth is that of encoding/json.
	maxJSONDepth = 10_000
)

var errNotRow = errors.New("a result is not a row")

// chargedReader counts a value towards its call's memory as it arrives.
type chargedReader struct {
	reader io.Reader
	hold   *load.Hold
	ticket *load.Ticket
	// length is what has come of the value.
	length int
	// total is what has come of the reply, whose length a proxy may not have declared.
	total int64
}

func newChargedReader(ctx context.Context, body io.Reader) *chargedReader {
	return &chargedReader{reader: body, hold: load.NewHold(ctx, load.Rows), ticket: load.From(ctx)}
}

func (c *chargedReader) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	c.length += n
	c.total += int64(n)
	c.ticket.CountReply(c.total)
	if refusal := c.hold.Cover(load.RowSize(c.length)); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// intoCharged is [into] for a reply that holds the app's data, and so may be of any size.
func intoCharged(ctx context.Context, reply any) func(io.Reader) error {
	return func(body io.Reader) error {
		charged := newChargedReader(ctx, body)
		defer charged.hold.Release()
		return into(reply)(charged)
	}
}

// streamRows reads {"results":[…]} a row at a time, so that a result limit stops the read. It splits
// the rows itself, because a json.Decoder keeps a buffer of twice the largest row.
func streamRows(ctx context.Context, body io.Reader, yield func(security.Row) bool) error {
	charged := newChargedReader(ctx, body)
	defer charged.hold.Release()
	bounded := &boundedReader{charged, maxValueBytes}
	reply := replyReader{bufio.NewReaderSize(bounded, pieceBytes)}
	if err := reply.expect("{", `"results"`, ":", "["); err != nil {
		return err
	}
	isEmpty, err := reply.skip("]")
	if err != nil {
		return err
	}
	for isLast := isEmpty; !isLast; {
		row, err := reply.row()
		if err != nil {
			return err
		}
		bounded.left = maxValueBytes
		charged.length = 0
		wanted := yield(row)
		isLast, err = reply.skip("]")
		if !wanted && !isLast {
			return nil
		}
		if err == nil && !isLast {
			err = reply.expect(",")
		}
		if err != nil {
			return err
		}
	}
	// Reading to the end frees the connection for the next request.
	_, err = io.Copy(io.Discard, bounded)
	return err
}

// replyReader reads the parts of a list of results.
type replyReader struct{ *bufio.Reader }

// skip passes over white space, and then over a token if that comes next.
func (r replyReader) skip(token string) (found bool, err error) {
	if err := r.skipSpace(); err != nil {
		return false, err
	}
	next, err := r.Peek(len(token))
	if err != nil || string(next) != token {
		return false, err
	}
	_, err = r.Discard(len(token))
	return true, err
}

func (r replyReader) skipSpace() error {
	for {
		c, err := r.ReadByte()
		if err != nil {
			return err
		}
		if !strings.ContainsRune(" \t\r\n", rune(c)) {
			return r.UnreadByte()
		}
	}
}

func (r replyReader) expect(tokens ...string) error {
	for _, token := range tokens {
		found, err := r.skip(token)
		if err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("the reply is not a list of results: %s is missing", token)
		}
	}
	return nil
}

// row reads one JSON object, in pieces that are joined once.
func (r replyReader) row() (security.Row, error) {
	if err := r.skipSpace(); err != nil {
		return "", err
	}
	var pieces []string
	var scan objectScanner
	for {
		piece, err := r.Peek(max(r.Buffered(), 1))
		if err != nil {
			return "", err
		}
		if pieces == nil && piece[0] != '{' {
			return "", errNotRow
		}
		n := scan.advance(piece)
		pieces = append(pieces, string(piece[:n]))
		// What was peeked at can be discarded.
		_, _ = r.Discard(n)
		if scan.depth == 0 || scan.depth > maxJSONDepth {
			break
		}
	}
	row := strings.Join(pieces, "")
	if scan.depth != 0 || !gjson.Valid(row) {
		return "", errNotRow
	}
	return security.Row(row), nil
}

// objectScanner finds the end of a JSON object.
type objectScanner struct {
	depth               int
	inString, isEscaped bool
}

// advance returns how many bytes of a piece belong to the object. It stops at one that is too deep.
func (s *objectScanner) advance(piece []byte) int {
	for i, c := range piece {
		switch {
		case s.isEscaped:
			s.isEscaped = false
		case c == '"':
			s.inString = !s.inString
		case s.inString:
			s.isEscaped = c == '\\'
		case c == '{' || c == '[':
			s.depth++
			if s.depth > maxJSONDepth {
				return i + 1
			}
		case c == '}' || c == ']':
			s.depth--
			if s.depth == 0 {
				return i + 1
			}
		}
	}
	return len(piece)
}

// longRow is the length from which the lists of a row are worth counting.
const longRow = 8 << 10

// parsedSize returns the memory that it takes to compare or sort a row by these columns.
func parsedSize(row security.Row, columns []string) int {
	if len(row) < longRow || len(columns) == 0 {
		return 0
	}
	size := 0
	for name, value := range gjson.Parse(string(row)).ForEach {
		if value.Type == gjson.JSON && slices.Contains(columns, name.Str) {
			size += load.ParsedSize(value.Raw)
		}
	}
	return size
}
