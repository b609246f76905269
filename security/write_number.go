package security

import (
	"cmp"
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// readWrittenNumber refuses a number that Parse Server would store as a neighbour of it.
func readWrittenNumber(field Field, value gjson.Result) (float64, error) {
	// A number may come in quotes.
	literal := strings.TrimSpace(cmp.Or(value.Str, value.Raw))
	if _, ok := readAs(TypeNumber, value); !ok {
		return 0, errWrongForm(field, value)
	}
	nearest, holds := numbers.Double(literal)
	if !holds {
		return 0, Errorf(InvalidArgument,
			"%s cannot take %s: Parse Server stores numbers as doubles, and would store %s. "+
				"Send that number, or keep the digits in a string.",
			field.Name, names.Quote(literal), numbers.Format(nearest))
	}
	return nearest, nil
}

// checkNumbersIn covers the coordinates of a GeoPoint or a Polygon.
func checkNumbersIn(field Field, value gjson.Result) error {
	if field.Type != TypeGeoPoint && field.Type != TypePolygon {
		return nil
	}
	return readPrinted(value, 0).checkNumbers(field)
}

func (p *printedValue) checkNumbers(field Field) error {
	if _, isNumber := readAs(TypeNumber, p.value); isNumber {
		_, err := readWrittenNumber(field, p.value)
		return err
	}
	for _, inner := range p.parts {
		if err := inner.checkNumbers(field); err != nil {
			return err
		}
	}
	return nil
}

func readAmount(field Field, amount gjson.Result) (float64, error) {
	if !amount.Exists() || amount.Type == gjson.Null {
		return 0, Errorf(InvalidArgument, `Write {"__op": "Increment", "amount": <number>} for %s.`, field.Name)
	}
	named := Field{Name: "The amount for " + field.Name, Type: TypeNumber}
	return readWrittenNumber(named, unwrapped(TypeNumber, amount))
}

// checkSum refuses an Increment whose result a double cannot hold. Fractions round as they do anywhere.
func (e Edit) checkSum(old float64) error {
	amount := gjson.GetBytes(e.Value, "amount").Num
	sum := old + amount
	if math.IsInf(sum, 0) {
		return Errorf(InvalidArgument, "The Increment would take %s past the largest number.", e.Path)
	}
	// The database adds to an imported integer or decimal in its own type.
	isImported := e.old != nil && e.old.kind.Type == typeImported
	isRounded := sum-old != amount || sum-amount != old
	if isRounded && math.Abs(sum) >= numbers.MaxSafe && !isImported {
		return Errorf(InvalidArgument,
			"The Increment would take %s to a number that a double cannot hold. Set it to one that it can, like %s.",
			e.Path, numbers.Format(sum))
	}
	return nil
}
