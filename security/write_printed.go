package security

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// digest stands for a JSON value, however its keys are ordered and its numbers spelled.
type digest [sha256.Size]byte

// printedValue is a value as a caller sent it, or as a result prints it.
type printedValue struct {
	value gjson.Result
	// keys name the parts of an object. A list has parts and no keys.
	keys   []string
	parts  []*printedValue
	digest digest
}

func readPrinted(value gjson.Result, depth int) *printedValue {
	p := &printedValue{value: value}
	switch {
	case value.Type == gjson.String:
		p.digest = digestOfText(value.Str)
	case value.Type == gjson.Number:
		p.digest = digestOf("number", canonicalNumber(value))
	case value.Type != gjson.JSON || depth > maxValueDepth:
		p.digest = digestOf("raw", value.Raw)
	case isIncludedRow(value):
		// It stands for the pointer that was followed.
		p.digest = digestOfPointer(Pointer{memberText(value, "className"), memberText(value, objectIDField)})
	default:
		p.readParts(depth)
	}
	return p
}

func (p *printedValue) readParts(depth int) {
	var digests []digest
	for key, child := range p.value.ForEach {
		part := readPrinted(child, depth+1)
		p.parts = append(p.parts, part)
		digests = append(digests, part.digest)
		if p.value.IsObject() {
			p.keys = append(p.keys, key.Str)
		}
	}
	if p.value.IsArray() {
		p.digest = digestOfList(digests)
		return
	}
	members := map[string]digest{}
	for i, key := range p.keys {
		members[key] = digests[i]
	}
	p.digest = digestOfObject(members)
}

func isIncludedRow(value gjson.Result) bool {
	return FieldType(member(value, "__type").Str) == TypeObject && memberText(value, objectIDField) != ""
}

// canonicalNumber spells a number as its double prints, unless that would lose digits.
func canonicalNumber(value gjson.Result) string {
	if nearest, holds := numbers.Double(value.Raw); holds {
		return numbers.Format(nearest)
	}
	if exact, ok := numbers.Exact(value.Raw); ok {
		return exact.RatString()
	}
	return value.Raw
}

func digestOf(kind, content string) digest { return sha256.Sum256([]byte(kind + ":" + content)) }

func digestOfText(text string) digest { return digestOf("text", text) }

// digestOfPointer is that of the form in which results print a pointer.
func digestOfPointer(pointer Pointer) digest {
	return digestOfObject(map[string]digest{
		"_type": digestOfText(string(TypePointer)),
		"class": digestOfText(pointer.Class),
		"id":    digestOfText(pointer.ID),
	})
}

func digestOfList(items []digest) digest {
	var content strings.Builder
	for _, item := range items {
		content.Write(item[:])
	}
	return digestOf("list", content.String())
}

func digestOfObject(members map[string]digest) digest {
	var content strings.Builder
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value := members[key]
		content.WriteString(strconv.Quote(key))
		content.Write(value[:])
	}
	return digestOf("object", content.String())
}
