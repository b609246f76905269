package inspect

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var operatorWords = map[security.Operator]string{
	security.Equal:          "=",
	security.NotEqual:       "!=",
	security.Less:           "<",
	security.LessOrEqual:    "<=",
	security.Greater:        ">",
	security.GreaterOrEqual: ">=",
	security.In:             "in",
	security.NotIn:          "not in",
	security.ContainsAll:    "has all of",
	security.ContainedBy:    "has only",
	security.Exists:         "exists =",
	security.Matches:        "matches",
}

// conditions puts in words the row filter that is enforced, one condition for each rule.
func conditions(filter security.Filter) []string {
	all, isAll := filter.(security.All)
	if !isAll && filter != nil {
		all = security.All{filter}
	}
	return each(all, inWords)
}

func groupInWords(members []security.Filter, conjunction string) string {
	if len(members) == 1 {
		return inWords(members[0])
	}
	return "(" + strings.Join(each(members, inWords), conjunction) + ")"
}

func inWords(filter security.Filter) string {
	switch node := filter.(type) {
	case security.All:
		return groupInWords(node, " and ")
	case security.Any:
		return groupInWords(node, " or ")
	case security.None:
		return "not " + groupInWords(node, " or ")
	case security.ACL:
		if node.Write {
			return "the ACL grants write"
		}
		return "the ACL grants read"
	case security.Condition:
		values := strings.Join(each(node.Values, valueInWords), ", ")
		if node.Op.TakesList() {
			values = "[" + values + "]"
		}
		return node.Path.String() + " " + operatorWords[node.Op] + " " + values
	}
	// A policy holds only what can be evaluated in memory, which the cases above cover.
	return fmt.Sprint(filter)
}

func valueInWords(value security.Value) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case security.Regex:
		return "/" + v.Pattern + "/" + v.Options
	case security.Pointer:
		if v.ID == newUser {
			return "the user"
		}
		return v.Class + "$" + v.ID
	}
	return fmt.Sprint(value)
}
