// Package names checks identifiers and finds the one that a writer meant. It imports nothing
// else from this module, so that every layer can use it.
package names

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

const (
	maxLength      = 128
	maxIDLength    = 1024
	maxSuggestions = 3
	maxQuoted      = 80
)

// MaxReferenceLength is the length of the longest pointer as MongoDB stores it: a class, "$" and an id.
const MaxReferenceLength = maxLength + 1 + maxIDLength

// IsClass reports whether s can name a class.
func IsClass(s string) bool { return isWord(s, "_") && !isDigit(s[0]) }

// IsField reports whether s can name a field that callers may use.
func IsField(s string) bool { return isWord(s, "_") && isLetter(s[0]) }

// IsName reports whether s can name something in the configuration, such as an agent.
func IsName(s string) bool { return isWord(s, "_-") }

// IsCloudFunction reports whether s can name a Cloud Code function. It needs no escaping in a URL's path.
func IsCloudFunction(s string) bool { return isWord(s, "_.:-") && isWord(s[:1], "_") }

// IsObjectID reports whether s can be an object id. An app that allows custom ids can use any text,
// so an id must be escaped or quoted wherever it goes.
func IsObjectID(s string) bool {
	return s != "" && len(s) <= maxIDLength && utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

// SpellID returns an object id for a sentence: in quotes, unless it could only be read as one word.
func SpellID(id string) string {
	if isWord(id, "_-") {
		return id
	}
	return strconv.Quote(id)
}

// IsCorrelationID reports whether s can tie events together in a log.
func IsCorrelationID(s string) bool { return isWord(s, "_-.") }

// IsKey reports whether s can follow a dot in a path: a key or an array position. A key may hold
// any printable text, so one that is not [IsPlainKey] must be escaped wherever it goes.
func IsKey(s string) bool {
	if s == "" || len(s) > maxLength || s[0] == '_' || !utf8.ValidString(s) {
		return false
	}
	return !strings.ContainsAny(s, ".$") && !strings.ContainsFunc(s, unicode.IsControl)
}

// IsPosition reports whether a key of a path could be a position in a list.
func IsPosition(key string) bool { return key != "" && strings.Trim(key, "0123456789") == "" }

// IsPlainKey reports whether s is a key of only ASCII letters, digits and underscores, which every
// database and every part of Parse's API takes as it is.
func IsPlainKey(s string) bool { return isWord(s, "_") && s[0] != '_' }

func isWord(s, punctuation string) bool {
	if s == "" || len(s) > maxLength {
		return false
	}
	for i := range len(s) {
		if !isLetter(s[i]) && !isDigit(s[i]) && strings.IndexByte(punctuation, s[i]) < 0 {
			return false
		}
	}
	return true
}

func isLetter(c byte) bool { return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

// Camel turns play_count and PlayCount into playCount.
func Camel(s string) string {
	if s == "" || !isLetter(s[0]) {
		return s
	}
	words := strings.Split(s, "_")
	words[0] = strings.ToLower(s[:1]) + words[0][1:]
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

// Nearest returns up to three candidates that word may be a misspelling of, nearest first.
func Nearest(word string, candidates []string) []string {
	if len(word) > maxLength {
		return nil
	}
	word = strings.ToLower(word)
	reach := max(3, (len(word)+1)/2)
	distances := map[string]int{}
	var near []string
	for _, candidate := range candidates {
		if utf8.RuneCountInString(candidate) > len(word)+reach {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance <= reach {
			distances[candidate] = distance
			near = append(near, candidate)
		}
	}
	slices.SortFunc(near, func(a, b string) int {
		if distances[a] != distances[b] {
			return cmp.Compare(distances[a], distances[b])
		}
		return cmp.Compare(a, b)
	})
	return near[:min(len(near), maxSuggestions)]
}

// DidYouMean returns a sentence to append to a message, or "" when no candidate is near.
func DidYouMean(word string, candidates []string) string {
	near := Nearest(word, candidates)
	if len(near) == 0 {
		return ""
	}
	return " Did you mean: " + strings.Join(near, ", ") + "?"
}

// Quote makes a caller's text safe and short enough to repeat in a message.
func Quote(s string) string {
	if len(s) > maxQuoted {
		s = strings.ToValidUTF8(s[:maxQuoted], "") + "…"
	}
	return strconv.Quote(s)
}
