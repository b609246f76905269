package keyset

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	version = 1
	// MarksAhead is how many rows after a page a cursor recognises.
	MarksAhead     = 4
	maxCursorChars = 512
)

// The errors of [Decode].
var (
	ErrDamaged    = errors.New("not a cursor")
	ErrOtherQuery = errors.New("the cursor of another query")
)

// Cursor is all that the next page needs. It is not sealed: each part only narrows the caller's own
// query, by keys that their View lets them sort by.
type Cursor struct {
	// Query is the [Digest] of the query.
	Query uint32
	// Skip is the number of rows before the next page, had none changed.
	Skip int
	// AsOf is the time from which the filter's relative dates count. It is zero if there are none.
	AsOf time.Time
	// Latest is the last updatedAt when the first page was read, under an order by updatedAt.
	Latest time.Time
	// FirstID is that of the Mark of the first row shown, under an order that an edit can change.
	FirstID   uint32
	NullsLast bool
	// Floor is a position up to which every row has been shown. It may be nil.
	Floor Position

	// Offset, unless it is 0, counts the rows after Floor that were shown and have no position.
	// The page then starts after the row Last, or else at one of those Ahead.
	Offset int
	Last   Mark
	Ahead  []Mark
	// IsTail is set if no row followed those Ahead.
	IsTail bool
}

// The flags say which parts follow them.
const (
	hasAsOf = 1 << iota
	hasLatest
	hasFirstID
	hasMarks
	nullsLast
	isTail
)

// A tag goes before each value.
const (
	nullTag byte = iota
	falseTag
	trueTag
	numberTag
	timeTag
	textTag
	pointerTag
)

// tagOf gives both booleans one tag.
func tagOf(value security.Value) byte {
	switch value.(type) {
	case bool:
		return falseTag
	case float64:
		return numberTag
	case time.Time:
		return timeTag
	case string:
		return textTag
	case security.Pointer:
		return pointerTag
	}
	return nullTag
}

func (c Cursor) flags() byte {
	var flags byte
	for flag, isSet := range map[byte]bool{
		hasAsOf: !c.AsOf.IsZero(), hasLatest: !c.Latest.IsZero(), hasFirstID: c.FirstID != 0,
		hasMarks: c.Offset > 0, nullsLast: c.NullsLast, isTail: c.IsTail,
	} {
		if isSet {
			flags |= flag
		}
	}
	return flags
}

// Encode returns the cursor as text. A checksum ends it, since a model copies it by hand.
func (c Cursor) Encode() string {
	flags := c.flags()
	out := binary.BigEndian.AppendUint32([]byte{version, flags}, c.Query)
	out = binary.AppendVarint(out, int64(c.Skip))
	if flags&hasAsOf != 0 {
		out = binary.AppendVarint(out, c.AsOf.UnixMilli())
	}
	if flags&hasLatest != 0 {
		out = binary.AppendVarint(out, c.Latest.UnixMilli())
	}
	if flags&hasFirstID != 0 {
		out = binary.BigEndian.AppendUint32(out, c.FirstID)
	}
	if flags&hasMarks != 0 {
		out = binary.AppendVarint(out, int64(c.Offset))
		out = appendMark(out, c.Last)
		out = binary.AppendVarint(out, int64(len(c.Ahead)))
		for _, mark := range c.Ahead {
			out = appendMark(out, mark)
		}
	}
	for _, value := range c.Floor {
		out = appendValue(out, value)
	}
	return withChecksum(out)
}

func withChecksum(body []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

func appendMark(out []byte, mark Mark) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(out, mark.ID), mark.Version)
}

func appendValue(out []byte, value security.Value) []byte {
	if value == true {
		return append(out, trueTag)
	}
	out = append(out, tagOf(value))
	switch v := value.(type) {
	case float64:
		return binary.BigEndian.AppendUint64(out, math.Float64bits(v))
	case time.Time:
		return binary.AppendVarint(out, v.UnixMilli())
	case string:
		return appendText(out, v)
	case security.Pointer:
		return appendText(out, v.ID)
	}
	return out
}

func appendText(out []byte, text string) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}
