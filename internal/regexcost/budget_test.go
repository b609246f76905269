package regexcost

import (
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestWhatPeopleWriteIsAdmitted(t *testing.T) {
	isSlow := map[string]bool{
		``: false, `^abc`: false, `\Qfoo\E`: false, `^\Q(a+)+\E\\E\Q*\E$`: false, `.*Kentucky.*`: false,
		`Latte|Americano`: false, `^(open|closed)$`: false, `^(?!foo)`: false, `foo.*`: false, `\bcat\b`: false,
		`^(ab|cd)+$`: false, `^(apple|apricot)+$`: false, `^((?!foo).)*$`: false, `^\s*$`: false,
		`^(да|нет)+$`: false, `^\d{4}-\d\d-\d\d`: false, `^.{500,}$`: false, `^[a-z0-9]+(?:-[a-z0-9]+)*$`: false,
		`^\+?\d{1,3}[-. ]?\(?\d{3}\)?[-. ]?\d{3}[-. ]?\d{4}$`: false, `^(\d{1,3}\.){3}\d{1,3}$`: false,
		`^\w+(\s\w+)*$`: false, `^\S+\s+\S+$`: false, `^(?=.*[a-z])(?=.*\d).{8,}$`: false, `\.(jpe?g|png)$`: false,
		strings.Repeat("a", 256): false,

		`foo.*bar`: true, `(ab|cd)+`: true, `(?=.*a)(?=.*b)`: true, `.*foo.*bar.*`: true, `foo.*bar.*baz`: true,
		`^\S+@\S+\.\S+$`: true, `^[^\s@]+@[^\s@]+\.[^\s@]+$`: true, `.+@.+\..+`: true, `[a-z]+\d`: true,
		`\b[\w.%+-]+@[a-z0-9.-]+\.[a-z]{2,}\b`: true, `[\w.]+@([\w-]+\.)+[a-z]{2,4}$`: true, `(?:).*x`: true,
		`^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$`: true,
	}
	for source, want := range isSlow {
		for _, options := range []string{"", "i"} {
			var budget Budget
			if err := budget.Spend(source, options); err != nil || budget.IsSlow() != want {
				t.Errorf("/%s/%s: got %v and slow %t, want slow %t", source, options, err, budget.IsSlow(), want)
			}
		}
	}
}

func TestPatternsThatCanRunAwayAreRefused(t *testing.T) {
	for _, source := range []string{
		`^(.|.)*\d{3}`, `(a|aa)+`, `(a+)+$`, `(a*)*b`, `(\w+\s?)+$`, `(a|b|ab)*c`, `(a{1,2})+b`, `(a?a)+b`,
		`(a?){20}a{20}`, `(a|a){30}b`, `(a|a){1,16}b`, `(.*a){12}`, `((a{9}){999}){999}`, `(|){40}x`,
		strings.Repeat("a?", 25) + strings.Repeat("a", 25), strings.Repeat("(a|a)", 25) + "b",
		`.*.*.*.*x`, `^.*a.*a.*a.*[cd]`, `\d+\d+\d+x`, `.{0,99}.{0,99}.{0,99}x`, `(ab)*(ab)*(ab)*c`,
		`(?=(a|a)*b)`, `(?=.*.*.*x)`, `\w*(?=.*.*x)!`, `((?=.*.*x).)*y`, `(?>(a|a)*b)`,
		`(a*)\1`, `(?<n>a)\k<n>`, `(?P<n>a)(?P=n)`, `(a(?1)?)`, `(?R)`, `(?(?=a)a|b)`, `(*LIMIT_MATCH=99999999)a`,
		`(?i)(a|A)+b`, `(?i)(k|\x{212a})+b`, `(\s|\x0b)+b`, `(\v|\n)+b`, `(\h| )+b`, `(\p{L}|é)+b`, `([^a]|b)+c`,
		`(?s)(.|\n)+b`, `(?x)(a|a) +b`, "(?x)(a|a)#c\n+b", `(a|a)(?#c)+b`, `(a|a)\E+b`, `(a|a)\Q\E+b`,
		`(\Qa\E+)+b`, `([]a]|a)+b`, `([[:alpha:]]|a)+b`, `(\c]|\x1d)+b`, `[\E](](a|a)+b`, `(\R|\n)+b`,
	} {
		var budget Budget
		if err := budget.Spend(source, ""); fault.LimitOf(err) != fault.LimitQueryCost {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestPatternsShareOneBudget(t *testing.T) {
	for source, want := range map[string]struct{ least, most int }{
		"marketing": {500, 1000}, "foo.*bar": {70, 100}, "foo.*bar.*baz": {4, 6},
	} {
		var budget Budget
		admitted := 0
		for budget.Spend(source, "i") == nil {
			admitted++
		}
		if admitted < want.least || admitted > want.most {
			t.Errorf("%d of %s were admitted", admitted, source)
		}
		if budget.Spend("a", "") == nil || budget.Err() == nil {
			t.Error("a spent budget admitted a pattern")
		}
	}
}

func FuzzAnyTextIsAdmittedOrRefusedForCost(f *testing.F) {
	for _, seed := range []string{`\`, `(`, `)`, `[`, `[^`, `[\`, `\Q`, `(?`, `a{`, `*`, `(?i)+`, "\\\xff", `a{9,1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		var budget Budget
		if err := budget.Spend(source, "x"); err != nil && fault.LimitOf(err) != fault.LimitQueryCost {
			t.Errorf("%q: got %v", source, err)
		}
	})
}
