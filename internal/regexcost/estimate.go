package regexcost

import "slices"

const (
	// maxPrefix is how many characters may be needed to tell two choices apart.
	maxPrefix = 8
	// maxFixedCount is the longest counted run, like \d{10}, that does not count as open-ended.
	maxFixedCount = 256
)

// A tail describes the rest of a pattern from some point on, on the worst text. The estimate starts at
// the pattern's end and puts one item after another in front. Where the engine has several ways to go
// on, their costs add up, unless the next few characters let only one of them live.
type tail struct {
	// steps is the cost on a text of nominalLength, and degree the power of the length by which it grows.
	steps  float64
	degree int
	// ways is how often the end of the tail can be reached from one position.
	ways float64
	// prefix holds what each of the next characters must be. Beyond it they may be anything.
	prefix []charset
	// cannotFail means that nothing before the tail is ever tried again.
	cannotFail bool
	// endsMatch means that the tail runs to the end of the whole pattern.
	endsMatch bool
}

func (t tail) isSlow() bool { return t.degree > 1 || t.steps > slowSteps }

type estimator struct {
	visits        int
	isExponential bool
}

// whole returns the cost of a search, which tries the pattern at each position.
func (e *estimator) whole(tree *node) tail {
	if startsWithDotStar(tree) {
		tree = acrossLines(tree)
	}
	cost := e.before(tree, tail{steps: 1, ways: 1, cannotFail: true, endsMatch: true})
	if !cost.cannotFail && !isAnchored(tree) && !startsWithDotStar(tree) {
		cost.steps *= nominalLength
		cost.degree++
	}
	return cost
}

func isAnchored(n *node) bool {
	if n.kind == choice {
		return !slices.ContainsFunc(n.parts, func(branch *node) bool { return !isAnchored(branch) })
	}
	if n.kind == sequence && len(n.parts) > 0 {
		return isAnchored(n.parts[0])
	}
	return n.kind == textStart
}

// startsWithDotStar finds the patterns that PCRE tries only once on each line.
func startsWithDotStar(n *node) bool {
	if n.kind == sequence && len(n.parts) > 0 {
		return startsWithDotStar(n.parts[0])
	}
	return n.kind == repeat && n.parts[0].isDot && n.least == 0 && n.most == unbounded
}

// acrossLines returns a copy of such a pattern whose first repeat takes line ends too. To try it on each
// line costs as much as to try that once.
func acrossLines(n *node) *node {
	changed := *n
	if n.kind == character {
		changed.set = n.set.union(lineEnd)
		return &changed
	}
	changed.parts = slices.Clone(n.parts)
	changed.parts[0] = acrossLines(n.parts[0])
	return &changed
}

// before returns the tail that starts with a node and goes on with next.
func (e *estimator) before(n *node, next tail) tail {
	e.visits++
	if e.visits > maxSteps {
		return next
	}
	switch n.kind {
	case sequence:
		for _, part := range slices.Backward(n.parts) {
			next = e.before(part, next)
		}
		return next
	case choice:
		return e.choose(n.parts, next)
	case repeat:
		return e.repeat(n, next)
	case atomic, lookaround:
		return e.once(n, next)
	case character:
		next.prefix = prepend(n.set, 1, next.prefix)
	case textEnd:
		next.prefix = []charset{lineEnd}
	case textStart, boundary:
	}
	next.steps++
	next.cannotFail = false
	return next
}

// once puts in front a group that the engine does not go back into.
func (e *estimator) once(n *node, next tail) tail {
	inner := e.before(n.parts[0], tail{steps: 1, ways: 1, cannotFail: true})
	next.steps += inner.steps
	next.degree = max(next.degree, inner.degree)
	next.cannotFail = false
	if n.kind == atomic {
		next.prefix = inner.prefix
	} else if inner.steps > nominalLength {
		// It is paid for before the next character can rule this way out.
		next.prefix = nil
	}
	return next
}

func (e *estimator) choose(branches []*node, next tail) tail {
	tails := make([]tail, len(branches))
	emptyBranches := 0
	for i, branch := range branches {
		tails[i] = e.before(branch, next)
		if canBeEmpty(branch) {
			emptyBranches++
		}
	}
	e.visits += len(branches) * len(branches) / nominalLength
	all := tail{prefix: tails[0].prefix, endsMatch: next.endsMatch}
	isAmbiguous := false
	for i, one := range tails {
		steps, ways := one.steps, one.ways
		for _, other := range tails[:i] {
			if !excludes(one.prefix, other.prefix) {
				steps += other.steps
				ways += other.ways
				isAmbiguous = true
			}
		}
		all.steps = max(all.steps, steps)
		all.ways = max(all.ways, ways)
		all.degree = max(all.degree, one.degree)
		all.prefix = either(all.prefix, one.prefix)
		all.cannotFail = all.cannotFail || one.cannotFail
	}
	all.steps += float64(len(branches))
	// A prefix promises that a wrong text fails cheaply, which holds only up to where the ways multiply.
	if emptyBranches > 1 {
		all.prefix = nil
	} else if isAmbiguous {
		all.prefix = firstOf(all.prefix)
	}
	return all
}

func (e *estimator) repeat(n *node, next tail) tail {
	body := n.parts[0]
	optional := n.most - n.least
	if body.kind == character {
		return required(body.set, n.least, run(body.set, optional, next))
	}
	if optional > nominalLength {
		next = e.loop(body, next)
	} else {
		next = e.upTo(optional, body, next)
	}
	for i := 0; i < n.least && e.visits <= maxSteps; i++ {
		next = e.before(body, next)
	}
	return next
}

// required puts count characters in front.
func required(set charset, count int, next tail) tail {
	if count == 0 {
		return next
	}
	next.steps += float64(min(count, maxFixedCount))
	if count > maxFixedCount {
		next.degree = max(next.degree, 1)
	}
	next.prefix = prepend(set, count, next.prefix)
	next.cannotFail = false
	return next
}

// run puts up to count characters in front.
func run(set charset, count int, next tail) tail {
	if count == 0 {
		return next
	}
	if next.cannotFail && next.endsMatch {
		// The first way that is tried ends the search.
		next.prefix = nil
		return next
	}
	lengths := float64(min(count+1, nominalLength))
	isOpenEnded := count > nominalLength
	own := []charset{set}
	if !next.cannotFail && !excludes(own, next.prefix) {
		next.steps *= lengths
		next.ways *= lengths
		if isOpenEnded {
			next.degree++
		}
	}
	next.steps += lengths
	if isOpenEnded {
		next.degree = max(next.degree, 1)
	}
	next.prefix = either(own, next.prefix)
	return next
}

// upTo puts up to count rounds of a group in front.
func (e *estimator) upTo(count int, body *node, next tail) tail {
	rounds := next
	for range count {
		more := e.before(body, rounds)
		rounds = more
		rounds.prefix = either(more.prefix, next.prefix)
		rounds.cannotFail = next.cannotFail
		if excludes(more.prefix, next.prefix) {
			rounds.steps++
			continue
		}
		rounds.steps += next.steps
		rounds.ways += next.ways
		rounds.prefix = firstOf(rounds.prefix)
		if canBeEmpty(body) {
			rounds.prefix = nil
		}
	}
	return rounds
}

// loop puts any number of rounds of a group in front. Each round must have only one way to the next.
func (e *estimator) loop(body *node, next tail) tail {
	start := e.before(body, tail{ways: 1}).prefix
	round := e.before(body, tail{ways: 1, prefix: start})
	if round.ways > 1 || canBeEmpty(body) {
		e.isExponential = true
	}
	// The last round may have more ways to the rest of the pattern than to another round.
	last := e.before(body, tail{ways: 1, prefix: either(start, next.prefix)})
	if !next.cannotFail && (last.ways > 1 || !excludes(round.prefix, next.prefix)) {
		next.steps *= nominalLength
		next.ways *= nominalLength
		next.degree++
	}
	// Rounds share the text between them, but each can look ahead at all of it.
	degree := max(round.degree, 1)
	if round.degree > 0 && looksAround(body) {
		degree++
	}
	next.steps += nominalLength * round.steps
	next.degree = max(next.degree, degree)
	next.prefix = firstOf(either(start, next.prefix))
	return next
}

func canBeEmpty(n *node) bool {
	switch n.kind {
	case character:
		return false
	case choice:
		return slices.ContainsFunc(n.parts, canBeEmpty)
	case repeat:
		return n.least == 0 || canBeEmpty(n.parts[0])
	case sequence, atomic:
		return !slices.ContainsFunc(n.parts, func(part *node) bool { return !canBeEmpty(part) })
	case lookaround, textStart, textEnd, boundary:
	}
	return true
}

func looksAround(n *node) bool {
	return n.kind == lookaround || slices.ContainsFunc(n.parts, looksAround)
}

func prepend(set charset, count int, prefix []charset) []charset {
	longer := append(slices.Repeat([]charset{set}, min(count, maxPrefix)), prefix...)
	return longer[:min(len(longer), maxPrefix)]
}

func firstOf(prefix []charset) []charset { return prefix[:min(len(prefix), 1)] }

// either returns a prefix that holds for the texts of both.
func either(a, b []charset) []charset {
	both := make([]charset, min(len(a), len(b)))
	for i := range both {
		both[i] = a[i].union(b[i]) //nolint:gosec // both is no longer than either
	}
	return both
}

// excludes reports whether no text has both prefixes.
func excludes(a, b []charset) bool {
	for i := range min(len(a), len(b)) {
		if !a[i].overlaps(b[i]) { //nolint:gosec // i is below both lengths
			return true
		}
	}
	return false
}
