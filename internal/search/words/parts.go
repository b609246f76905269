package words

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	apostrophes = "'’ʼ＇"
	// nonJoiner sets off the endings of a Persian word.
	nonJoiner = '\u200c'
	// minRootLetters is what must be left of a word once its proclitics are taken off.
	minRootLetters = 3
)

var (
	// elisions stand before an apostrophe in French, Italian, Catalan and Irish.
	elisions = strings.Fields(`b c d j l m n s t v qu jusqu lorsqu puisqu quoiqu quelqu presqu
		un gl all dall dell nell sull coll pell agl dagl degl negl sugl quest quell nessun`)
	// enclitics stand after one in English and Catalan.
	enclitics = strings.Fields("s d ll m re ve l ls n ns")

	// Arabic and Hebrew write articles, conjunctions and prepositions as the start of the next word.
	articles   = strings.Fields("ال وال بال كال فال لل ولل وبال ה וה")
	proclitics = slices.Concat(articles,
		strings.Fields("و ب ل ו ב ל מ ש כ וב ול ומ וש וכ מה שה שב של שמ כש ומה כשה"))
)

// withoutClitics takes the l' off l'hôtel, and the 's off Kim's.
func withoutClitics(text string, word span) span {
	written := word.of(text)
	if last := strings.LastIndexAny(written, apostrophes); last > 0 {
		_, ending := cutCharacter(written[last:])
		if slices.Contains(enclitics, fold(ending)) {
			written = written[:last]
			word.end = word.start + last
		}
	}
	if first := strings.IndexAny(written, apostrophes); first > 0 {
		_, rest := cutCharacter(written[first:])
		if rest != "" && slices.Contains(elisions, fold(written[:first])) {
			word.start = word.end - len(rest)
		}
	}
	return word
}

// withoutProclitics returns what a folded word may be without them. Only a dictionary could tell which.
func withoutProclitics(word string) []string { return withoutAnyOf(proclitics, word) }

func withoutAnyOf(prefixes []string, word string) []string {
	first, _ := utf8.DecodeRuneInString(word)
	if !unicode.In(first, unicode.Arabic, unicode.Hebrew) {
		return nil
	}
	var roots []string
	for _, prefix := range prefixes {
		root, found := strings.CutPrefix(word, prefix)
		if found && utf8.RuneCountInString(root) >= minRootLetters {
			roots = append(roots, root)
		}
	}
	return roots
}

// partsOf cuts a word at its punctuation, and where its case changes or a number starts. It returns
// nil for a word that has no parts.
func partsOf(text string, word span) []span {
	// The won in won't is not a word.
	if strings.HasSuffix(word.of(text), "n't") || strings.HasSuffix(word.of(text), "n’t") {
		return nil
	}
	var parts []span
	for _, piece := range cutAtPunctuation(text, word) {
		parts = append(parts, piece)
		if humps := cutAtHumps(text, piece); len(humps) > 1 {
			parts = append(parts, humps...)
		}
	}
	return slices.DeleteFunc(parts, func(part span) bool { return part == word })
}

// smallestPartsOf is partsOf without the parts that have parts themselves.
func smallestPartsOf(text string, word span) []span {
	parts := partsOf(text, word)
	var smallest []span
	for i, part := range parts {
		if i+1 == len(parts) || parts[i+1].start != part.start {
			smallest = append(smallest, part)
		}
	}
	return smallest
}

// maxParts bounds the memory that one endless word takes. The last part holds the rest.
const maxParts = 1024

func cutAtPunctuation(text string, word span) []span {
	var pieces []span
	written := word.of(text)
	start := 0
	var before rune
	for i, r := range written {
		_, after := cutCharacter(written[i:])
		if len(pieces) < maxParts && separates(before, r, after) {
			if i > start {
				pieces = append(pieces, span{word.start + start, word.start + i})
			}
			start = len(written) - len(after)
		}
		before = r
	}
	if start < len(written) {
		pieces = append(pieces, span{word.start + start, word.end})
	}
	return pieces
}

// separates keeps a number such as 3,500 or 1.2.3 in one piece, and cuts a list such as 4012,4013.
func separates(before, r rune, after string) bool {
	const thousands = 3
	switch {
	case r == nonJoiner, r == 'ʼ', unicode.Is(unicode.Pc, r):
		return true
	case !unicode.IsPunct(r), strings.ContainsRune(`·"׳״`, r):
		return false
	}
	digits := len(after) - len(strings.TrimLeftFunc(after, unicode.IsDigit))
	if !unicode.IsDigit(before) || digits == 0 {
		return true
	}
	return r == ';' || r == ',' && digits > thousands
}

// cutAtHumps cuts getHTTPStatus and invoice2024. It returns nil for a random id, whose humps are
// short and mean nothing.
func cutAtHumps(text string, piece span) []span {
	const maxHumps, minMeanLetters = 12, 2.5
	var humps []span
	written := piece.of(text)
	start := piece.start
	var before rune
	for i, r := range written {
		if unicode.IsMark(r) {
			continue
		}
		_, after := cutCharacter(written[i:])
		if startsHump(before, r, after) {
			humps = append(humps, span{start, piece.start + i})
			start = piece.start + i
		}
		if len(humps) == maxHumps {
			return nil
		}
		before = r
	}
	if len(humps) == 0 || float64(utf8.RuneCountInString(written)) < minMeanLetters*float64(len(humps)+1) {
		return nil
	}
	return append(humps, span{start, piece.end})
}

func startsHump(before, r rune, after string) bool {
	switch {
	case unicode.IsDigit(r):
		return unicode.IsLetter(before)
	case unicode.IsDigit(before):
		return unicode.IsLetter(r)
	case !unicode.IsUpper(r):
		return false
	}
	// The s of PDFs starts no word.
	next, _ := utf8.DecodeRuneInString(after)
	return unicode.IsLower(before) || unicode.IsUpper(before) && unicode.IsLower(next) && after != "s"
}
