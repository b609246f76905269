package oracle

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	viewersPerWorld    = 2
	questionsPerViewer = 50

	underTriggers = "comparisons that read a class with a trigger"
	inexact       = "errors allowed"
	underStep     = "equal, with rows, under "
	// maxInexactPercent bounds the share of calls that may end in an error that is allowed.
	maxInexactPercent = 5
)

// The errors with which the product says that it cannot be exact.
const (
	unsurePages    = "pages cannot be read for certain"
	replacedFilter = "a replaced query cannot take a sub-query or Relation"
	closedPolicy   = "policy cannot be applied"
)

func TestReadsUnderTriggersEqualParseServer(t *testing.T) {
	counts := newTally()
	perSeed := viewersPerWorld * questionsPerViewer
	eachSeed(t, cloudServers, perSeed, counts, func(t *testing.T, s *cloudServer, seed uint64) {
		w := newGuardedWorld(s, seed)
		w.install(t)
		app, factory := w.product(t)
		defer app.Close()
		for range viewersPerWorld {
			v := w.admit(t, factory, w.someone())
			for range questionsPerViewer {
				q := v.newQuestion()
				counts.add(compared)
				q.report(t, counts, q.judge(q.ask(t), counts))
			}
		}
	})
	for _, kind := range stepKinds {
		counts.atLeast(t, underStep+kind, 20)
	}
	for _, tool := range guardedTools {
		counts.atLeast(t, equal+": "+tool, 50)
	}
	if *comparisons >= defaultComparisons && counts.of(inexact)*100 > counts.of(compared)*maxInexactPercent {
		t.Errorf("%d of %d calls end in an error, want at most %d%%",
			counts.of(inexact), counts.of(compared), maxInexactPercent)
	}
}

func (q *question) report(t *testing.T, counts *tally, difference string) {
	if difference == "" {
		return
	}
	counts.add(finding)
	var classes strings.Builder
	for _, c := range q.reached {
		fmt.Fprintf(&classes, "\n%s: %d rows, scoped %t, canonical %q, steps %s",
			c.name, len(c.ids), c.scoped, c.canonical, text(q.stepsOn(c).steps))
	}
	t.Errorf("%s with -seed %d -comparisons 1: %s\n%s %s\ncaller %s of %v, maxLimit %d%s", finding, q.seed,
		difference, q.tool, text(q.arguments), q.who, q.tenants, q.maxLimit, classes.String())
}

// judge returns how an outcome differs from the right answer.
func (q *question) judge(got outcome, counts *tally) string {
	if slices.ContainsFunc(q.reached, func(c *guardedClass) bool { return c.before || c.after }) {
		counts.add(underTriggers)
	}
	if got.refusal != nil {
		excuse := q.excuse(got.refusal)
		if excuse == "" {
			return fmt.Sprintf("the product refuses: %v: %v", got.refusal, got.refusal.Cause)
		}
		counts.add(inexact)
		counts.add(inexact + ": " + excuse)
		return ""
	}
	if !q.isOrdered() {
		slices.Sort(q.want)
	}
	if !slices.Equal(got.items, q.want) {
		g, w := aroundDifference(strings.Join(got.items, " "), strings.Join(q.want, " "))
		return fmt.Sprintf("got %d items, want %d\ngot  %s\nwant %s", len(got.items), len(q.want), g, w)
	}
	counts.add(equal)
	counts.add(equal + ": " + q.tool)
	for _, kind := range stepKinds {
		if len(q.want) > 0 && q.stepsOn(q.class).has(kind) {
			counts.add(underStep + kind)
		}
	}
	return ""
}

// excuse names the error, if the triggers of the class that it is about can cause it.
func (q *question) excuse(refusal *security.Error) string {
	for _, reached := range q.reached {
		c := q.stepsOn(reached)
		says := func(format string) bool { return strings.Contains(refusal.Message, fmt.Sprintf(format, c.name)) }
		replaces := c.has(replace, widen)
		// Pages are then asked for by position, in an order that cannot be shown to be ours.
		unsure := c.has(reorder) && (replaces || c.has(drop)) || replaces && c.has(drop)
		unenforceable := replaces && c.after && c.canonical == "flag" || c.scoped && c.does(tenantColumn, blankOut)
		switch {
		case says("thin out the pages of class %s,") && unsure:
			return unsurePages
		case says("A trigger of class %s puts its own query") && replaces && slices.Contains(q.nested, reached):
			return replacedFilter
		case says("The policy of class %s cannot be applied") && unenforceable:
			return closedPolicy
		}
	}
	return ""
}

func TestRepliesIgnoreWhatTriggersHide(t *testing.T) {
	counts := newTally()
	// Each question is asked twice.
	eachSeed(t, cloudServers, 2*questionsPerViewer, counts, func(t *testing.T, s *cloudServer, seed uint64) {
		w := newGuardedWorld(s, seed)
		w.install(t)
		app, factory := w.product(t)
		defer app.Close()
		v := w.admit(t, factory, w.someone())
		v.shunsBlanked = true
		questions := several(questionsPerViewer, v.newQuestion)
		var before []outcome
		for _, q := range questions {
			before = append(before, q.ask(t))
		}
		v.scramble(t, counts)
		for i, q := range questions {
			q.report(t, counts, q.interference(before[i], q.ask(t), counts))
		}
	})
	counts.atLeast(t, answered, defaultComparisons*2/5)
	counts.atLeast(t, changedRows, 500)
	counts.atLeast(t, changedCells, 50)
}

var hintMember = regexp.MustCompile(`,"hint":"(\\.|[^"\\])*"`)

// interference returns how two outcomes of one question differ.
func (q *question) interference(was, is outcome, counts *tally) string {
	a, b := was.replies, is.replies
	if (q.hasTies || q.tool == "aggregate") && was.refusal == nil && is.refusal == nil {
		a = strings.Join(was.items, " ")
		b = strings.Join(is.items, " ")
	}
	// The caller may read the rows that a canonical filter leaves out, so a hint may tell of them.
	if strings.Contains(a+b, "apply_canonical_filter false") {
		a = hintMember.ReplaceAllString(a, "")
		b = hintMember.ReplaceAllString(b, "")
	}
	excused := func(got outcome) bool { return got.refusal != nil && q.excuse(got.refusal) != "" }
	switch {
	case a == b && was.refusal == nil:
		counts.add(answered)
	case a == b:
		counts.add(refused)
	case excused(was) || excused(is):
		// Whether an answer can be exact depends on how many rows a trigger drops.
		counts.add("an error that is allowed comes or goes")
	default:
		a, b = aroundDifference(a, b)
		return fmt.Sprintf("the reply changed\nwas %s\nis  %s", a, b)
	}
	return ""
}

// scramble changes, removes and copies the rows that the caller does not see, and changes the values
// that an afterFind blanks. It keeps the columns that decide who sees a row.
func (v *viewer) scramble(t *testing.T, counts *tally) {
	for _, fixed := range shapes {
		c := v.classes[fixed.name]
		changed := guardedClass{shape: c.shape, rows: map[string]object{}}
		for _, id := range c.ids {
			row := v.scrambled(c, id, counts)
			ids := []string{id}
			if !v.sees(c, id) {
				ids = []string{id, id + "twin"}[:pick(v.dice, 0, 1, 1, 2)]
			}
			for _, kept := range ids {
				changed.ids = append(changed.ids, kept)
				changed.rows[kept] = row
			}
		}
		v.store(t, &changed)
	}
}

func (v *viewer) scrambled(c *guardedClass, id string, counts *tally) object {
	row := maps.Clone(c.rows[id])
	for _, column := range []string{"name", "score", "flag", "parent", "link"} {
		shown := v.shown[c.name][id][column]
		isBlanked := row[column] != nil && (shown == nil || shown == masked)
		switch {
		case column == c.canonical:
		case !v.sees(c, id):
			row[column] = v.value(c, column)
			counts.add(changedRows)
		case isBlanked:
			row[column] = v.value(c, column)
			counts.add(changedCells)
		}
	}
	return row
}
