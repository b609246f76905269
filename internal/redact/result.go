package redact

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxNamedKeys bounds the list of the keys that a result has lost.
const maxNamedKeys = 20

// Rules says what one result loses.
type Rules struct {
	Echoes *Echoes
	// Fields, unless empty, are the only dotted paths that are kept.
	Fields []string
	// DropsSecretKeys takes out the members whose keys sound like secrets.
	DropsSecretKeys bool
	// Declared reports whether the operator has said that the result holds rows of a class. Those keep
	// the keys that policy left them, and need not name their class.
	Declared func(class string) bool
}

// Result applies the rules to a shaped result, and names the keys that it lost for sounding like secrets.
func (r Rules) Result(shaped json.RawMessage) (result json.RawMessage, secretKeys []string) {
	w := walker{Rules: r, sounds: map[string]bool{}}
	at := place{dropsSecretKeys: r.DropsSecretKeys}
	for _, path := range r.Fields {
		at.paths = append(at.paths, strings.Split(path, "."))
	}
	text := w.value(gjson.ParseBytes(shaped), at)
	if text == "" {
		text = "null"
	}
	return json.RawMessage(text), w.secretKeys
}

// walker's methods return JSON, or "" for what is left out.
type walker struct {
	Rules
	// sounds remembers the verdict on each key, since rows repeat them.
	sounds     map[string]bool
	secretKeys []string
}

type place struct {
	// paths are those that lead further. Nil keeps everything.
	paths           [][]string
	inRow           bool
	dropsSecretKeys bool
}

// below returns the place of a member, or false if no path leads there.
func (p place) below(key string) (place, bool) {
	if p.paths == nil {
		return p, true
	}
	all := p.paths
	p.paths = nil
	for _, path := range all {
		switch {
		case path[0] != key:
		case len(path) == 1:
			p.paths = nil
			return p, true
		default:
			p.paths = append(p.paths, path[1:])
		}
	}
	return p, p.paths != nil
}

func (w *walker) value(value gjson.Result, at place) string {
	switch {
	case value.IsArray():
		var items []string
		for _, item := range value.ForEach {
			if text := w.value(item, at); text != "" {
				items = append(items, text)
			}
		}
		return compactjson.Array(items)
	case value.IsObject():
		return w.object(value, at)
	case value.Type == gjson.Null:
		return value.Raw
	case at.paths != nil:
		// The paths ask for parts of it, and it has none.
		return ""
	}
	text := value.Str
	if value.Type != gjson.String {
		text = value.Raw
	}
	if safe := w.text(text, at); safe != text {
		return compactjson.String(safe)
	}
	return value.Raw
}

func (w *walker) text(text string, at place) string {
	if at.inRow {
		return w.Echoes.withoutSecrets(text)
	}
	return w.Echoes.Text(text)
}

func (w *walker) object(object gjson.Result, at place) string {
	// Shaping has put these two first, on a row that it has checked.
	isRow := strings.HasPrefix(object.Raw, `{"__type":"Object","className":`)
	isDeclared := isRow && w.Declared(object.Get("className").Str)
	losesTags := isDeclared && !at.inRow
	at.inRow = at.inRow || isRow
	at.dropsSecretKeys = at.dropsSecretKeys && !isDeclared
	var kept compactjson.Object
	for key, value := range object.ForEach {
		inside, isWanted := at.below(key.Str)
		if !isWanted || losesTags && (key.Str == "__type" || key.Str == "className") {
			continue
		}
		name := w.text(key.Str, at)
		if at.dropsSecretKeys && w.looksSecret(name, value) {
			w.noteSecretKey(name)
			continue
		}
		text := w.value(value, inside)
		if !at.inRow && w.Echoes.isEcho(key.Str, value) {
			text = compactjson.String(Withheld)
		}
		if text != "" {
			kept.Add(name, text)
		}
	}
	return string(kept.Finish())
}

// looksSecret spares what can only be about a secret, such as hasPassword.
func (w *walker) looksSecret(key string, value gjson.Result) bool {
	if value.IsBool() || value.Type == gjson.Null {
		return false
	}
	sounds, known := w.sounds[key]
	if !known {
		sounds = names.SoundsSecret(key)
		w.sounds[key] = sounds
	}
	return sounds
}

func (w *walker) noteSecretKey(key string) {
	const maxKeyBytes = 40
	key = compactjson.Prefix(key, maxKeyBytes)
	if len(w.secretKeys) < maxNamedKeys && !slices.Contains(w.secretKeys, key) {
		w.secretKeys = append(w.secretKeys, key)
	}
}
