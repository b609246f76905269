package search

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// indexOf names each row by its position.
func indexOf(t *testing.T, language words.Language, texts ...string) (*index.Keywords, index.Selection) {
	scratch := index.NewScratch(index.Source{}, []string{"body"}, language)
	var ids []string
	for i, text := range texts {
		row, err := bson.Marshal(bson.M{"body": text})
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, fmt.Sprint(i))
		scratch.Add(ids[i], row, func(int) bool { return true })
	}
	return scratch.Keywords, index.Only(ids)
}

func bracketed(passages []Highlight) string {
	var text strings.Builder
	for _, passage := range passages {
		for _, span := range passage.Texts {
			if span.Type == "hit" {
				span.Value = "[" + span.Value + "]"
			}
			text.WriteString(span.Value)
		}
	}
	return text.String()
}

func TestAttachedWordsAreFoundCompletedAndMarked(t *testing.T) {
	for _, c := range []struct{ query, marked string }{
		{"배송", "[배송]이 늦어요"},
		{"배송을", "빠른[배송]은"},
		{"책", "[책]을 샀다"},
		{"책을", "[책]이 좋다"},
		{"iphone", "[iPhone]을 샀다"},
		{"テスト", "ユニット[テスト]を書く"},
		{"ユニットテスト", "[テスト]の結果"},
		{"データ", "[ﾃﾞｰﾀ]ﾍﾞｰｽ"},
		{"東京", "[東京]都に住む"},
		{"猫", "我的[猫]很好"},
		{"api", "新しい[API]を使う"},
		{"ภาษา", "ฉันเรียน[ภาษา]ไทย"},
		{"น้ำ", "ดื่ม[น้ำ]เย็น"},
		{"ລາວ", "ພາສາ[ລາວ]"},
		{"hôtel", "à l'[hôtel]"},
		{"l’hôtel", "un [hotel]"},
		{"acqua", "dell’[acqua]"},
		{"aigua", "got d'[aigua]"},
		{"collegi", "el [col·legi]"},
		{"kim", "[Kim]'s desk"},
		{"Kim's", "ask [Kim]"},
		{"brien", "O'[Brien]"},
		{"istanbul", "[İstanbul]'da"},
		{"invoice", "see [invoice].xlsx"},
		{"xlsx", "invoice.[xlsx]"},
		{"invoice.xlsx", "old_[invoice].[xlsx]"},
		{"invoice", "[invoice]2024.pdf"},
		{"20931", "ORD[20931]"},
		{"4013", "4012,[4013]"},
		{"denied", "status:[denied]"},
		{"status:denied", "it was [denied]"},
		{"kim", "jo.[kim]@example.com"},
		{"example", "https://www.[example].com/a?b=c"},
		{"conn", "ERR_[CONN]_RESET"},
		{"init", "__[init]__"},
		{"status", "getHTTP[Status]Code"},
		{"username", "form.[userName]"},
		{"wroclaw", "[Wrocław]"},
		{"Tromsø", "[tromso]"},
		{"dorde", "[Đorđe]"},
		{"strasse", "[Straße]"},
		{"aero", "[Ærø]"},
		{"oeuvre", "l'[œuvre]"},
		{"еж", "[ёж]"},
		{"замок", "[за\u0301мок]"},
		{"Irmak", "[ırmak]"},
		{"שלום", "[שָׁלוֹם]"},
		{"בית", "[והבית]"},
		{"הבית", "[בית]"},
		{"محمد", "[مُحَمَّد]"},
		{"احمد", "[أحـمد]"},
		{"كتاب", "[والكتاب]"},
		{"کتاب", "[كتاب]\u200cها"},
		{"2024", "[٢٠٢٤]"},
		{"invoice", "[ｉｎｖｏｉｃｅ]．ｘｌｓｘ"},
	} {
		text := strings.NewReplacer("[", "", "]", "").Replace(c.marked)
		for _, language := range []words.Language{"english", "french", "italian", "turkish", "russian", "none"} {
			keywords, all := indexOf(t, language, text, "nothing")
			found, _ := keywords.Search(t.Context(), c.query, []string{"body"}, all, 5)
			if len(found) != 1 {
				t.Errorf("%s: %q in %q finds %v", language, c.query, text, found)
			}
			found, _ = keywords.Complete(t.Context(), c.query, false, "body", all, 5)
			if len(found) != 1 {
				t.Errorf("%s: %q in %q completes to %v", language, c.query, text, found)
			}
		}
		if got := completed(t, c.query, "nothing", text); len(got) != 1 {
			t.Errorf("%q in %q suggests %q", c.query, text, got)
		}
		if got := bracketed(highlighted(t, c.query, text)); got != c.marked {
			t.Errorf("%q marks %q, want %q", c.query, got, c.marked)
		}
	}
}

func TestWordsThatOnlyLookAlikeAreNotFound(t *testing.T) {
	for query, text := range map[string]string{
		"ERR_CONN_RESET": "ERR_CONN_REFUSED", "E4012": "E4013", "invoice.xlsx": "budget.xlsx", "500": "3,500",
		"l'hôtel": "l'école", "Kim's": "Jo's", "won": "won't", "iPhone": "I did", "テスト": "コスト", "배송": "배우 송금",
		"мой": "мои", "3": "xK3fP9qLm2", "ข้าว": "ขาว", "ガス": "カス",
	} {
		keywords, all := indexOf(t, words.English, text)
		found, _ := keywords.Search(t.Context(), query, []string{"body"}, all, 5)
		if len(found) > 0 {
			t.Errorf("%q finds %q", query, text)
		}
		if got := highlighted(t, query, text); got != nil {
			t.Errorf("%q marks %q", query, bracketed(got))
		}
	}
}

func TestAWholeTokenRanksItsExactRowFirst(t *testing.T) {
	longPath := "https://example.com/" + strings.Repeat("folder/", 20)
	for _, c := range []struct{ query, exact, rival string }{
		{"ORD-20931", "ORD-20931", "ORD-20931-B ORD 20931"},
		{"ORD-20931", "/orders/ORD-20931/items", "20931 ORD"},
		{"ORD-20931", "ＯＲＤ－２０９３１을", "20931 ORD"},
		{"jo.kim@example.com", "mailto:jo.kim@example.com", "jo.kim@example.org kim.jo@example.com"},
		{"ERR_CONN_RESET", "ERR_CONN_RESET", "RESET_CONN_ERR"},
		{"invoice.xlsx", "invoice.xlsx", "old_invoice.xlsx"},
		{"status:denied", "status:denied", "denied status"},
		{"D'Angelo", "D'Angelo", "Angelo"},
		{longPath + "a/b", longPath + "a/b", longPath + "b/a"},
	} {
		padded := c.exact + strings.Repeat(" padding", 300)
		keywords, all := indexOf(t, words.English, strings.Repeat(c.rival+" ", 3), padded)
		found, _ := keywords.Search(t.Context(), c.query, []string{"body"}, all, 5)
		if len(found) != 2 || found[0].ID != "1" {
			t.Errorf("%q finds %v", c.query, found)
		}
	}
}

func TestTheStartOfAnAttachedWordCompletes(t *testing.T) {
	for typed, text := range map[string]string{
		"hô": "l'hôtel", "l'h": "l'hôtel", "xl": "invoice.xlsx", "invoice.x": "old_invoice.xlsx", "wrocl": "Wrocław",
		"テス": "ユニットテスト", "배": "배송이", "jo.kim@ex": "jo.kim@example.com", "den": "status:denied",
	} {
		keywords, all := indexOf(t, words.English, text, "nothing")
		found, _ := keywords.Complete(t.Context(), typed, false, "body", all, 5)
		if len(found) != 1 {
			t.Errorf("%q in %q completes to %v", typed, text, found)
		}
	}
}

func FuzzHighlights(f *testing.F) {
	f.Add("l'hôtel's a_b:c 東京都 https://x.y/Z-1", "hotel b 京都 z")
	f.Fuzz(func(t *testing.T, text, query string) {
		for _, passage := range highlighted(t, query, text) {
			var joined strings.Builder
			for _, span := range passage.Texts {
				joined.WriteString(span.Value)
			}
			if !strings.Contains(text, joined.String()) {
				t.Fatalf("%q is not of the text", joined.String())
			}
		}
	})
}
