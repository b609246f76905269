package keyset

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Digest identifies the rows and the order of a query, however a host has spelt its where again.
func Digest(q security.Query, where json.RawMessage) uint32 {
	digest := crc32.NewIEEE()
	_, _ = fmt.Fprint(digest, q.View.Class(), q.View.CanonicalFilter() != nil)
	for _, key := range q.Order {
		_, _ = fmt.Fprintf(digest, "%q%t", key.Path, key.Descending)
	}
	var conditions map[string]any
	if json.Unmarshal(where, &conditions) == nil && len(conditions) > 0 {
		// The encoder sorts the keys, and what was decoded always encodes.
		_ = json.NewEncoder(digest).Encode(conditions)
	}
	return digest.Sum32()
}

// Decode reads a cursor of the query with that [Digest]. Its values pass the same checks as those
// of a row, against the keys that the View has parsed.
func Decode(text string, q security.Query, digest uint32) (Cursor, error) {
	if len(text) > maxCursorChars {
		return Cursor{}, ErrDamaged
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(data) <= crc32.Size {
		return Cursor{}, ErrDamaged
	}
	body := data[:len(data)-crc32.Size]
	if body[0] != version || withChecksum(body) != text {
		return Cursor{}, ErrDamaged
	}
	in := &reader{rest: body[1:]}
	cursor := in.header()
	if cursor.Query != digest {
		return Cursor{}, ErrOtherQuery
	}
	cursor.Floor = in.position(q)
	order := Order{Keys: q.Order, NullsLast: cursor.NullsLast}
	isPlaced := cursor.Floor != nil && order.IsComparable() || cursor.Floor == nil && cursor.Offset > 0
	if in.failed || len(in.rest) > 0 || !isPlaced {
		return Cursor{}, ErrDamaged
	}
	return cursor, nil
}

// reader gives zeros once it has failed.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) take(size int) []byte {
	if size > len(r.rest) {
		r.failed = true
		return make([]byte, size)
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }

func (r *reader) varint() int64 {
	number, size := binary.Varint(r.rest)
	if size <= 0 {
		r.failed = true
		return 0
	}
	r.take(size)
	return number
}

func (r *reader) count(limit int64) int {
	number := r.varint()
	if number < 0 || number > limit {
		r.failed = true
		return 0
	}
	return int(number)
}

func (r *reader) time() time.Time {
	at := time.UnixMilli(r.varint()).UTC()
	r.failed = r.failed || !isPrintable(at)
	return at
}

func (r *reader) text() string { return string(r.take(r.count(maxTextBytes))) }

func (r *reader) mark() Mark {
	id := r.uint32()
	return Mark{ID: id, Version: binary.BigEndian.Uint16(r.take(2))}
}

// header reads all that comes before the position.
func (r *reader) header() Cursor {
	flags := r.take(1)[0]
	c := Cursor{NullsLast: flags&nullsLast != 0, IsTail: flags&isTail != 0}
	c.Query = r.uint32()
	c.Skip = r.count(math.MaxInt32)
	if flags&hasAsOf != 0 {
		c.AsOf = r.time()
	}
	if flags&hasLatest != 0 {
		c.Latest = r.time()
	}
	if flags&hasFirstID != 0 {
		c.FirstID = r.uint32()
	}
	if flags&hasMarks != 0 {
		c.Offset = r.count(math.MaxInt32)
		c.Last = r.mark()
		for range r.count(MarksAhead) {
			c.Ahead = append(c.Ahead, r.mark())
		}
	}
	return c
}

func (r *reader) position(q security.Query) Position {
	var position Position
	for _, key := range q.Order {
		if len(r.rest) == 0 {
			break
		}
		value := r.value(key.Path)
		r.failed = r.failed || !mayHold(q.View.Access(), key.Path, value)
		position = append(position, value)
	}
	return position
}

func (r *reader) value(path security.Path) security.Value {
	switch tag := r.take(1)[0]; tag {
	case nullTag:
		return nil
	case falseTag, trueTag:
		return tag == trueTag
	case numberTag:
		return math.Float64frombits(binary.BigEndian.Uint64(r.take(8)))
	case timeTag:
		return r.time()
	case textTag:
		return r.text()
	case pointerTag:
		return security.Pointer{Class: path.Field.TargetClass, ID: r.text()}
	}
	r.failed = true
	return nil
}
