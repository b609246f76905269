package mongodb

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func FuzzValuesSurviveAsJSON(f *testing.F) {
	f.Add("plain", 1.5, int64(0))
	f.Add("\"\\\x00\x1f\n<\u2028é", 1e21, int64(1754040600007))
	f.Add("\xff", -1e-7, int64(-1))
	f.Fuzz(func(t *testing.T, text string, number float64, ms int64) {
		if math.IsNaN(number) || math.IsInf(number, 0) {
			number = 0
		}
		at := time.UnixMilli(ms % 1e13)
		raw, err := bson.Marshal(bson.M{"text": text, "number": number, "at": at})
		if err != nil {
			t.Fatal(err)
		}
		var got struct {
			Text   string
			Number float64
			At     struct{ ISO string }
		}
		encoded := appendObject(nil, raw)
		err = json.Unmarshal(encoded, &got)
		if err != nil || !utf8.Valid(encoded) || utf8.ValidString(text) && got.Text != text || got.Number != number ||
			got.At.ISO != security.FormatTime(at) {
			t.Errorf("%q, %v and %v became %s (%v)", text, number, at, encoded, err)
		}
	})
}

// The name cannot exist, so a look-up would fail New.
func TestAnSRVNameIsNotResolvedAtLoad(t *testing.T) {
	client, err := New(Config{URI: "mongodb+srv://me:secret@cluster.example.invalid/app?srvMaxHosts=2"})
	if err != nil {
		t.Fatal(err)
	}
	if client.database != "app" || client.link != nil {
		t.Errorf("the database is %q, and the link %v", client.database, client.link)
	}
}

func BenchmarkRowToJSON(b *testing.B) {
	class := security.Class{Name: "Ticket", Fields: mongolayout.BuiltInFields("Ticket")}
	for name, kind := range map[string]string{
		"subject": "string", "body": "string", "priority": "number", "open": "boolean", "due": "date",
		"owner": "*_User", "tags": "array", "meta": "object", "watchers": "relation<_User>",
	} {
		field, _ := mongolayout.Field(name, kind)
		class.Fields = append(class.Fields, field)
	}
	schema := security.NewSchema([]security.Class{class})
	view, err := new(security.Policy).For(schema, security.Principal{UserID: "u1"}).View("Ticket", security.Find)
	if err != nil {
		b.Fatal(err)
	}
	now := time.Now()
	row, err := bson.Marshal(bson.M{
		"_id": "aB3dE5gH7j", "_created_at": now, "_updated_at": now, "_rperm": bson.A{"u1", "role:staff"},
		"_wperm":  bson.A{"u1"},
		"subject": "The printer is offline", "body": strings.Repeat("It stopped this morning. ", 12), "priority": 2.5,
		"open": true, "due": now,
		"_p_owner": "_User$u1", "tags": bson.A{"hardware", "office"}, "meta": bson.M{"source": "email", "replies": 3},
	})
	if err != nil {
		b.Fatal(err)
	}
	rows := newRowWriter(view)
	b.SetBytes(int64(len(row)))
	b.ReportAllocs()
	for b.Loop() {
		rows.write(row)
	}
}
