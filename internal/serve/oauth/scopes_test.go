package oauth

import (
	"strings"
	"testing"
)

func TestOnlyEntraShortensAScopeThatIsAURL(t *testing.T) {
	required := []string{"api://desk/read", "https://desk.example/mcp/write", "audit"}
	for issuer, want := range map[string]string{
		"https://login.microsoftonline.com/t/v2.0": "read write audit",
		"https://sts.windows.net/t/":               "read write audit",
		"https://login.example/":                   "read https://desk.example/mcp/write audit",
	} {
		issued := Authority{Issuer: issuer, Required: required}.AsIssued()
		if got := strings.Join(issued, " "); got != want {
			t.Errorf("%s: got %s, want %s", issuer, got, want)
		}
	}
}
