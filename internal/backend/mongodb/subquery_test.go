package mongodb

import (
	"math"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func TestASubQuerySelectsNumbersWithAllTheirDigits(t *testing.T) {
	infinity := string(numbers.AppendToRow(nil, math.Inf(1)))
	for selected, want := range map[string]security.Value{
		"19.99":                   19.99,
		"9007199254740993":        security.Decimal("9007199254740993"),
		"0.123456789012345678901": security.Decimal("0.123456789012345678901"),
		`"9007199254740993"`:      "9007199254740993",
		"null":                    nil,
		infinity:                  math.Inf(1),
	} {
		got, ok := filterValue(gjson.Parse(selected))
		if !ok || got != want {
			t.Errorf("%s: got %#v, want %#v", selected, got, want)
		}
	}
}
