package values

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// fractions returns a list of 0.1, 1.1 and so on.
func fractions(count int) string {
	var items []string
	for i := range count {
		items = append(items, fmt.Sprint(i, ".1"))
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestFractionsFindADecimalAfterManyDoubles(t *testing.T) {
	s := onMongo(t)
	s.CreateClass(t, stack.Class{Name: "Fee", Fields: entryFields})
	fee := func(id string, number any) bson.M {
		return bson.M{"_id": id, "n": number, "info": bson.M{"n": number}}
	}
	rows := []bson.M{fee("yDouble", 1.1), fee("zDecimal", decimal(t, "0.1"))}
	for i := range 300 {
		rows = append(rows, fee(fmt.Sprint("p", i), 0.5))
	}
	importRows(t, s, "Fee", rows...)
	onRoutes(t, func(t *testing.T, r route) {
		r.open(t, "Fee", security.ClassPolicy{}).wantRows(t, map[string]string{
			`{"info.n": 0.1}`:                             "zDecimal",
			`{"info.n": {"$in": [0.1, 1.1]}}`:             "yDouble zDecimal",
			`{"info.n": {"$nin": [0.1, 0.5, 0.7]}}`:       "yDouble",
			`{"info.n": {"$in": ` + fractions(100) + `}}`: "yDouble zDecimal",
		})
	}, direct, rest)
}
