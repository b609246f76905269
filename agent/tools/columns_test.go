package tools

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

func TestValueAt(t *testing.T) {
	row := gjson.Parse(`{"list":[0,"{}",{"itemName":"a"},[{"item_name":"b"}],{}],"text":"{\"a\":1}"}`)
	for path, want := range map[string]string{
		"list.item_name": `["a",["b"]]`,
		"list.itemName":  `["a",[]]`,
		"text.a":         "",
		"missing.a":      "",
	} {
		if got := valueAt(row, path).Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestALongPathIsWorkedOutOnceForAList(t *testing.T) {
	row := gjson.Parse(`{"list":[0` + strings.Repeat(",0,{}", 1000) + "]}")
	path := "list." + strings.Repeat("a_", 100)
	if allocations := testing.AllocsPerRun(1, func() { valueAt(row, path) }); allocations > 500 {
		t.Errorf("2,000 members took %v allocations", allocations)
	}
}

func TestChosenValuesEndWithTheirCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := chosenValues(ctx, gjson.Parse(`{"a":1}`), []column{{path: "a"}}, load.NewHold(ctx, load.Rows))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
