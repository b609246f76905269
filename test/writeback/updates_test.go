package writeback

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func add(objects string) string       { return `{"__op": "Add", "objects": [` + objects + `]}` }
func addUnique(objects string) string { return `{"__op": "AddUnique", "objects": [` + objects + `]}` }
func remove(objects string) string    { return `{"__op": "Remove", "objects": [` + objects + `]}` }
func increment(amount string) string  { return `{"__op": "Increment", "amount": ` + amount + `}` }

const (
	deletion = `{"__op": "Delete"}`
	aFile    = `{"__type":"File","name":"a.txt","url":"http://127.0.0.1/a.txt"}`
	shownAs  = `{"_type":"File","name":"a.txt","url":"http://127.0.0.1/a.txt"}`
)

// updates give the members of a row, of the data, and of the row that should be stored then.
var updates = []struct{ row, data, want string }{
	// What is sent as it was printed keeps its type.
	{`"info": {"z": @1, "s": #1, "n": 1}`, `"info": {"n": 2, "s": #1, "z": #1}`, `"info": {"z": @1, "s": #1, "n": 2}`},
	{`"info": {"z": @1, "s": #1}`, `"info": {"z": #2, "s": #2}`, `"info": {"z": @2, "s": #2}`},
	{`"slots": [@1, #2, @3]`, `"slots": [#3, #2]`, `"slots": [@3, #2]`},
	{`"slots": [@1, #1]`, `"slots": [5, #1, #1]`, `"slots": [5, @1, #1]`},
	{`"slots": [[@1]]`, `"slots": [[#1, "2025-06-02T11:30:00.123+02:00"], [#3]]`, `"slots": [[@1, @2], [@3]]`},
	{`"info": {"z": @1}`, `"info.z": "never"`, `"info": {"z": "never"}`},
	{`"info": {"z": @1}`, `"info": {"z": #1, "fresh": #2}`, `"info": {"z": @1, "fresh": #2}`},
	{`"info": {"f": ` + aFile + `, "n": 1}`, `"info": {"f": ` + shownAs + `}`, `"info": {"f": ` + aFile + `}`},
	{
		`"info": {"sessionToken": "t", "__v": 1, "n": 1}`, `"info": {"__v": 1, "n": 2}`,
		`"info": {"sessionToken": "t", "__v": 1, "n": 2}`,
	},
	{
		`"info": {"_type": "Date", "n": 1}`, `"info": {"_type": "Date", "n": 2}`, `"info": {"_type": "Date", "n": 2}`,
	},
	{
		`"tags": ["<schema_description>", "Card$c1"]`, `"tags": [!blank, "<\\schema_description>"]`,
		`"tags": ["Card$c1", "<schema_description>"]`,
	},
	{`"team": [!c1, !c2, 1]`, `"team": [2, !blank, !blank]`, `"team": [2, !c1, !c2]`},
	{
		`"lines": [{"by": !c1, "n": 1, "k": "a"}, {"by": !c2, "n": 2, "k": "b"}]`,
		`"lines": [{"by": !blank, "n": 3, "k": "b"}]`, `"lines": [{"by": !c2, "n": 3, "k": "b"}]`,
	},
	{`"team": [&gone, &private]`, `"team": ["private", &gone, "u1"]`, `"team": [&private, &gone, &u1]`},
	{`"team": [&gone, &u1]`, `"team": []`, `"team": []`},
	{`"client": &gone, "card": !c1`, `"client": "gone", "card": !blank`, `"client": &gone, "card": !c1`},

	// Either reading can be spelled out.
	{`"slots": [@1, #2]`, `"slots": [{"__type": "String", "value": #1}, @2]`, `"slots": [#1, @2]`},
	{`"team": [&u1]`, `"team": ` + add(`{"__type": "String", "value": "u2"}`), `"team": [&u1, "u2"]`},

	// Operations on lists.
	{`"team": [&u3, &u1, &u3]`, `"team": ` + add(`"u2", "Person$u4"`), `"team": [&u3, &u1, &u3, &u2, &u4]`},
	{`"team": [&u3, &u1]`, `"team": ` + addUnique(`"u1", "u2", "u2"`), `"team": [&u3, &u1, &u2]`},
	{`"team": [&u1]`, `"team": ` + addUnique(`"Person$u1"`), `"team": [&u1]`},
	{`"team": [&u1, &gone, &u2]`, `"team": ` + remove(`"u2", "gone", "u3"`), `"team": [&u1]`},
	{`"slots": [@2, @1]`, `"slots": ` + add(`#3`), `"slots": [@2, @1, @3]`},
	{`"slots": [@2, @1]`, `"slots": ` + addUnique(`#1, #3`), `"slots": [@2, @1, @3]`},
	{`"slots": [@2, @1]`, `"slots": ` + remove(`"2025-06-02T11:30:00.123+02:00"`), `"slots": [@1]`},
	{`"lines": [{"at": @1}]`, `"lines": ` + add(`{"at": #2}`), `"lines": [{"at": @1}, {"at": @2}]`},
	{`"lines": [{"z": 1, "at": @1}, 2]`, `"lines": ` + remove(`{"at": #1, "z": 1}`), `"lines": [2]`},
	{`"lines": [{"z": 1, "a": 1}, 2]`, `"lines": ` + remove(`{"a": 1, "z": 1}`), `"lines": [2]`},
	{`"info": {"l": [&u1]}`, `"info.l": ` + add(`"u2"`), `"info": {"l": [&u1, &u2]}`},
	{`"info": {"l": [@1, @2]}`, `"info.l": ` + remove(`#1`), `"info": {"l": [@2]}`},

	// Dotted keys.
	{`"info": {"z": @1, "y": @1}`, `"info.z": #2`, `"info": {"z": @2, "y": @1}`},
	{`"info": {"y": @1}`, `"info.z": @2`, `"info": {"y": @1, "z": @2}`},
	{`"info": {"by": &u1}`, `"info.by": "u2"`, `"info": {"by": &u2}`},
	{`"info": {"n": 1.5, "y": @1}`, `"info.n": ` + increment("1"), `"info": {"n": 2.5, "y": @1}`},
	{`"info": {"n": 3000000000}`, `"info.n": ` + increment("1"), `"info": {"n": 3000000001}`},

	// MongoDB's spellings.
	{
		`"cost": 1`, `"cost": {"$numberLong": "5"}, "due": {"$date": {"$numberLong": "1748770200123"}}, ` +
			`"client": {"$oid": "u1"}`,
		`"cost": 5, "due": @1, "client": &u1`,
	},
	{
		`"cost": 1`, `"cost": ` + increment(`"NumberLong(2)"`) + `, "due": "ISODate('2025-06-01T09:30:00.123Z')", ` +
			`"client": "ObjectId('u1')", "state": "ObjectId('u1')"`,
		`"cost": 3, "due": @1, "client": &u1, "state": "ObjectId('u1')"`,
	},
	{
		`"info": {"l": [&u1]}`,
		`"info": {"l": [{"$oid": "u2"}, "ObjectId('u3')"], "p": {"$date": #1}, "q": {"$numberDecimal": "9.5"}, ` +
			`"r": "ISODate('2025-06-02T09:30:00.123Z')"}`,
		`"info": {"l": [&u2, &u3], "p": @1, "q": 9.5, "r": @2}`,
	},
}

func object(members string) string { return "{" + expand(members) + "}" }

func TestAnUpdateStoresWhatWasMeant(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		for _, class := range jobClasses {
			for _, c := range updates {
				id := d.seed(t, class, object(c.row))
				if _, err := d.call(t, "update_object", updating(class, id, object(c.data))); err != nil {
					t.Errorf("%s in %s: %v", c.data, class, err)
					continue
				}
				d.wantStored(t, class, id, object(c.want), c.data+" in "+class)
			}
		}
	})
}

func TestAnyKeyCanFollowADot(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		for _, class := range jobClasses {
			for _, key := range []string{"ref-no", "a b", "é名前", "2024", `it's "x" \`, "a*|#@?"} {
				id := d.seed(t, class, object(`"info": {"at": @1}`))
				for _, step := range []struct{ value, want string }{
					{"1", "1"}, {increment("2"), "3"}, {"[@1]", "[@1]"}, {add("#2"), "[@1, @2]"}, {deletion, ""},
				} {
					data := fmt.Sprintf(`{%q: %s}`, "info."+key, expand(step.value))
					d.succeed(t, "update_object", updating(class, id, data))
					want := fmt.Sprintf(`{"info": {"at": %s, %q: %s}}`, expand("@1"), key, expand(step.want))
					if step.want == "" {
						want = object(`"info": {"at": @1}`)
					}
					d.wantStored(t, class, id, want, data+" in "+class)
				}
			}
		}
	})
}

func TestWhatCouldBeReadTwoWaysIsRefused(t *testing.T) {
	const asText, tooLong = `{"__type": "String", "value": `, "doubles"
	eachDeployment(t, func(t *testing.T, d deployment) {
		for _, c := range []struct{ row, data, says string }{
			{`"slots": [@1, #1]`, `"slots": [#1]`, `{"__type": "Date", "iso": #1} or ` + asText},
			{`"slots": [@1, #2]`, `"slots": ` + add(`#3`), asText},
			{`"slots": [@1, #1]`, `"slots": ` + remove(`#1`), asText},
			{`"slots": [@1]`, `"slots": ` + add(`"soon"`), asText},
			{`"info": {"z": @1}`, `"info.z": "next week"`, "period"},
			{`"info": {"z": @1}`, `"info": {"z": "this month"}`, asText},
			{`"info": {"z": @1}`, `"info.z": "01/02/2025"`, asText},
			{`"lines": [{"at": @1}, {"at": #1}]`, `"lines": [{"at": #1}]`, "differ in type"},
			{`"team": [&u1, "u2"]`, `"team": ` + add(`"u3"`), `"className": "Person", "objectId": "u3"} or ` + asText},
			{`"team": [&u1]`, `"team": ` + add(`"nobody"`), "not found"},
			{`"team": [&u1]`, `"team": ` + add(`"private"`), "not found"},
			{`"team": [&u1]`, `"team": ` + add(`"me"`), asText},
			{`"team": [!c1]`, `"team": ` + add(`"c2"`), "not available"},
			{`"team": [!c1, !c2]`, `"team": [!blank]`, "which stored pointer"},
			{`"team": [!c1, !c1]`, `"team": [!blank]`, "which stored pointer"},
			{`"team": [!c1]`, `"team": [!blank, !blank]`, "which stored pointer"},
			{`"team": [&u1]`, `"team": ` + remove(`"u2"`), "would change nothing"},
			{`"tags": ["a", "Card$c1"]`, `"tags": ` + remove(`{"__type": "String", "value": "Card$c1"}`), "nothing"},
			{`"lines": [{"a": 1, "b": 2}]`, `"lines": ` + remove(`{"a": 1}`), "would change nothing"},
			{`"cost": 1`, `"slots": ` + remove(`1`), "would change nothing"},
			{`"cost": 1`, `"cost": 1234567890123456789`, tooLong},
			{`"cost": 1`, `"cost": "9007199254740993"`, tooLong},
			{`"cost": 1`, `"cost": ` + increment("9007199254740993"), tooLong},
			{`"cost": 9007199254740992`, `"cost": ` + increment("1"), "cannot hold"},
			{`"cost": 1`, `"info": {"a": [{"b": {"$numberLong": "1234567890123456789"}}]}`, tooLong},
			{`"cost": 1`, `"lines": ` + add("0.12345678901234567890123"), tooLong},
			{`"cost": 1`, `"place": {"latitude": 1.12345678901234567890123, "longitude": 0}`, tooLong},
			{`"cost": 1`, `"due": "last month"`, "period"},
			{`"cost": 1`, `"cost": 2, "updatedAt": #1`, "changed since"},
		} {
			d.wantRefused(t, "Job", d.seed(t, "Job", object(c.row)), object(c.data), expand(c.says))
		}
	})
}

func TestMeIsTheCallerAmongUsers(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		other, ann := pointerTo("_User", "other"), pointerTo("_User", d.ann.ID)
		id := d.seed(t, "Job", `{"team": [`+other+`]}`)
		d.succeed(t, "update_object", updating("Job", id, `{"team": `+addUnique(`"me"`)+`}`))
		d.wantStored(t, "Job", id, `{"team": [`+other+`,`+ann+`]}`, "adding me")
		d.succeed(t, "update_object", updating("Job", id, `{"team": `+remove(`"me"`)+`}`))
		d.wantStored(t, "Job", id, `{"team": [`+other+`]}`, "removing me")
	})
}

func TestIncludedRowsStandForTheirPointers(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		row := object(`"client": &u1, "team": [&u2, &u3], "info": {"by": &u4}`)
		id := d.seed(t, "Job", row)
		d.succeed(t, "update_object", updating("Job", id, d.read(t, "Job", id, "client,team,info.by").Raw))
		d.wantStored(t, "Job", id, row, "writing back included rows")

		for _, row := range []string{`"team": [&u1, &private]`, `"team": [&gone]`, `"info": {"by": &gone, "n": 1}`} {
			id := d.seed(t, "Job", object(row))
			d.wantRefused(t, "Job", id, d.read(t, "Job", id, "team,info.by").Raw, "without include")
		}
	})
}

func TestOperationsAtOnceAllLand(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		id := d.seed(t, "Job", object(`"lines": [{"at": @1}]`))
		var calls sync.WaitGroup
		for range 6 {
			calls.Go(func() {
				_, err := d.call(t, "update_object", updating("Job", id, object(`"lines": `+add(`{"at": #1}`))))
				if err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		d.wantStored(t, "Job", id, object(`"lines": [`+strings.Repeat(`{"at": @1},`, 6)+`{"at": @1}]`), "six Adds")
	})
}

func importedValues(t *testing.T, d deployment) []any {
	decimal, err := bson.ParseDecimal128("9.99")
	harness.Check(t, err)
	infinity := bson.RawValue{Type: bson.TypeDouble, Value: []byte{0, 0, 0, 0, 0, 0, 0xf0, 0x7f}}
	values := []any{decimal, int64(1234567890123456789), infinity, bson.Binary{Data: []byte("hi")}, bson.NewObjectID()}
	if d.hasMongoURI {
		values = append(values, bson.Regex{Pattern: "a"})
	}
	return values
}

func TestImportedValuesAreKeptOrTheWriteIsRefused(t *testing.T) {
	eachOnMongoDB(t, func(t *testing.T, d deployment) {
		for _, class := range jobClasses {
			for _, value := range importedValues(t, d) {
				holding := func(n int, lines ...any) string {
					id := d.seed(t, class, "{}")
					row := bson.M{"info": bson.D{{Key: "v", Value: value}, {Key: "n", Value: n}}, "lines": lines}
					_, err := d.database.Collection(class).UpdateByID(t.Context(), id, bson.M{"$set": row})
					harness.Check(t, err)
					return id
				}
				id := holding(1, value)
				before, read := d.stored(t, class, id), d.read(t, class, id, "")
				d.succeed(t, "update_object", updating(class, id, read.Raw))
				wantColumns(t, d.stored(t, class, id), before, read.Raw)

				d.wantRefused(t, class, id, `{"lines": [`+read.Get("lines.0").Raw+`, 2]}`, "Add or Remove")
				edited := `{"info": {"v": ` + read.Get("info.v").Raw + `, "n": 2}}`
				if class == "CheckedJob" {
					d.wantRefused(t, class, id, edited, "store all of info again")
					d.wantRefused(t, class, id, `{"info.n": 2}`, "store all of info again")
					edited = `{"info.n": ` + increment("1") + `}`
				}
				d.succeed(t, "update_object", updating(class, id, edited))
				d.succeed(t, "update_object", updating(class, id, `{"lines": `+add("2")+`}`))
				wantColumns(t, d.stored(t, class, id), d.stored(t, class, holding(2, value, 2)), edited)
			}
		}
	})
}

func TestWhatAnAfterFindMasksIsNotWrittenOver(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		const row = `"state": "open", "tags": [%s], "info": {"card": "4111", "secret": "s", "at": %s, "n": %d}`
		want := func(tags, at string, n int) string { return object(fmt.Sprintf(row, tags, at, n)) }
		id := d.seed(t, "MaskedJob", want(`"ab", "cd"`, "@1", 1))
		result := d.succeed(t, "update_object", updating("MaskedJob", id, d.read(t, "MaskedJob", id, "").Raw))
		if !strings.Contains(result.Get("note").Str, "state") {
			t.Errorf("got %s", result.Raw)
		}
		d.succeed(t, "update_object", updating("MaskedJob", id, object(`"info": {"card": "****", "at": #1, "n": 2}`)))
		d.wantStored(t, "MaskedJob", id, want(`"ab", "cd"`, "@1", 2), "changing one key")
		d.wantRefused(t, "MaskedJob", id, object(`"tags": `+remove(`"z"`)), "would change nothing")
		if !d.hasMongoURI {
			return
		}
		d.succeed(t, "update_object", updating("MaskedJob", id, object(`"info.at": #2, "tags": ["c***", "e", "a***"]`)))
		d.wantStored(t, "MaskedJob", id, want(`"cd", "e", "ab"`, "@2", 2), "changing a Date and a list")
		d.succeed(t, "update_object", updating("MaskedJob", id, object(`"tags": `+remove(`"c***"`))))
		d.wantStored(t, "MaskedJob", id, want(`"e", "ab"`, "@2", 2), "removing a masked member")
	})
}

func TestAPointerThatAnAfterFindStripsIsBlankedAndKept(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		const row = `"info": {"card": "4111", "by": !c1, "n": %d}`
		id := d.seed(t, "MaskedJob", object(fmt.Sprintf(row, 1)))
		info := d.read(t, "MaskedJob", id, "").Get("info")
		if got := info.Get("by").Raw; got != `{"__redacted":true}` {
			t.Errorf("got %s", got)
		}
		edited := strings.Replace(info.Raw, `"n":1`, `"n":2`, 1)
		d.succeed(t, "update_object", updating("MaskedJob", id, `{"info": `+edited+`}`))
		d.wantStored(t, "MaskedJob", id, object(fmt.Sprintf(row, 2)), edited)
	})
}
