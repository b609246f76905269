package paging

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const importedRows = 9

func day(i int) time.Time { return time.Date(2025, 1, 1+i, 0, 0, 0, 0, time.UTC) }

func decimal(text string) bson.Decimal128 {
	number, _ := bson.ParseDecimal128(text)
	return number
}

// imports are rows that only another program would store, by what is odd about row i.
var imports = map[string]func(i int) bson.M{
	"ObjectIds": func(i int) bson.M { return bson.M{"_id": bson.NewObjectID(), "cost": i / 2} },
	"some ObjectIds": func(i int) bson.M {
		if i%2 == 0 {
			return bson.M{"cost": i}
		}
		return bson.M{"_id": bson.NewObjectID(), "cost": i}
	},
	"mixed types": func(i int) bson.M {
		return bson.M{"cost": []any{1, "x", true, nil, 2, "y", math.NaN(), 3, day(0)}[i]}
	},
	"decimals":       func(i int) bson.M { return bson.M{"cost": decimal(fmt.Sprint("0.", 1+i/3))} },
	"large integers": func(i int) bson.M { return bson.M{"cost": int64(1<<60 - i)} },
}

// store inserts the rows of an import.
func store(t *testing.T, jobs *mongo.Collection, odd func(int) bson.M) {
	for i := range importedRows {
		row := bson.M{
			"_id": fmt.Sprintf("i%x_%d", hash(t.Name()), i), "run": t.Name(),
			"_created_at": day(i), "_updated_at": day(i),
		}
		maps.Copy(row, odd(i))
		_, err := jobs.InsertOne(t.Context(), row)
		harness.Check(t, err)
	}
}

func TestImportedRowsArePagedWhileTheyAreDeleted(t *testing.T) {
	collection := database(t, mongoApp(t)).Collection("Job")
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for name, odd := range imports {
			for _, order := range []string{"objectId", "-objectId", "cost", "-cost"} {
				t.Run(name+"/"+order, func(t *testing.T) {
					store(t, collection, odd)
					query := jobs{t: t, class: "Job"}.query(`"order": "` + order + `"`)
					whole, _ := n.follow(t, query, nil)
					want(t, "rows", len(strings.Fields(whole)), importedRows)
					unchanged, _ := n.follow(t, with(t, query, "limit", 2), func(page) {})
					want(t, "unchanged", unchanged, whole)
					changed, _ := n.follow(t, with(t, query, "limit", 2), func(got page) {
						deleteStored(t, collection, got.ids())
					})
					want(t, "deleted", changed, whole)
				})
			}
		}
	})
}

func deleteStored(t *testing.T, collection *mongo.Collection, ids []string) {
	for _, id := range ids {
		objectID, _ := bson.ObjectIDFromHex(id)
		_, err := collection.DeleteOne(t.Context(), bson.M{"_id": bson.M{"$in": bson.A{id, objectID}}})
		harness.Check(t, err)
	}
}

func TestTimestampsThatAreStoredAsTextDoNotRepeat(t *testing.T) {
	collection := database(t, mongoApp(t)).Collection("Job")
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		store(t, collection, func(i int) bson.M { return bson.M{"_created_at": day(i).Format(time.RFC3339)} })
		for _, order := range []string{"createdAt", "-createdAt"} {
			query := jobs{t: t, class: "Job"}.query(`"order": "` + order + `"`)
			whole, _ := r.node(t).follow(t, query, nil)
			paged, _ := r.node(t).follow(t, with(t, query, "limit", 2), func(page) {})
			want(t, order, paged, whole)
		}
	})
}

func TestPlacesAndWordsArePagedWhileTheyAreDeleted(t *testing.T) {
	app := mongoApp(t)
	app.CreateClass(t, stack.Class{Name: "Place", Fields: stack.Fields{
		"run": stack.String, "cost": stack.Number, "note": stack.String, "at": {Type: "GeoPoint"},
	}})
	indexes := stack.Object{"words": stack.Object{"note": "text"}, "near": stack.Object{"at": "2dsphere"}}
	err := app.Master().Do(t.Context(), http.MethodPut, "/schemas/Place", stack.Object{"indexes": indexes}, nil)
	harness.Check(t, err)
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		for _, query := range []string{
			`"where": {"at": {"$nearSphere": {"latitude": 0, "longitude": 0}}}`,
			`"where": {"at": {"$nearSphere": {"latitude": 9, "longitude": 9}}}, "order": "cost"`,
			`"where": {"note": {"$text": {"$search": {"$term": "harbour"}}}}, "order": "cost"`,
			`"order": "at"`,
		} {
			j := newJobs(t, app, "Place", 7, stack.Object{"note": "by the harbour"})
			for i := range j.ids {
				at := stack.Object{"__type": "GeoPoint", "latitude": i, "longitude": i}
				j.update(j.ids[i:i+1], stack.Object{"at": at})
			}
			ids, last := r.node(t).follow(t, `{"class_name": "Place", "limit": 2, `+query+`}`, func(got page) {
				j.remove(got.ids()...)
			})
			want(t, query, ids, j.all())
			j.remove(last.ids()...)
		}
	})
}

func TestALaterPageReadsOnlyItsPartOfTheIndex(t *testing.T) {
	app := mongoApp(t)
	app.CreateClass(t, stack.Class{Name: "Indexed", Fields: stack.Fields{"cost": stack.Number}})
	db := database(t, app)
	rows := make([]bson.M, 500)
	for i := range rows {
		rows[i] = bson.M{"_id": fmt.Sprintf("r%03d", i), "_created_at": day(i), "_updated_at": day(i), "cost": i}
	}
	_, err := db.Collection("Indexed").InsertMany(t.Context(), rows)
	harness.Check(t, err)
	_, err = db.Collection("Indexed").Indexes().CreateMany(t.Context(), []mongo.IndexModel{
		{Keys: bson.D{{Key: "_created_at", Value: 1}}},
		{Keys: bson.D{{Key: "cost", Value: 1}, {Key: "_id", Value: 1}}},
	})
	harness.Check(t, err)
	harness.Check(t, db.RunCommand(t.Context(), bson.M{"profile": 2}).Err())
	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for _, order := range []string{"objectId", "createdAt", "-createdAt", "cost"} {
			query := `{"class_name": "Indexed", "limit": 5, "skip": 250, "order": "` + order + `"}`
			first := n.call(t, "query_class", query)
			want(t, "rows", len(n.call(t, "query_class", first.next()).ids()), 5)
			var read struct {
				Keys   int  `bson:"keysExamined"`
				Rows   int  `bson:"docsExamined"`
				Sorted bool `bson:"hasSortStage"`
			}
			newest := options.FindOne().SetSort(bson.M{"$natural": -1})
			found := db.Collection("system.profile").FindOne(t.Context(), bson.M{"command.find": "Indexed"}, newest)
			harness.Check(t, found.Decode(&read))
			if read.Keys > 15 || read.Rows > 15 || read.Sorted {
				t.Errorf("order %s cost %+v", order, read)
			}
		}
	})
	harness.Check(t, db.RunCommand(t.Context(), bson.M{"profile": 0}).Err())
}

// cappedApp needs several requests for one answer.
var cappedApp = harness.Shared(func(tb testing.TB) *harness.App {
	return newApp(tb, stack.ParseOptions{Extra: map[string]any{"maxLimit": 10}})
})

// deletingRoute deletes three of the first rows, which have been read, before each of some later requests.
func deletingRoute(j jobs) route {
	var mutex sync.Mutex
	requests := 0
	behind := j.app.Behind(j.t, func(request *http.Request) bool {
		mutex.Lock()
		defer mutex.Unlock()
		query := request.URL.Query()
		isPage := strings.Contains(query.Get("where"), j.t.Name()) && len(query.Get("limit")) > 1
		if !isPage {
			return true
		}
		requests++
		if requests > 1 && requests < 5 {
			for _, id := range j.ids[3*(requests-2) : 3*(requests-1)] {
				_ = j.app.Master().Delete(request.Context(), j.class, id) // the answer shows if this fails
			}
		}
		return true
	})
	return route{app: func(testing.TB) *harness.App { return behind }}
}

func TestOneReadOfSeveralRequestsSkipsNoRowWhileOthersAreDeleted(t *testing.T) {
	const rows = 45
	for _, class := range []string{"Job", "Narrowed", "Thinned"} {
		for _, order := range []string{"objectId", "cost"} {
			t.Run(class+"_export_"+order, func(t *testing.T) {
				j := newJobs(t, cappedApp(t), class, rows, nil)
				got := deletingRoute(j).node(t).call(t, "export_data", j.query(`"order": "`+order+`"`))
				want(t, "rows", strings.Join(got.ids(), " "), j.all())
				left, err := j.app.Master().Count(t.Context(), class, stack.Object{"run": t.Name()})
				harness.Check(t, err)
				want(t, "rows that are left", left, rows-9)
			})
		}
		t.Run(class+"_group", func(t *testing.T) {
			j := newJobs(t, cappedApp(t), class, rows, nil)
			got := deletingRoute(j).node(t).call(t, "group_by", j.query(`"field": "run"`))
			want(t, got.Raw, got.Get("groups.0.value").Int(), rows)
		})
	}
	t.Run("count", func(t *testing.T) {
		j := newJobs(t, cappedApp(t), "Thinned", rows, nil)
		got := deletingRoute(j).node(t).call(t, "count_objects", j.query(`"apply_canonical_filter": true`))
		want(t, got.Raw, got.Get("count").Int(), rows)
	})
}
