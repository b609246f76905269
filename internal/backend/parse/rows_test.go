package parse

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func splitRows(t *testing.T, body io.Reader) ([]string, error) {
	var rows []string
	err := streamRows(t.Context(), body, func(row security.Row) bool {
		rows = append(rows, string(row))
		return true
	})
	return rows, err
}

func TestRowsAreSplitWhereverAPieceEnds(t *testing.T) {
	long := `{"a":"` + strings.Repeat(`\\\"}`, pieceBytes) + `"}`
	for _, want := range [][]string{nil, {`{}`}, {`{"a":"}\\","b":[{"c":"\"]"}]}`, long, `{ "d" : null }`}} {
		reply := "{ \"results\" :\n[ " + strings.Join(want, " , ") + " ] }"
		for _, body := range []io.Reader{strings.NewReader(reply), iotest.OneByteReader(strings.NewReader(reply))} {
			got, err := splitRows(t, body)
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got %.80q and %v, want %.80q", got, err, want)
			}
		}
	}
}

func TestADamagedListOfRowsIsAnError(t *testing.T) {
	tooDeep := strings.Repeat("[", maxJSONDepth) + strings.Repeat("]", maxJSONDepth)
	for _, reply := range []string{
		``, `<html>`, `{"result":[]}`, `{"results":[`, `{"results":[{}`, `{"results":[{},`, `{"results":[{},]}`,
		`{"results":[{}{}]}`, `{"results":[1]}`, `{"results":[{"a":}]}`, `{"results":[{"a":1]]}`, `{"results":[{"a":"`,
		`{"results":[{"a":` + tooDeep + `}]}`,
	} {
		if _, err := splitRows(t, strings.NewReader(reply)); err == nil {
			t.Errorf("%.40s gave no error", reply)
		}
	}
}
