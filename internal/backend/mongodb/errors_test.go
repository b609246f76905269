package mongodb

import (
	"errors"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestAFailedWriteNamesTheWriteOptionAndNothingElse(t *testing.T) {
	client, err := New(Config{URI: "mongodb://127.0.0.1/mongo_uri"})
	if err != nil {
		t.Fatal(err)
	}
	wrong := client.wrongDatabase("class Note")
	const start = `mongodb: database mongo_uri, with the collection prefix "", lacks class Note: check that `
	for option, err := range map[string]error{
		"mongo_uri and": failure(t.Context(), wrong),
		"mongo_write_uri (by default mongo_uri) and": writeFailure(t.Context(), wrong),
	} {
		if cause := fault.Cause(err).Error(); !strings.HasPrefix(cause, start+option) {
			t.Errorf("want %q, got: %s", option, cause)
		}
	}

	outage := writeFailure(t.Context(), errors.New("dial mongo_uri.test: connection refused"))
	if !strings.Contains(outage.Error(), "cannot be reached") {
		t.Errorf("an outage passes for a mistake in the URI: %v", outage)
	}
	if err := writeFailure(t.Context(), nil); err != nil {
		t.Errorf("success gives %v", err)
	}
}
