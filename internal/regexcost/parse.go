package regexcost

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Go's own parser cannot give the tree: it lacks look-around, and it merges the choices of (a|a), which
// PCRE tries one by one.

type kind int

const (
	sequence kind = iota
	choice
	character
	repeat
	// atomic never gives back what it has matched.
	atomic
	lookaround
	textStart
	textEnd
	// boundary is any other test of a position.
	boundary
)

const (
	unbounded = math.MaxInt32
	// classEffort is what reading one class counts for, in steps.
	classEffort = 20
)

type node struct {
	kind  kind
	parts []*node
	set   charset
	isDot bool
	// least and most are the counts of a repeat.
	least, most int
	// source spells an item of a branch, with its quantifier, so that it means the same beside any other.
	source string
}

func wrap(k kind, part *node) *node { return &node{kind: k, parts: []*node{part}} }

func repeated(part *node, least, most int) *node {
	return &node{kind: repeat, parts: []*node{part}, least: least, most: most}
}

var (
	countsToken = regexp.MustCompile(`^\{[ \t]*(\d*)[ \t]*(,?)[ \t]*(\d*)[ \t]*\}`)
	escapeToken = regexp.MustCompile(
		`(?s)^\\(?:[xopP]\{[^}]*\}|N\{U\+[^}]*\}|x[0-9a-fA-F]{0,2}|0[0-7]{0,2}|[pPc].|.|$)`)
	posixToken     = regexp.MustCompile(`^\[:\^?[\w<>]+:\]`)
	flagsToken     = regexp.MustCompile(`^\?(\^?[imsxnJU]*(?:-[imsxnJU]*)?)([:)])`)
	plainOpening   = regexp.MustCompile(`^\?(?:\||P?<\w+>|'\w+')`)
	lookOpening    = regexp.MustCompile(`^\?<?[=!]`)
	ignoredToken   = regexp.MustCompile(`^(?:\(\?#[^)]*\)|\\Q\\E|\\E)`)
	ignoredIfLoose = regexp.MustCompile(`^(?:[\s\v\x{85}\x{200e}\x{200f}\x{2028}\x{2029}]|#[^\n]*)`)
)

// goSpellings are the escapes that Go reads otherwise than PCRE. It does not know \V, which so matches anything.
var goSpellings = map[string]string{`\s`: "[:space:]", `\S`: "[:^space:]", `\v`: `\V`}

type flags struct{ ignoresCase, multiline, dotAll, extended bool }

// with applies letters like "i-s".
func (f flags) with(letters string) flags {
	on := true
	for _, letter := range letters {
		switch letter {
		case '^':
			f = flags{}
		case '-':
			on = false
		case 'i':
			f.ignoresCase = on
		case 'm':
			f.multiline = on
		case 's':
			f.dotAll = on
		case 'x':
			f.extended = on
		}
	}
	return f
}

type parser struct {
	rest  string
	flags flags
	depth int
	// isQuoting is set between \Q and \E.
	isQuoting bool
	effort    int
	// unsupported names the construct at which the parser gave up.
	unsupported string
	// isIrregular is set if the items of the pattern cannot be taken apart and joined again.
	isIrregular bool
}

func newParser(source, options string) *parser {
	return &parser{rest: source, flags: flags{}.with(options)}
}

func (p *parser) take(prefix string) bool {
	rest, found := strings.CutPrefix(p.rest, prefix)
	p.rest = rest
	return found
}

// takeToken returns the token with its groups, or nil.
func (p *parser) takeToken(token *regexp.Regexp) []string {
	found := token.FindStringSubmatch(p.rest)
	if found != nil {
		p.rest = p.rest[len(found[0]):]
	}
	return found
}

func (p *parser) takeRune() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return r
}

func (p *parser) giveUp(construct string) *node {
	p.unsupported = construct
	p.rest = ""
	return &node{}
}

// skipIgnored passes what may stand even between an item and its quantifier.
func (p *parser) skipIgnored() {
	for !p.isQuoting {
		before := len(p.rest)
		p.takeToken(ignoredToken)
		if p.flags.extended {
			p.takeToken(ignoredIfLoose)
		}
		if len(p.rest) == before {
			return
		}
	}
}

// pattern reads choices up to the end of the text or of the group.
func (p *parser) pattern() *node {
	branches := []*node{p.branch()}
	for p.take("|") {
		branches = append(branches, p.branch())
	}
	if len(branches) == 1 {
		return branches[0]
	}
	return &node{kind: choice, parts: branches}
}

func (p *parser) branch() *node {
	items := &node{kind: sequence}
	for p.skipIgnored(); !p.endsBranch(); p.skipIgnored() {
		if item := p.spelledItem(); item != nil {
			items.parts = append(items.parts, p.quantified(item))
		}
	}
	return items
}

// spelledItem is item, with its source.
func (p *parser) spelledItem() *node {
	before, isQuoted := p.rest, p.isQuoting
	item := p.item()
	if item == nil {
		return nil
	}
	item.source = before[:len(before)-len(p.rest)]
	first, _ := utf8.DecodeRuneInString(before)
	switch {
	case isQuoted, first == '{':
		item.source = spelledLiteral(first)
	case strings.HasPrefix(before, `\x`), strings.HasPrefix(before, `\0`), strings.HasPrefix(before, `\N`):
		// What follows could be read as more of the escape.
		item.source = "(?:" + item.source + ")"
	case item.source == `\K`:
		p.isIrregular = true
	}
	return item
}

func spelledLiteral(r rune) string {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return string(r)
	}
	if r < utf8.RuneSelf {
		return `\` + string(r)
	}
	return `\x{` + strconv.FormatInt(int64(r), 16) + "}"
}

func (p *parser) endsBranch() bool {
	if p.rest == "" {
		return true
	}
	return !p.isQuoting && (p.rest[0] == '|' || p.rest[0] == ')' && p.depth > 0)
}

func (p *parser) quantified(item *node) *node {
	for p.skipIgnored(); !p.isQuoting; p.skipIgnored() {
		before := p.rest
		least, most, found := p.counts()
		if !found {
			break
		}
		source := item.source + before[:len(before)-len(p.rest)]
		item = repeated(item, least, most)
		p.skipIgnored()
		if p.take("+") {
			item = wrap(atomic, item)
			source += "+"
		} else if p.take("?") {
			// A lazy repeat tries the same ways in another order.
			source += "?"
		}
		item.source = source
	}
	return item
}

func (p *parser) counts() (least, most int, found bool) {
	switch {
	case p.take("*"):
		return 0, unbounded, true
	case p.take("+"):
		return 1, unbounded, true
	case p.take("?"):
		return 0, 1, true
	}
	token := countsToken.FindStringSubmatch(p.rest)
	if token == nil || token[1]+token[3] == "" {
		return 0, 0, false
	}
	p.take(token[0])
	// Only some versions of PCRE read these as counts.
	p.isIrregular = p.isIrregular || token[1] == "" || strings.ContainsAny(token[0], " \t")
	least = countOr(token[1], 0)
	if token[2] == "" {
		return least, least, true
	}
	return least, max(least, countOr(token[3], unbounded)), true
}

func countOr(digits string, otherwise int) int {
	count, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return otherwise
	}
	return int(count)
}

// item returns nil for what only changes how the rest is read.
func (p *parser) item() *node {
	switch {
	case p.isQuoting:
		quoted := p.literal(p.takeRune())
		p.isQuoting = !p.take(`\E`)
		return quoted
	case p.take(`\Q`):
		p.isQuoting = true
		return nil
	case p.rest[0] == '\\':
		return p.escape(p.takeToken(escapeToken)[0])
	case p.take("("):
		return p.group()
	case p.take("["):
		return p.class()
	}
	return p.symbol(p.takeRune())
}

func (p *parser) symbol(r rune) *node {
	switch {
	case r == '.' && p.flags.dotAll:
		return &node{kind: character, set: anyCharacter, isDot: true}
	case r == '.':
		return &node{kind: character, set: notNewline, isDot: true}
	case r == '^' && p.flags.multiline:
		return &node{kind: boundary}
	case r == '^':
		return &node{kind: textStart}
	case r == '$':
		return &node{kind: textEnd}
	}
	return p.literal(r)
}

func (p *parser) literal(r rune) *node {
	if p.flags.ignoresCase {
		return &node{kind: character, set: charset{}.withEveryCaseOf(r)}
	}
	return &node{kind: character, set: charset{}.with(bitOf(r))}
}

func (p *parser) escape(token string) *node {
	switch token {
	case `\A`:
		return &node{kind: textStart}
	case `\z`, `\Z`:
		return &node{kind: textEnd}
	case `\b`, `\B`, `\G`, `\K`:
		return &node{kind: boundary}
	case `\R`:
		return wrap(atomic, repeated(&node{kind: character, set: anyCharacter}, 1, 2))
	case `\X`:
		return wrap(atomic, repeated(&node{kind: character, set: anyCharacter}, 1, unbounded))
	}
	escaped, _ := utf8.DecodeRuneInString(token[1:])
	if strings.ContainsRune("123456789gk", escaped) {
		return p.giveUp("a back-reference")
	}
	if !unicode.IsLetter(escaped) && !unicode.IsDigit(escaped) {
		return p.literal(escaped)
	}
	return p.oneOf("[" + spelledForGo(token) + "]")
}

func spelledForGo(escape string) string {
	if spelling, differs := goSpellings[escape]; differs {
		return spelling
	}
	return escape
}

func (p *parser) oneOf(class string) *node {
	p.effort += classEffort
	set := setOfClass(class)
	if p.flags.ignoresCase {
		set = set.inEveryCase()
	}
	return &node{kind: character, set: set}
}

func (p *parser) class() *node {
	var class strings.Builder
	class.WriteByte('[')
	if p.take("^") {
		class.WriteByte('^')
	}
	if p.take("]") {
		class.WriteByte(']')
	}
	for p.rest != "" && p.rest[0] != ']' {
		member := p.classMember()
		if member == `\Q` || member == `\E` {
			return p.giveUp(`\Q or \E inside brackets`)
		}
		class.WriteString(member)
	}
	p.take("]")
	return p.oneOf(class.String() + "]")
}

func (p *parser) classMember() string {
	if escape := p.takeToken(escapeToken); escape != nil {
		return spelledForGo(escape[0])
	}
	if named := p.takeToken(posixToken); named != nil {
		return named[0]
	}
	return string(p.takeRune())
}

func (p *parser) group() *node {
	if token := p.takeToken(flagsToken); token != nil {
		return p.flagged(token[1], token[2] == ":")
	}
	if p.takeToken(lookOpening) != nil {
		return wrap(lookaround, p.groupBody(p.flags))
	}
	if p.take("?>") {
		return wrap(atomic, p.groupBody(p.flags))
	}
	if p.takeToken(plainOpening) != nil {
		return p.groupBody(p.flags)
	}
	if p.take("*") {
		return p.giveUp("a verb like (*LIMIT_MATCH)")
	}
	if p.take("?") {
		return p.giveUp("recursion, a condition or a back-reference")
	}
	return p.groupBody(p.flags)
}

func (p *parser) flagged(letters string, hasBody bool) *node {
	if strings.Contains(letters, "xx") {
		return p.giveUp("the option xx")
	}
	if hasBody {
		return p.groupBody(p.flags.with(letters))
	}
	p.flags = p.flags.with(letters)
	p.isIrregular = p.isIrregular || p.depth == 0
	return nil
}

func (p *parser) groupBody(inside flags) *node {
	outside := p.flags
	p.flags = inside
	p.depth++
	body := p.pattern()
	p.take(")")
	p.depth--
	p.flags = outside
	return body
}
