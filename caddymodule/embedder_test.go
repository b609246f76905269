package caddymodule

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	aDatabase  = "mongo_uri mongodb://localhost/app; "
	anEmbedder = "embedder local openai {; url http://127.0.0.1:1/v1; model m; dimensions 2; }; "
)

func inEmbedder(body string) string {
	return inHandler(sensible + "!embedder e openai {; " + body + "; }")
}

func inEmbed(settings, body string) string {
	return inHandler(sensible + settings + "class Note {; !embed body {; " + body + "; }; }")
}

func init() {
	mistakes = append(mistakes, []struct{ caddyfile, want string }{
		{inHandler(sensible + "!embedder e openia"), "Did you mean: openai?"},
		{inEmbedder("api_key k; dimensions 2"), "model is required"},
		{inEmbedder("api_key k; model m"), "dimensions is required"},
		{inEmbedder("api_key k; model m; dimensions 9000"), "from 1 to 8192"},
		{inEmbedder("model m; dimensions 2"), "api_key is required"},
		{inHandler(sensible + "embedder e voyage {; model m; dimensions 2; !url localhost:11434; }"), "whole URL"},
		{inHandler(sensible + "embedder e cohere {; !cost_per_million_tokens $0,10; }"), "plain digits"},
		{inHandler(sensible + "!allowed_llm_endpoints api.example.com"), "whole URL"},
		{inHandler(sensible + "!mongo_write_uri mongodb://localhost/app"), "needs the handler's mongo_uri"},
		{inEmbed(anEmbedder, "into v; embedder local"), "needs the handler's mongo_uri"},
		{inEmbed(aDatabase+anEmbedder, "into v; embedder locl"), "Did you mean: local?"},
		{inEmbed(aDatabase+anEmbedder, "embedder local"), "embed needs into"},
		{inEmbed(aDatabase+anEmbedder, "into body; embedder local"), "would overwrite body"},
	}...)
}

func TestCommandsChooseOneHandler(t *testing.T) {
	const a, b = `{"handler":"parse_mcp","name":"a"}`, `{"handler":"parse_mcp","name":"b"}`
	const unnamed, other = `{"handler":"parse_mcp","app_id":"1"}`, `{"handler":"parse_mcp","app_id":"2"}`
	for _, c := range []struct{ handlers, name, want string }{
		{a + "," + `{"handler":"subroute","routes":[{"handle":[` + a + `]}]}`, "", `{"name":"a"}`},
		{a + "," + b, "b", `{"name":"b"}`},
		{a + "," + unnamed, "default", `{"app_id":"1"}`},
		{a + "," + b, "", "choose one of a, b with --name"},
		{a, "c", "choose one of a"},
		{unnamed + "," + other, "", "give each its own name"},
		{`{"handler":"file_server"}`, "", "no parse_mcp handler"},
	} {
		got, err := chooseHandler(handlersIn(gjson.Parse(`{"handle":[`+c.handlers+`]}`)), c.name)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), c.want) {
			t.Errorf("%s with the name %q: got %s, want %s", c.handlers, c.name, got, c.want)
		}
	}
}
