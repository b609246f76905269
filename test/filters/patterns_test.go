package filters

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/regexcost"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	textParts   = []string{"a", "a", "a", "b", "b", "A", "1", " ", "\n", "\r", "@", "é"}
	repeatables = []string{
		"a", "a", "b", "b", ".", ".", `\w`, `\d`, `\s`, `\S`, "[ab]", "[^a]", `\n`, "@", "é", `\x61`, `\Qa \E`,
		"(ab)", "(a|b1)", "(?i:a)", "(?s:.)",
	}
	quantifiers = []string{"", "", "", "", "", "*", "*", "+", "+", "?", "*?", "++", "{2}", "{2,}", "{0,20}"}
	otherItems  = []string{
		".*", ".*", ".*", ".*", ".*", ".+", "^", "$", `\b`, "|", " ", "#b\n", "(?=a)", "(?<!b)", "(?i)", `\A`,
	}
)

func oneFrom(random *rand.Rand, from []string) string { return from[random.IntN(len(from))] }

func randomPattern(random *rand.Rand) string {
	var pattern strings.Builder
	for range 2 + random.IntN(5) {
		if random.IntN(3) == 0 {
			pattern.WriteString(oneFrom(random, otherItems))
		} else {
			pattern.WriteString(oneFrom(random, repeatables) + oneFrom(random, quantifiers))
		}
	}
	return pattern.String()
}

func TestAPatternAsSentMatchesWhatItDoesAsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := onMongo(t).collection(t, "patternTexts")
	rows := make([]any, 300)
	for i := range rows {
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteString(oneFrom(random, textParts))
		}
		rows[i] = bson.M{"text": text.String()}
	}
	_, err := texts.InsertMany(t.Context(), rows)
	harness.Check(t, err)

	skipping, guarded := 0, 0
	for tried := 0; tried < 3000; {
		pattern := randomPattern(random)
		options := oneFrom(random, []string{"", "", "i", "m", "s", "x", "ms", "imsx"})
		form, differs := regexcost.FormOf(pattern, options)
		if !differs || new(regexcost.Budget).Spend(pattern, options) != nil {
			continue
		}
		tried++
		if strings.Contains(form.Patterns[0], "(*SKIP)") {
			skipping++
		} else if form.TooLong > 0 {
			guarded++
		}
		matching := func(source string) bson.M { return bson.M{"text": bson.M{"$regex": source, "$options": options}} }
		var sent bson.A
		for _, source := range form.Patterns {
			sent = append(sent, matching(source))
		}
		// With its shortcuts, PCRE wrongly wants two letters for (?=a).*a.
		written := bson.A{matching("(*NO_START_OPT)" + pattern)}
		onlyOne := bson.A{bson.M{"$or": written, "$nor": sent}, bson.M{"$or": sent, "$nor": written}}
		count, err := texts.CountDocuments(t.Context(), bson.M{"$or": onlyOne})
		if err != nil || count > 0 {
			t.Errorf("%q with %q, sent as %q, differs on %d texts: %v", pattern, options, form.Patterns, count, err)
		}
	}
	if skipping < 300 || guarded < 300 {
		t.Errorf("only %d patterns skip and %d are guarded", skipping, guarded)
	}
}

func regexOf(t *testing.T, pattern string) string {
	t.Helper()
	test, err := json.Marshal(map[string]string{"$regex": pattern})
	harness.Check(t, err)
	return string(test)
}

func TestAPatternEndsOnALongText(t *testing.T) {
	long := strings.Repeat("a", 1<<20)
	line := strings.Repeat("a", 99_990) + "\n"
	lines := strings.Repeat(line, 10)
	fields := stack.Fields{"text": stack.String, "state": stack.String, "list": stack.Array}
	s := onMongo(t).withClass(t, stack.Class{Name: "Essay", Fields: fields},
		bson.M{"_id": "hidden", "state": "open", "text": long, "_rperm": bson.A{"other"}},
		bson.M{"_id": "hit", "state": "lines", "text": lines + "a1 b@cx" + line},
		bson.M{"_id": "long", "text": long + "@" + long + "1", "list": bson.A{bson.M{"note": long}}},
		bson.M{"_id": "miss", "state": "lines", "text": lines},
		bson.M{"_id": "short", "state": "open", "text": "a1"},
	)
	for _, r := range []route{direct(t), rest(t)} {
		r.server = s
		for pattern, want := range map[string]string{
			`a.*\d`: "hit", `a.*b.*x`: "hit", `a.*x|\d.*a`: "hit", `^a.*a.*\d`: "", `(?i)A.*X`: "hit",
		} {
			r.wantRows(t, "Essay", `{"state": "lines", "text": `+regexOf(t, pattern)+`}`, want)
		}
		for pattern, want := range map[string]string{
			`a+\d`: "hit long short", `\w+@\w+`: "hit long", `@a+\d`: "long", `a.{0,20}x`: "hit",
		} {
			r.wantRows(t, "Essay", `{"text": `+regexOf(t, pattern)+`}`, want)
		}
		slow := regexOf(t, `(a|bc).*\d`)
		r.wantRows(t, "Essay", `{"state": "open", "text": `+slow+`}`, "short")
		for _, test := range []string{slow, `{"$not": ` + slow + `}`, regexOf(t, `a.*\d`), regexOf(t, `\w+@\w+x`)} {
			where := `{"text": ` + test + `}`
			_, err := r.rows(t, call{class: "Essay", where: where})
			wantRefusal(t, err, security.InvalidQuery, "characters or more in text")
			_, err = r.count(t, "Essay", where)
			wantRefusal(t, err, security.InvalidQuery, "characters or more in text")
		}
	}
	r := direct(t)
	r.server = s
	_, err := r.count(t, "Essay", `{"list": {"$elemMatch": {"note": {"$regex": "(a|bc).*\\d"}}}}`)
	wantRefusal(t, err, security.InvalidQuery, "characters or more")
}

func TestATextJustUnderTheGuardIsSearchedToItsEnd(t *testing.T) {
	const pattern = `(a|bc).*\d`
	form, _ := regexcost.FormOf(pattern, "")
	text := strings.Repeat("a", form.TooLong-4) + "\na1"
	class := stack.Class{Name: "Draft", Fields: stack.Fields{"text": stack.String}}
	r := direct(t)
	r.server = r.withClass(t, class, bson.M{"_id": "a", "text": text})
	r.wantFound(t, call{class: "Draft", where: `{"text": {"$regex": "(a|bc).*\\d"}}`}, "a")
}

func TestEachRouteAnswersARewrittenPatternAlike(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		all, err := r.rows(t, call{class: "Job", where: `{"state": {"$regex": ".."}}`})
		harness.Check(t, err)
		for _, pattern := range []string{`[^#].*[^#]`, `([^#]|#x).*[^#]`} {
			c := call{class: "Job", where: `{"state": {"$regex": "` + pattern + `"}}`}
			q, err := r.query(t, c)
			harness.Check(t, err)
			isRewritten := fmt.Sprint(demand.Tame(q.Where).Where) != fmt.Sprint(q.Where)
			if !isRewritten || len(all) == 0 {
				t.Fatalf("%s proves nothing on %d rows", pattern, len(all))
			}
			r.wantFound(t, c, idsOf(all))
		}
	})
}
