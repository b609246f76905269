package security

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file reads values inside lists and Objects. What a caller sends as it was printed keeps what
// is stored.

// nested reads a value for a place. old is the value that it takes the place of, or nil.
func (w *valueWriter) nested(at *place, written *printedValue, old *part, depth int) (*part, error) {
	value := written.value
	switch {
	case old.printsAs(written):
		return old, nil
	case depth > maxValueDepth || (depth > maxWrittenDepth && !at.parent.isSet):
		return nil, Errorf(InvalidArgument, "%s is nested more than %d levels deep.", at.column(), maxWrittenDepth)
	case wrappedType(written) != "":
		return w.wrapped(at, wrappedType(written), value)
	case value.IsArray():
		return w.list(at, written, old, depth)
	case value.IsObject() && isPlainObject(written, old):
		return w.object(at, written, old, depth)
	case value.Type == gjson.String:
		return w.text(at, value)
	}
	if held := at.byPrint[written.digest]; len(held) > 0 {
		return mostFragile(held), nil
	}
	return w.stated(at, value)
}

// isPlainObject is also true of an app's own object whose _type is one that we print.
func isPlainObject(written *printedValue, old *part) bool {
	if i := slices.Index(written.keys, "_type"); i >= 0 && old.member("_type").printsAs(written.parts[i]) {
		return true
	}
	return statedType(written.value) == ""
}

// mostFragile picks among values that print alike, so that a Decimal128 is never taken for a double.
func mostFragile(parts []*part) *part {
	i := slices.IndexFunc(parts, func(p *part) bool { return p.fragile })
	return parts[max(i, 0)]
}

// stated reads a value whose JSON shows its type.
func (w *valueWriter) stated(at *place, value gjson.Result) (*part, error) {
	name := at.String()
	switch tag := statedType(value); tag {
	case TypePointer, TypeObject:
		return w.nestedPointer(at, Field{Name: name}, value)
	case TypeFile, TypeBytes:
		// Here Parse garbles Bytes, and keeps a File's url, which could lead anywhere.
		return nil, Errorf(InvalidArgument,
			"%s cannot hold a value of type %s, which can be written only to a %[2]s column.", name, tag)
	case TypeString, TypeDate, TypeGeoPoint, TypePolygon:
		return w.typedPart(Field{Name: name, Type: tag}, value)
	case "":
		if value.Type == gjson.Number {
			return w.typedPart(Field{Name: name, Type: TypeNumber}, value)
		}
		return w.partOf(value.Value()), nil
	default:
		return nil, Errorf(InvalidArgument, "%s cannot hold a value of type %s.", name, names.Quote(string(tag)))
	}
}

func (w *valueWriter) typedPart(field Field, value gjson.Result) (*part, error) {
	read, err := w.column(field, value)
	if err != nil {
		return nil, err
	}
	typed := w.partOf(read)
	typed.isStated = true
	return typed, nil
}

// partOf takes a value that this package built, in Parse's form.
func (w *valueWriter) partOf(value any) *part {
	reader := partReader{access: w.access, knowsTypes: true}
	return reader.read(gjson.ParseBytes(encode(value)), gjson.Result{}, 0)
}

// nestedPointer needs no look-up for a pointer that the place holds already, whose row may be gone.
func (w *valueWriter) nestedPointer(at *place, field Field, value gjson.Result) (*part, error) {
	target, err := w.readPointer(field, value)
	if err != nil {
		return nil, err
	}
	if held := at.held(digestOfPointer(target), TypePointer); held != nil {
		return held, nil
	}
	return w.partOf(inParseForm(target)), w.noteTarget(target)
}

// object keeps the stored order of keys, and the keys that reads leave out.
func (w *valueWriter) object(at *place, written *printedValue, old *part, depth int) (*part, error) {
	stored := old.members()
	read := map[string]*part{}
	var added []string
	for i, key := range written.keys {
		if isReservedInside(key) && !stored[key].printsAs(written.parts[i]) {
			return nil, errReservedInside(at, key)
		}
		value, err := w.nested(at.member(key), written.parts[i], stored[key], depth+1)
		if err != nil {
			return nil, err
		}
		if stored[key] == nil && read[key] == nil {
			added = append(added, key)
		}
		read[key] = value
	}
	if w.hidesOtherKeys(read) {
		return nil, Errorf(InvalidArgument, "%s has the className and objectId of a class that is not available, "+
			"so no read or preview would show its other keys. Rename one of those two.", at)
	}
	var keys []string
	if old.isObject() {
		keys = slices.DeleteFunc(slices.Clone(old.keys), func(key string) bool {
			return read[key] == nil && !stored[key].hidden
		})
	}
	keys = append(keys, added...)
	parts := make([]*part, len(keys))
	for i, key := range keys {
		parts[i] = read[key]
		if parts[i] == nil {
			parts[i] = stored[key]
		}
	}
	object := newObject(keys, parts)
	object.origin = old
	return object, nil
}

// hidesOtherKeys reports whether a plain object would be blanked as a pointer, with all else that it holds.
// A person who approves it could not see what is written.
func (w *valueWriter) hidesOtherKeys(members map[string]*part) bool {
	if len(members) <= 2 || members["className"] == nil || members[objectIDField] == nil {
		return false
	}
	class := gjson.Parse(members["className"].raw)
	return class.Type == gjson.String && w.access.Conceals(class.Str)
}

// isReservedInside covers what Parse Server or the database would act on, and what no read shows.
func isReservedInside(key string) bool {
	return strings.HasPrefix(key, "__") || strings.ContainsAny(key, "$.\x00") || key == aclField ||
		names.IsInternal(key)
}

func errReservedInside(at *place, key string) error {
	if key == "__redacted" {
		return errBlanked(at)
	}
	return Errorf(SecurityBlocked, "%s cannot hold the key %s, which is reserved.", at, names.Quote(key))
}

func errBlanked(at *place) error {
	return Errorf(SecurityBlocked,
		"%s has a value with __redacted, and it cannot be told which stored pointer that stands for. "+
			`Send all such values as they were read, or change the rest with "field.key", Add or Remove.`, at)
}

func (w *valueWriter) list(at *place, written *printedValue, old *part, depth int) (*part, error) {
	stored := old.items()
	origins, err := alignItems(at, written.parts, stored)
	if err != nil {
		return nil, err
	}
	items := make([]*part, len(written.parts))
	for i, item := range written.parts {
		items[i], err = w.nested(at.item(), item, origins[i], depth+1)
		if err != nil {
			return nil, err
		}
	}
	for i, item := range stored {
		if item.hidden {
			items = slices.Insert(items, min(i, len(items)), item)
		}
	}
	list := newList(items)
	list.origin = old
	return list, nil
}
