package parse

import (
	byteorder "encoding/binary"
	"regexp"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	decimalStart = `{"bytes":{"0":`
	decimalBytes = 16
)

// sentDecimal matches what Parse Server makes of a Decimal128: its sixteen bytes, each under its
// position. It cannot match inside a string, whose quotes are escaped.
var sentDecimal = func() *regexp.Regexp {
	members := make([]string, decimalBytes)
	for i := range members {
		members[i] = `"` + strconv.Itoa(i) + `":(\d{1,3})`
	}
	return regexp.MustCompile(`\{"bytes":\{` + strings.Join(members, ",") + `\}\}`)
}()

// withDecimals returns a row from Parse Server with each Decimal128 in it as a number.
func withDecimals(row security.Row) security.Row {
	if !strings.Contains(string(row), decimalStart) {
		return row
	}
	return security.Row(sentDecimal.ReplaceAllStringFunc(string(row), decodeDecimal))
}

// decodingDecimals returns a yield that is given the rows of a search with their decimals as numbers.
func (s search) decodingDecimals(yield func(security.Row) bool) func(security.Row) bool {
	return func(sent security.Row) bool {
		row := withDecimals(sent)
		if s.onDecimal != nil && row != sent {
			s.onDecimal(sent)
		}
		return yield(row)
	}
}

func decodeDecimal(sent string) string {
	var data [decimalBytes]byte
	for i, digits := range sentDecimal.FindStringSubmatch(sent)[1:] {
		value, err := strconv.ParseUint(digits, 10, 8)
		if err != nil {
			return sent
		}
		data[i] = byte(value)
	}
	low := byteorder.LittleEndian.Uint64(data[:8])
	high := byteorder.LittleEndian.Uint64(data[8:])
	return string(mongolayout.AppendDecimal(nil, bson.NewDecimal128(high, low)))
}
