package security

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestVectorColumnsAreOutsideEveryView(t *testing.T) {
	vectorColumns := []string{"bodyVector", "bodyVectorDigest", "bodyVectorMeta"}
	fields := []Field{{Name: "objectId", Type: TypeString}, {Name: "body", Type: TypeString}}
	before := NewSchema([]Class{{Name: "Article", Fields: fields}})
	after := NewSchema([]Class{{Name: "Article", Fields: append(fields[:2:2],
		Field{Name: "bodyVector", Type: TypeArray}, Field{Name: "bodyVectorDigest", Type: TypeString},
		Field{Name: "bodyVectorMeta", Type: TypeObject})}})
	policy := &Policy{Classes: map[string]ClassPolicy{"Article": {
		Fields: append([]string{"body"}, vectorColumns...),
		Embeds: []Embed{{Fields: []string{"body"}, Into: "body_vector", Embedder: "local"}},
	}}}
	for name, schema := range map[string]*Schema{"no schema": nil, "before the columns exist": before, "after": after} {
		access := policy.For(schema, Principal{Master: true})
		view := mustView(t, access, "Article")
		for _, column := range append(vectorColumns, "body_vector", "body_vector_meta") {
			if _, err := view.Column(column); err == nil || AsError(err).Code != SecurityBlocked {
				t.Errorf("%s: column %s gave %v", name, column, err)
			}
		}
		row := `{"__type":"Object","className":"Article","objectId":"a","body":"hi","bodyVector":[1],` +
			`"bodyVectorDigest":"d","bodyVectorMeta":{}}`
		shaped := string(access.Shape(json.RawMessage(row)))
		if strings.Contains(shaped, "bodyVector") || !strings.Contains(shaped, "hi") {
			t.Errorf("%s: shaped as %s", name, shaped)
		}
	}
}

func TestEmbedCannotOverwriteAColumnInUse(t *testing.T) {
	embed := func(into string, fields ...string) Embed { return Embed{Fields: fields, Into: into, Embedder: "local"} }
	for _, embeds := range [][]Embed{
		{embed("body", "title", "body")},
		{embed("bodyText", "body_text")},
		{embed("page", "pageMeta")},
		{embed("updatedAt", "body")},
		{embed("org", "body")},
		{embed("vector", "title"), embed("vector", "body")},
		{embed("title", "body"), embed("vector", "title")},
	} {
		err := ClassPolicy{TenantScope: "org", Embeds: embeds}.Validate("Article")
		if err == nil || !strings.Contains(err.Error(), "would overwrite") {
			t.Errorf("%+v: %v", embeds, err)
		}
	}
	apart := ClassPolicy{Embeds: []Embed{embed("a", "title"), embed("b", "title", "body")}}
	if err := apart.Validate("Article"); err != nil {
		t.Error(err)
	}
}
