package compactjson

import (
	"cmp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	// smallBytes is the size up to which a member is kept whole or not at all.
	smallBytes = 320
	// leastRoom is what it takes to show anything of a larger one.
	leastRoom = 32
	ellipsis  = "…"
)

// A Cut is a place where [Fit] left something out.
type Cut struct {
	// Path is dotted, and empty for the whole value.
	Path string `json:"path"`
	// Kept and Of count a string's characters, or the members of a list or an object.
	Kept int `json:"kept"`
	Of   int `json:"of"`
}

// Fit returns compact JSON in at most room bytes, which must be at least 32, and where it cut. A string
// or a list loses its end. The large members of an object share the room that its small ones leave.
func Fit(value gjson.Result, room int) (string, []Cut) {
	var f fitter
	fitted := f.value(value, room, "")
	return fitted, f.cuts
}

type fitter struct{ cuts []Cut }

func (f *fitter) value(value gjson.Result, room int, path string) string {
	switch {
	case len(value.Raw) <= room:
		return value.Raw
	case value.IsArray():
		return f.list(value, room, path)
	case value.IsObject():
		return f.object(value, room, path)
	}
	// The digits of a number are text too, once some are missing.
	text := cmp.Or(value.Str, value.Raw)
	kept := Prefix(text, room-len(`""`)-len(ellipsis))
	f.cuts = append(f.cuts, Cut{Path: path, Kept: utf8.RuneCountInString(kept), Of: utf8.RuneCountInString(text)})
	encoded, _ := Marshal(kept + ellipsis) // Strings always encode.
	return string(encoded)
}

func (f *fitter) list(list gjson.Result, room int, path string) string {
	var kept []string
	room -= len("[]")
	count := 0
	for _, member := range list.ForEach {
		count++
		isNext := count == len(kept)+1
		isCutShort := count == 1 && room >= leastRoom && len(member.Raw) > smallBytes
		if isNext && (len(member.Raw) <= room || isCutShort) {
			kept = append(kept, f.value(member, room, below(path, strconv.Itoa(count-1))))
			room -= len(member.Raw) + len(",")
		}
	}
	if len(kept) < count {
		f.cuts = append(f.cuts, Cut{Path: path, Kept: len(kept), Of: count})
	}
	return Array(kept)
}

// A member is one of an object's, with what is kept of its value: nothing, if it is left out.
type member struct {
	key, value gjson.Result
	kept       string
}

func (m *member) keyBytes() int { return len(m.key.Raw) + len(":,") }

func (f *fitter) object(object gjson.Result, room int, path string) string {
	var members, large []*member
	room -= len("{}")
	count := 0
	for key, value := range object.ForEach {
		count++
		m := &member{key: key, value: value}
		size := m.keyBytes() + len(value.Raw)
		switch {
		case len(value.Raw) > smallBytes && m.keyBytes()+leastRoom <= room:
			room -= m.keyBytes() + leastRoom
			large = append(large, m)
		case size <= room:
			room -= size
			m.kept = value.Raw
		default:
			continue
		}
		members = append(members, m)
	}
	slices.SortStableFunc(large, func(a, b *member) int { return cmp.Compare(len(a.value.Raw), len(b.value.Raw)) })
	for i, m := range large {
		share := leastRoom + room/(len(large)-i)
		m.kept = f.value(m.value, share, below(path, m.key.Str))
		room -= len(m.kept) - leastRoom
	}
	if len(members) < count {
		f.cuts = append(f.cuts, Cut{Path: path, Kept: len(members), Of: count})
	}
	var fitted Object
	for _, m := range members {
		fitted.Copy(m.key, gjson.Result{Raw: m.kept})
	}
	return string(fitted.Finish())
}

func below(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Prefix returns the longest start of text that takes at most room bytes inside a JSON string.
func Prefix(text string, room int) string {
	for i, r := range text {
		room -= escapedBytes(r)
		if room < 0 {
			return text[:i]
		}
	}
	return text
}

// EscapedLength returns the bytes that text takes inside a JSON string, at most.
func EscapedLength(text string) int {
	length := 0
	for _, r := range text {
		length += escapedBytes(r)
	}
	return length
}

func escapedBytes(r rune) int {
	switch {
	case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
		return len(`\n`)
	case r < ' ' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
		return len(`\u0000`)
	}
	return utf8.RuneLen(r)
}
