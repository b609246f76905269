package direct

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

type stampedRow struct {
	ID string    `bson:"_id"`
	At time.Time `bson:"_created_at"`
}

// storeStamped makes a class with an index on createdAt, and returns its ids, newest first.
func storeStamped(t *testing.T, app *harness.App, class string, rows []stampedRow) (order []string) {
	t.Helper()
	app.CreateClass(t, stack.Class{Name: class})
	collection := database(t, app.DatabaseURI).Collection(class)
	_, err := collection.InsertMany(t.Context(), rows)
	harness.Check(t, err)
	_, err = collection.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"_created_at": -1}})
	harness.Check(t, err)
	slices.SortFunc(rows, func(a, b stampedRow) int {
		if !a.At.Equal(b.At) {
			return b.At.Compare(a.At)
		}
		return strings.Compare(a.ID, b.ID)
	})
	for _, row := range rows {
		order = append(order, row.ID)
	}
	return order
}

func TestObjectIDBreaksTiesWhereverAPageMeetsThem(t *testing.T) {
	app := harness.SharedApp(t)
	random := rand.New(rand.NewPCG(1, 2))
	var rows []stampedRow
	for _, n := range random.Perm(30) {
		rows = append(rows, stampedRow{fmt.Sprintf("row%02d", n), time.Unix(random.Int64N(40), 0)})
	}
	order := storeStamped(t, app, "Tied", rows)
	for _, reads := range []string{"direct", "rest"} {
		caller := asOperator(harness.Serve(t, app, operator+"mongo_uri "+app.DatabaseURI+"\nreads "+reads))
		for skip := range len(order) + 1 {
			for _, limit := range []int{1, 3, 40} {
				const args = `{"class_name": "Tied", "order": "-createdAt", "skip": %d, "limit": %d}`
				page := order[skip:min(skip+limit, len(order))]
				wantIDs(t, caller, fmt.Sprintf(args, skip, limit), strings.Join(page, " "))
			}
		}
	}
}

func TestAnIndexOnATimestampServesItsOrder(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{})
	rows := make([]stampedRow, 500)
	for n := range rows {
		rows[n] = stampedRow{fmt.Sprintf("row%03d", n), time.Unix(int64(n), 0)}
	}
	order := storeStamped(t, app, "Stamped", rows)
	db := database(t, app.DatabaseURI)
	harness.Check(t, db.RunCommand(t.Context(), bson.M{"profile": 2}).Err())
	for _, reads := range []string{"direct", "rest"} {
		caller := asOperator(harness.Serve(t, app, operator+"mongo_uri "+app.DatabaseURI+"\nreads "+reads))
		wantIDs(t, caller, `{"class_name": "Stamped", "order": "-createdAt", "limit": 5}`, strings.Join(order[:5], " "))
	}
	for examined, want := range map[string]int64{"$lte": 2, "$gt": 0} {
		finds := bson.M{"command.find": "Stamped", "docsExamined": bson.M{examined: 10}}
		got, err := db.Collection("system.profile").CountDocuments(t.Context(), finds)
		harness.Check(t, err)
		if got != want {
			t.Errorf("%d reads examined %s 10 rows, want %d", got, examined, want)
		}
	}
}

// A get checks the ACL in Go, and a find leaves that to MongoDB.
func TestAGetAndAFindAgreeOnEveryStoredACL(t *testing.T) {
	app := harness.SharedApp(t)
	reader := app.User(t, "acl-reader")
	app.CreateClass(t, stack.Class{Name: "OddACL"})
	rows := []bson.M{{"_id": "missing"}}
	for n, readers := range []any{
		nil, "*", "other", 1, bson.M{"0": "*"},
		bson.A{}, bson.A{nil}, bson.A{"*"}, bson.A{"other"}, bson.A{"other", reader.ID},
		bson.A{bson.A{"*"}}, bson.A{"role:none"}, bson.A{strings.ToUpper(reader.ID) + "x"},
		bson.A{true}, bson.A{""},
	} {
		rows = append(rows, bson.M{"_id": fmt.Sprintf("acl%02d", n), "_rperm": readers})
	}
	_, err := database(t, app.DatabaseURI).Collection("OddACL").InsertMany(t.Context(), rows)
	harness.Check(t, err)
	caller := asUser(harness.Serve(t, app, operator+actingAgents+"mongo_uri "+app.DatabaseURI), reader.ID)
	const readable = "acl00 acl01 acl06 acl07 acl09 missing"
	wantIDs(t, caller, `{"class_name": "OddACL"}`, readable)
	for _, row := range rows {
		id := fmt.Sprint(row["_id"])
		got := caller.Call(t, "get_object", `{"class_name": "OddACL", "object_id": "`+id+`"}`)
		if strings.Contains(readable, id) {
			got.Decode(t, new(struct{}))
		} else {
			got.WantError(t, "parse_error")
		}
	}
}
