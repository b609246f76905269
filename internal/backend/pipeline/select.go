package pipeline

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// This file holds the stages that choose, order and repeat documents without reshaping them.

func (f *flow) sort(spec gjson.Result) error {
	keys, err := sortKeys(f.doc, spec)
	if err != nil {
		return err
	}
	// A key such as "team.length" is no field, so it is computed into one for the sort.
	computed := bson.D{}
	for i, key := range keys {
		r, err := f.doc.follow(key.Key, false)
		if err != nil {
			return err
		}
		if !r.endsInHabit() {
			f.guard(r)
			continue
		}
		keys[i].Key = joinKey + ".key" + strconv.Itoa(i)
		computed = with(computed, keys[i].Key, f.valueAt(current, r))
	}
	if len(computed) == 0 {
		f.emit("$sort", keys)
		return nil
	}
	f.emit("$set", computed)
	f.emit("$sort", keys)
	f.emit("$unset", joinKey)
	return nil
}

func sortKeys(doc *shape, spec gjson.Result) (bson.D, error) {
	var keys bson.D
	for _, e := range entries(spec) {
		path, _, err := doc.use(e.key)
		if err != nil {
			return nil, err
		}
		if !isDirection(e.value) {
			return nil, invalid("Sort %s by 1 or -1.", path)
		}
		keys = with(keys, path, e.value.Int())
	}
	if keys == nil {
		return nil, invalid(`A sort names at least one field, like {"createdAt": -1}.`)
	}
	return keys, nil
}

func wholeNumber(what string, value gjson.Result, atLeast int64) (int64, error) {
	if !isWhole(value) || value.Int() < atLeast {
		return 0, invalid("%s takes a whole number of at least %d.", what, atLeast)
	}
	return value.Int(), nil
}

func (f *flow) limit(spec gjson.Result) error {
	n, err := wholeNumber("$limit", spec, 1)
	if err != nil {
		return err
	}
	f.emit("$limit", n)
	return nil
}

func (f *flow) skip(spec gjson.Result) error {
	n, err := wholeNumber("$skip", spec, 0)
	if err != nil {
		return err
	}
	f.emit("$skip", n)
	return nil
}

func (f *flow) sample(spec gjson.Result) error {
	given, err := options("$sample", spec, "size")
	if err != nil {
		return err
	}
	n, err := wholeNumber("The size of $sample", given["size"], 1)
	if err != nil {
		return err
	}
	f.emit("$sample", document("size", n))
	return nil
}

func (f *flow) redact(spec gjson.Result) error {
	// The expression is evaluated on every nested document too, whose fields are not the row's.
	f.doc.need()
	decision, _, err := f.expression(scope{f.doc.opened(), f.variables}, spec)
	if err != nil {
		return err
	}
	f.emit("$redact", decision)
	return nil
}

func (f *flow) unwind(spec gjson.Result) error {
	given, err := optionsOrFirst("$unwind", spec, "path", "includeArrayIndex", "preserveNullAndEmptyArrays")
	if err != nil {
		return err
	}
	r, err := f.doc.follow(strings.TrimPrefix(given["path"].Str, "$"), false)
	if err != nil {
		return err
	}
	if !r.value.isDocument() {
		r.value.need()
	}
	f.guard(r)
	keepsEmpty := given["preserveNullAndEmptyArrays"].Bool()
	compiled := document("path", "$"+r.String(), "preserveNullAndEmptyArrays", keepsEmpty)
	if index := given["includeArrayIndex"]; index.Exists() {
		if err := checkOutputKey(index.Str); err != nil {
			return err
		}
		compiled = with(compiled, "includeArrayIndex", index.Str)
		f.doc = f.doc.set(index.Str, nil)
	}
	f.emit("$unwind", compiled)
	return nil
}
