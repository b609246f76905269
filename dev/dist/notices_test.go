package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheNoticesCoverWhatIsLinkedAndNothingElse(t *testing.T) {
	t.Chdir("../..")
	text, err := gatherNotices(t.Context(), "linux/amd64")
	check(t, err)
	for _, want := range []string{
		`Go 1\S+: LICENSE`, `github.com/caddyserver/caddy/v2 v\S+: LICENSE`, `wazero v\S+: NOTICE`,
		`typesetting v\S+: harfbuzz/LICENSE`, `mongo-driver/v2 v\S+: THIRD-PARTY-NOTICES`,
		"The FreeType Project", "Independent JPEG Group", "SIL OPEN FONT LICENSE", "---- OpenJPEG ----",
	} {
		if !regexp.MustCompile(want).Match(text) {
			t.Errorf("nothing matches %s", want)
		}
	}
	for _, unwanted := range []string{"caddyserver/xcaddy", "caddy-parse-mcp", "notice_response.go", ": ../"} {
		if strings.Contains(string(text), unwanted) {
			t.Errorf("the notices hold %s", unwanted)
		}
	}
}

func TestAModuleWithNoLicenceStopsTheRelease(t *testing.T) {
	root := t.TempDir()
	check(t, write(filepath.Join(root, "sub", "license.go"), []byte("package sub")))
	_, err := component{name: "example.com/bare v1.0.0", root: root}.notices([]string{filepath.Join(root, "sub")})
	if err == nil || !strings.Contains(err.Error(), "example.com/bare v1.0.0 has no licence file") {
		t.Errorf("got %v", err)
	}
}
