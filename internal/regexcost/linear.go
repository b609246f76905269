package regexcost

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// textSteps is what a guarded pattern may spend on one text: about a quarter of a second.
	textSteps = 1e8
	// longestGuard is the longest text that any guarded pattern runs on.
	longestGuard = 16_000
	// longestRun is how far one attempt may backtrack. Soon after, it reaches MongoDB's match limit,
	// which reads as no match.
	longestRun = 100_000
	// maxGoCount is the highest count that Go's regexp takes.
	maxGoCount = 1000
	// maxBoundedWays is how many ways the counted repeats of a linear pattern may have together.
	maxBoundedWays = 256
)

// leadingFlags matches options at the start of a pattern, like (?i).
var leadingFlags = regexp.MustCompile(`^\(\?([imsx]+)\)`)

// lengthTest matches the patterns of [Form.Unjudged], which read a text once, whatever their counts.
var lengthTest = regexp.MustCompile(`^(?:\\A(?:\[\\s\\S\]\{\d+\})+|\(\?m:\^\)(?:\[\^\\n\]\{\d+\})+)$`)

// A Form is what to send to PCRE in place of a pattern, where only whether a text matches counts.
type Form struct {
	// Patterns match, between them, the texts that the pattern does. They take the same options.
	Patterns []string
	// Unjudged match the texts on which Patterns may fail wrongly. They are linear, in PCRE and in Go,
	// and take no options.
	Unjudged []string
	// TooLong is the fewest characters that such a text has.
	TooLong int
}

// FormOf returns a Form that no text can keep running, or false if the pattern is one as it stands.
func FormOf(source, options string) (Form, bool) {
	if lengthTest.MatchString(source) {
		return Form{}, false
	}
	opening := ""
	if found := leadingFlags.FindStringSubmatch(source); found != nil {
		opening = found[0]
		options += found[1]
	}
	p := newParser(source[len(opening):], options)
	tree := p.pattern()
	if p.unsupported != "" || isFast(tree) {
		return Form{}, false
	}
	if p.isIrregular {
		return guarded(source, tree), true
	}
	branches := []*node{tree}
	if tree.kind == choice {
		branches = tree.parts
	}
	var form Form
	for _, branch := range branches {
		// A verb would act on the other branches too, so each is a pattern of its own.
		one := formOfBranch(trimmed(branch.parts))
		form.Patterns = append(form.Patterns, opening+one.Patterns[0])
		form.Unjudged = append(form.Unjudged, one.Unjudged...)
		if one.TooLong > 0 && (form.TooLong == 0 || one.TooLong < form.TooLong) {
			form.TooLong = one.TooLong
		}
	}
	slices.Sort(form.Unjudged)
	form.Unjudged = slices.Compact(form.Unjudged)
	return form, true
}

// limited returns the Form of a pattern that judges only texts of fewer characters than length.
func limited(pattern string, length int) Form {
	return Form{Patterns: []string{pattern}, Unjudged: []string{`\A` + anyCharacters(length)}, TooLong: length}
}

func anyCharacters(count int) string { return times(`[\s\S]`, count) }

func times(class string, count int) string {
	counted := func(n int) string { return class + "{" + strconv.Itoa(n) + "}" }
	return strings.Repeat(counted(maxGoCount), count/maxGoCount) + counted(count%maxGoCount)
}

func formOfBranch(items []*node) Form {
	branch := sequenceOf(items)
	if isFast(branch) {
		// The group keeps a branch with no items from being an empty pattern.
		return Form{Patterns: []string{spell(items) + "(?:)"}}
	}
	if form, ok := linear(items); ok {
		return form
	}
	if items[0].kind != textStart {
		return guarded(spell(items), branch)
	}
	// The guard follows the first characters, by which an index finds the rows.
	end := 1
	for end < len(items) && items[end].kind == character {
		end++
	}
	length := tooLong(branch)
	pattern := spell(items[:end]) + "(?!" + anyCharacters(length) + ")" + spell(items[end:])
	return limited(pattern, length)
}

// guarded ends the search at once on a long text. Other texts are searched from each position as usual:
// one attempt that ran over them all would reach PCRE's match limit, which reads as no match.
func guarded(source string, tree *node) Form {
	length := tooLong(tree)
	return limited(`\A`+anyCharacters(length)+"(*COMMIT)(*FAIL)|"+source, length)
}

// tooLong returns the length at which a pattern's cost reaches textSteps.
func tooLong(tree *node) int {
	cost := new(estimator).whole(tree)
	if startsWithDotStar(tree) {
		// Behind a guard, PCRE tries it at each position.
		cost.steps *= nominalLength
		cost.degree++
	}
	length := nominalLength * math.Pow(textSteps/cost.steps, 1/float64(max(cost.degree, 1)))
	return max(int(min(length, longestGuard))/10*10, nominalLength)
}

func isFast(tree *node) bool {
	cost := new(estimator).whole(tree)
	return !cost.isSlow() || cost.steps <= slowSteps && boundedWays(tree) <= maxBoundedWays
}

// boundedWays multiplies the lengths that the repeats can take, which in a.{0,50}b no text can add to.
func boundedWays(n *node) float64 {
	ways := 1.0
	for _, part := range n.parts {
		ways *= boundedWays(part)
	}
	if n.kind != repeat {
		return ways
	}
	if n.most > maxFixedCount {
		return math.Inf(1)
	}
	return math.Pow(ways, float64(n.most)) * float64(n.most-n.least+1)
}

func sequenceOf(items []*node) *node { return &node{kind: sequence, parts: items} }

func spell(items []*node) string {
	var source strings.Builder
	for _, item := range items {
		source.WriteString(item.source)
	}
	return source.String()
}

// trimmed cuts the repeats at both ends to their least counts: a text that holds more also holds those.
func trimmed(items []*node) []*node {
	items = slices.Clone(items)
	for range 2 {
		for len(items) > 0 && isPlainRepeat(items[0]) && items[0].least == 0 {
			items = items[1:]
		}
		if len(items) > 0 && isPlainRepeat(items[0]) {
			items[0] = exactly(items[0].parts[0], items[0].least)
		}
		slices.Reverse(items)
	}
	return items
}

func isPlainRepeat(n *node) bool {
	return n.kind == repeat && slices.Contains([]kind{character, sequence, choice}, n.parts[0].kind)
}

func exactly(body *node, count int) *node {
	if count == 1 {
		return body
	}
	n := repeated(body, count, count)
	n.source = body.source + "{" + strconv.Itoa(count) + "}"
	return n
}

// linear rewrites a start of fixed width, then runs of one class, then an end of bounded cost.
func linear(items []*node) (Form, bool) {
	pieces, runs := splitAtRuns(items)
	if len(runs) == 0 {
		return Form{}, false
	}
	start, end := pieces[0], pieces[len(runs)]
	if !hasFixedWidth(sequenceOf(start)) || !isFast(sequenceOf(slices.Concat(start, end))) {
		return Form{}, false
	}
	if boundedWays(sequenceOf(end)) > maxBoundedWays {
		return Form{}, false
	}
	run := runs[0]
	rest := ""
	for i, middle := range pieces[1:len(runs)] {
		if !run.isDot || runs[i+1].source != run.source || !staysWithin(sequenceOf(middle), run) {
			return Form{}, false
		}
		// The first place where the piece fits leaves the most for those after it.
		rest += "(?>" + run.source + "*?" + spell(middle) + ")"
	}
	endCost := new(estimator).before(sequenceOf(end), tail{steps: 1, ways: 1})
	// An end that cannot begin inside the run need not be tried there.
	neverBacktracks := len(runs) == 1 && excludes([]charset{run.set}, endCost.prefix)
	rest += run.source + "*"
	if neverBacktracks {
		rest += "+"
	}
	pattern := joined(start, run, rest+spell(end))
	if neverBacktracks {
		return Form{Patterns: []string{pattern}}, true
	}
	form := limited(pattern, runTooLong(slices.Concat(pieces[1:]...)))
	if run.isDot && !run.set.has('\n') {
		form.Unjudged = []string{`(?m:^)` + times(`[^\n]`, form.TooLong)}
	}
	return form, true
}

// joined puts a start before the rest of a pattern, which begins with a run. What fails from one place
// in a run fails from each later one, so the search goes on at the run's end.
func joined(start []*node, run *node, rest string) string {
	if len(start) > 0 && start[0].kind == textStart {
		return spell(start) + rest
	}
	return fromLastCharacter(start) + "(?:" + rest + "|" + run.source + "*+(*SKIP)(*FAIL))"
}

// runTooLong returns the length of a run at each place of which the items can no longer be tried.
// Only groups and repeats count towards the match limit.
func runTooLong(items []*node) int {
	groups := strings.Count(spell(items), "(")
	all := sequenceOf(items)
	if groups == 0 && hasFixedWidth(all) {
		return longestRun
	}
	steps := new(estimator).before(all, tail{steps: 1, ways: 1}).steps
	return max(int(longestRun/(steps+float64(groups))/boundedWays(all)), nominalLength)
}

// splitAtRuns returns the characters that are repeated without bound, and the pieces around them.
func splitAtRuns(items []*node) (pieces [][]*node, runs []*node) {
	var piece []*node
	for _, item := range items {
		if item.kind != repeat || item.most != unbounded || item.parts[0].kind != character {
			piece = append(piece, item)
			continue
		}
		if item.least > 0 {
			piece = append(piece, exactly(item.parts[0], item.least))
		}
		pieces = append(pieces, piece)
		runs = append(runs, item.parts[0])
		piece = nil
	}
	return append(pieces, piece), runs
}

// fromLastCharacter spells items so that a match begins at their last character or after it. Then
// skipping a run does not lose a match whose first characters lie inside the run.
func fromLastCharacter(items []*node) string {
	behind := "(?<=" + spell(items) + ")"
	if len(items) == 0 || items[len(items)-1].kind != character {
		return behind
	}
	return items[len(items)-1].source + behind
}

func hasFixedWidth(n *node) bool {
	switch n.kind {
	case character, textStart, textEnd, boundary:
		return true
	case repeat:
		return n.least == n.most && n.most <= maxFixedCount && n.parts[0].kind == character
	case sequence:
		return !slices.ContainsFunc(n.parts, func(part *node) bool { return !hasFixedWidth(part) })
	case choice, atomic, lookaround:
	}
	return false
}

// staysWithin reports whether a piece has a fixed width, and matches only what a dot does.
func staysWithin(piece, dot *node) bool {
	return hasFixedWidth(piece) && (dot.set.has('\n') || !canMatchNewline(piece))
}

func canMatchNewline(n *node) bool {
	return n.set.has('\n') || slices.ContainsFunc(n.parts, canMatchNewline)
}
