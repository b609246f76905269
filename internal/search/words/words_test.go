package words

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestWordsAreFolded(t *testing.T) {
	for text, want := range map[string]string{
		"ORD-20931, ERR_CONN_RESET!":        "ord 20931 err_conn_reset",
		`"exact" -not +must a* (b OR c) \d`: "exact not must a b or c d",
		"Zoë Zoe\u0308 STRAßE İstanbul":     "zoe zoe strasse istanbul",
		"don’t\r\nhy\u00adphen ＡＢ１":         "don't hyphen ab1",
		"мой किताब 東京":                      "мой किताब 東 京",
		"Łódź Tromsø Đà Æsir ırmak ёж ٤٢":   "lodz tromso da aesir irmak еж 42",
		"l'hôtel Kim’s status:denied ﾃﾞｰﾀ":  "hotel kim status denied デ ー タ",
		"… ?! 🙂": "",
	} {
		var got []string
		for word := range In(text) {
			if word.Kind == Word {
				got = append(got, word.Folded)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestFormsShareAStem(t *testing.T) {
	for language, forms := range map[Language]string{
		"english": "Refund refunds REFUNDED refund's",
		"german":  "Haus Häuser",
		"russian": "новый новой",
		"turkish": "kitap kitapları KİTAPLARIN kitaplarımız",
		"arabic":  "مدرسة المدرسة مدرسه",
	} {
		if stems := language.Query(forms).Words(); len(stems) != 1 {
			t.Errorf("%s: %q", language, stems)
		}
	}
	if stems := Language("none").Query("refunds refund").Words(); len(stems) != 2 {
		t.Errorf("none: %q", stems)
	}
}

func TestFuzzyPrefixesAllowExactlyOneEdit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func(least int) (text string) {
		for range least + random.IntN(4) {
			text += []string{"a", "b", "ж"}[random.IntN(3)]
		}
		return text
	}
	for range 5000 {
		word, typed := draw(1+random.IntN(3)), draw(MinFuzzyLength)
		if got := (Prefix{typed, true}).Fit(word) > 0; got != harness.StartsWithinOneEdit(word, typed) {
			t.Fatalf("%q for %q: got %t", word, typed, got)
		}
	}
	if NewPrefix("xy", true).Fit("xa") > 0 || NewPrefix("abd", false).Fit("abc") > 0 {
		t.Error("an edit was allowed in a short or an exact prefix")
	}
}

func FuzzWords(f *testing.F) {
	for _, seed := range []string{
		"", "plain text", "\xff\xfea\u0301", strings.Repeat("é", 200), "ﷺ ㈱ ͺ",
		"الكتاب kitaplarımız புத்தகங்கள்", "l'a:b's_ https://x.y/Z-1 ユニットﾃｽﾄ 배송이 น้ำ", "ʼʼs a:\u0301b",
		":\xf20",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		has := map[string]bool{}
		end := 0
		for word := range In(text) {
			if word.Kind == Word && word.Start < end || word.End <= word.Start || len(word.Folded) > maxTermBytes ||
				utf8.ValidString(text) && !utf8.ValidString(word.Folded) {
				t.Fatalf("%+v", word)
			}
			if word.Kind == Word {
				end = word.End
			}
			has[word.Folded] = true
			for language := range stemmers {
				language.Stem(word.Folded)
			}
		}
		for _, group := range English.Query(text) {
			if group.Exact != "" && !has[group.Exact] {
				t.Fatalf("the text lacks its own %q", group.Exact)
			}
			for _, word := range group.Words {
				if !has[word.Term] {
					t.Fatalf("the text lacks its own %q", word.Term)
				}
			}
		}
	})
}
