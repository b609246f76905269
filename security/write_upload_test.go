package security

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzUpload(f *testing.F) {
	for _, seed := range []string{
		`{"name":"a.txt","text":"a"}`, `{"name":"a b.png","base64":"YQ==\n"}`, `{"name":"../a","text":"a"}`, `"a.txt"`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		upload, err := ReadUpload(Field{Name: "doc", Type: TypeFile}, gjson.Parse(value))
		if err != nil || upload == nil {
			return
		}
		leavesRoute := strings.ContainsAny(upload.Name, "/\\?#%\n") || strings.HasPrefix(upload.Name, ".")
		if len(upload.Data) == 0 || leavesRoute {
			t.Errorf("%s gives %+v", value, upload)
		}
	})
}
