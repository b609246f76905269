package preview

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const maxClientRunes = 60

var (
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	acronymEnd   = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)
	escapeQuotes = strings.NewReplacer(`“`, `\u201c`, `”`, `\u201d`)
)

// Words turns an identifier such as SupportTicket, _User or close_ticket into plain words.
func Words(identifier string) string {
	spaced := acronymEnd.ReplaceAllString(wordStart.ReplaceAllString(identifier, "$1 $2"), "$1 $2")
	words := strings.FieldsFunc(spaced, func(r rune) bool { return r == ' ' || r == '_' || r == '-' })
	for i, word := range words {
		isAcronym := len(word) > 1 && word == strings.ToUpper(word)
		if !isAcronym {
			words[i] = strings.ToLower(word)
		}
	}
	return strings.Join(words, " ")
}

// Sentence gives text a capital first letter.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	runes := []rune(text)
	runes[0] = unicode.ToUpper(runes[0])
	return string(runes)
}

// Plural names several rows of a class.
func Plural(class string) string {
	noun := Words(class)
	isPlural := strings.HasSuffix(noun, "s") && !strings.HasSuffix(noun, "ss") && !strings.HasSuffix(noun, "us")
	if isPlural {
		return noun
	}
	return english.PluralWord(2, noun, "")
}

// Counted names a number of rows of a class, as in "1,200 tickets".
func Counted(count int, class string) string {
	if count == 1 {
		return "1 " + Words(class)
	}
	return Number(count) + " " + Plural(class)
}

// Number groups the digits.
func Number(n int) string { return humanize.Comma(int64(n)) }

// QuoteName puts someone's text in a sentence. Nothing in it can end the quotes, or hide or reorder text.
func QuoteName(text string) string {
	quoted := strconv.Quote(text)
	return "“" + escapeQuotes.Replace(quoted[1:len(quoted)-1]) + "”"
}

// ClientName cuts what a client calls itself, and drops what could hide or reorder the text around it.
func ClientName(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	runes := []rune(strings.Join(words, " "))
	return string(runes[:min(len(runes), maxClientRunes)])
}

// InWords spells a length of time. It rounds down, since it is often the time that is left.
func InWords(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d.Round(time.Second), time.Second)
	switch {
	case d < 2*time.Minute:
		return english.Plural(int(d/time.Second), "second", "")
	case d < 2*time.Hour:
		return english.Plural(int(d/time.Minute), "minute", "")
	case d < 2*day:
		return english.Plural(int(d/time.Hour), "hour", "")
	}
	return english.Plural(int(d/day), "day", "")
}
