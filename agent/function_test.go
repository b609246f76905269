package agent

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func TestAnArrayParamCanBeDeclaredAsText(t *testing.T) {
	tool := &Tool{Args: []Arg{ParamArg(security.Param{Name: "list", Type: "array"})}}
	if got := gjson.GetBytes(tool.inputSchema(true), "properties.list.type").Str; got != "string" {
		t.Errorf("the type is %q", got)
	}
	checked, err := tool.readArguments([]byte(`{"list": "[1,{}]"}`), namesNothing)
	if err != nil || string(checked) != `{"list":[1,{}]}` {
		t.Errorf("got %s, %v", checked, err)
	}
}
