package security

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// part is a value that is stored or about to be, with what a caller can know of it. A value that a
// write leaves alone is the same part before and after.
type part struct {
	// raw is in Parse's JSON form.
	raw  string
	kind valueKind
	// keys name the parts of an object. A list has parts and no keys.
	keys  []string
	parts []*part
	// origin is the value that this list or object was edited from, or nil.
	origin *part
	// prints are how it is printed through Parse Server, and straight from MongoDB.
	prints [2]digest
	// identity is equal for two parts only if the caller can know that they are one value of one type.
	identity digest
	// isStated marks a value whose type the caller spelled out.
	isStated bool
	// hidden marks a member that reads leave out.
	hidden bool
	// blanked marks a pointer to a concealed class, and whatever holds one.
	blanked bool
	// fragile marks a value that Parse Server would not store again as it is, and whatever holds one.
	fragile bool
}

func (p *part) isList() bool   { return p != nil && p.kind.Type == TypeArray }
func (p *part) isObject() bool { return p != nil && p.kind.Type == TypeObject }
func (p *part) isLeaf() bool   { return !p.isList() && !p.isObject() }

func (p *part) printsAs(written *printedValue) bool {
	return p != nil && !p.hidden && slices.Contains(p.prints[:], written.digest)
}

func (p *part) isSameAs(other *part) bool {
	return p != nil && other != nil && p.identity == other.identity
}

// member returns the part under a key, or nil.
func (p *part) member(key string) *part {
	if !p.isObject() {
		return nil
	}
	if i := slices.Index(p.keys, key); i >= 0 {
		return p.parts[i]
	}
	return nil
}

// members is empty for anything but an object.
func (p *part) members() map[string]*part {
	members := map[string]*part{}
	if p.isObject() {
		for i, key := range p.keys {
			members[key] = p.parts[i]
		}
	}
	return members
}

// items is empty for anything but a list.
func (p *part) items() []*part {
	if !p.isList() {
		return nil
	}
	return p.parts
}

// holds reports whether there is a value of this type anywhere inside the part.
func (p *part) holds(fieldType FieldType) bool {
	return slices.ContainsFunc(p.parts, func(inner *part) bool {
		return inner.kind.Type == fieldType || inner.holds(fieldType)
	})
}

// pointer returns the row that a visible pointer names.
func (p *part) pointer() Pointer {
	return Pointer{p.kind.Class, memberText(gjson.Parse(p.raw), objectIDField)}
}

func newList(items []*part) *part {
	list := &part{kind: valueKind{Type: TypeArray}, parts: items}
	var raws []string
	var viaParse, direct, identities []digest
	for _, item := range items {
		raws = append(raws, item.raw)
		list.inherit(item)
		if !item.hidden {
			viaParse = append(viaParse, item.prints[0])
			direct = append(direct, item.prints[1])
			identities = append(identities, item.identity)
		}
	}
	list.raw = compactjson.Array(raws)
	list.prints = [2]digest{digestOfList(viaParse), digestOfList(direct)}
	list.identity = digestOfList(identities)
	return list
}

func newObject(keys []string, parts []*part) *part {
	object := &part{kind: valueKind{Type: TypeObject}, keys: keys, parts: parts}
	var raw compactjson.Object
	viaParse, direct, identities := map[string]digest{}, map[string]digest{}, map[string]digest{}
	for i, key := range keys {
		raw.Add(key, parts[i].raw)
		object.inherit(parts[i])
		// Parse Server refuses these keys, or acts on them.
		if key == "__op" || strings.ContainsAny(key, "$.") {
			object.fragile = true
		}
		if !parts[i].hidden {
			viaParse[Defuse(key)] = parts[i].prints[0]
			direct[Defuse(key)] = parts[i].prints[1]
			identities[key] = parts[i].identity
		}
	}
	object.raw = string(raw.Finish())
	object.prints = [2]digest{digestOfObject(viaParse), digestOfObject(direct)}
	object.identity = digestOfObject(identities)
	return object
}

func (p *part) inherit(inner *part) {
	p.fragile = p.fragile || inner.fragile
	p.blanked = p.blanked || (inner.blanked && !inner.hidden)
}

// with returns an object in which one key has another value or, with nil, is gone.
func (p *part) with(key string, value *part) *part {
	var keys []string
	var parts []*part
	if p.isObject() {
		keys = slices.Clone(p.keys)
		parts = slices.Clone(p.parts)
	}
	i := slices.Index(keys, key)
	switch {
	case i >= 0 && value == nil:
		return newObject(slices.Delete(keys, i, i+1), slices.Delete(parts, i, i+1))
	case i >= 0:
		parts[i] = value
	case value != nil:
		keys = append(keys, key)
		parts = append(parts, value)
	}
	return newObject(keys, parts)
}

// partReader makes parts from Parse's JSON.
type partReader struct {
	access *Access
	// knowsTypes is set if every value that Parse's JSON cannot carry is marked as imported.
	knowsTypes bool
}

// read takes a value as Parse Server gave it and, if that is known, as [Evidence.Exact] did.
func (r partReader) read(given, exact gjson.Result, depth int) *part {
	kind, _ := r.access.kindOfValue(given)
	isContainer := kind.Type == TypeArray || kind.Type == TypeObject
	if !isContainer || depth >= maxValueDepth || isImported(given) || isImported(exact) {
		return r.leaf(given, exact, depth)
	}
	var parts []*part
	if kind.Type == TypeArray {
		exactItems := exact.Array()
		for i, item := range given.Array() {
			var exactItem gjson.Result
			if i < len(exactItems) {
				exactItem = exactItems[i]
			}
			parts = append(parts, r.read(item, exactItem, depth+1))
		}
		return newList(parts)
	}
	var keys []string
	exactMembers := exact.Map()
	for key, value := range given.ForEach {
		inner := r.read(value, exactMembers[key.Str], depth+1)
		inner.hidden = inner.hidden || key.Str == aclField || names.IsInternal(key.Str)
		keys = append(keys, key.Str)
		parts = append(parts, inner)
	}
	return newObject(keys, parts)
}

func (r partReader) leaf(given, exact gjson.Result, depth int) *part {
	p := &part{raw: given.Raw}
	p.kind, _ = r.access.kindOfValue(given)
	printed := r.print(given)
	p.prints = [2]digest{printed.digest, printed.digest}
	p.identity = readPrinted(given, 0).digest
	p.hidden = given.Type != gjson.Null && printed.value.Type == gjson.Null
	p.blanked = p.kind == valueKind{Type: TypePointer}
	p.fragile = depth > 0 && r.changesWhenResent(given, p.kind.Type)
	if p.kind.Type == TypeFile {
		p.identity = digestOf("file", memberText(given, "name"))
	}
	imported := isImported(given) || isImported(exact) || depth >= maxValueDepth
	if imported {
		p.kind = valueKind{Type: typeImported}
		p.fragile = true
	}
	if direct := member(exact, "value"); imported && direct.Exists() {
		p.prints[1] = r.print(direct).digest
	}
	if imported || p.blanked {
		p.identity = digestOf("unknown", fmt.Sprintf("%p", p))
	}
	return p
}

func (r partReader) print(value gjson.Result) *printedValue {
	printed, _ := DefuseValue(r.access.Shape(json.RawMessage(value.Raw)))
	return readPrinted(gjson.ParseBytes(printed), 0)
}

// changesWhenResent is for a value inside a list or an Object.
func (r partReader) changesWhenResent(value gjson.Result, fieldType FieldType) bool {
	switch fieldType {
	case TypeBytes:
		// Parse Server garbles them.
		return true
	case TypeFile:
		// A trigger fails on one that has no url.
		return memberText(value, "url") == ""
	case TypeNumber:
		// Parse Server has rounded it, if it is stored as a 64-bit integer.
		size := math.Abs(value.Num)
		return !r.knowsTypes && size >= numbers.MaxSafe && size <= math.MaxInt64
	}
	return false
}

// typeImported is that of a value which some other program stored, and Parse's JSON cannot carry.
const typeImported FieldType = "Imported"

// isImported recognises the mark of [Evidence.Exact], a number that is not finite, and the insides
// that Parse Server gives of a Decimal128 or an ObjectId.
func isImported(value gjson.Result) bool {
	if !value.IsObject() {
		return false
	}
	_, isNumber := numbers.InRow(value)
	isBytes := member(member(value, "bytes"), "15").Exists() || member(member(value, "buffer"), "11").Exists()
	isObjectID := member(value, "i3").Type == gjson.Number && member(value, "i0").Exists() && len(value.Map()) == 4
	return isNumber || isBytes || isObjectID || FieldType(member(value, "__type").Str) == typeImported
}
