package caddymodule

func inFunction(body string) string {
	return inHandler(sensible + "function f {; permission write; param doc id:Doc; param n integer; " + body + "; }")
}

func inQuery(body string) string {
	return inHandler(sensible + "mongo_uri mongodb://localhost/app; query q {; class Doc; " + body + "; }")
}

func init() {
	mistakes = append(mistakes, []struct{ caddyfile, want string }{
		{inHandler(sensible + "!function f"), "permission: is required"},
		{inHandler(sensible + "!function get_object {; permission write; }"), "taken"},
		{inHandler(sensible + "!query lean {; class Doc; }"), "taken"},
		{inHandler(sensible + "function f {; permission write; }; !query f {; class Doc; }"), "taken"},
		{inHandler(sensible + "!function a-b {; permission write; }"), "starts with a letter"},
		{inFunction("!calls a/b"), "a name holds"},
		{inFunction("!instance"), "unknown option"},
		{inFunction("!param p text"), "is not one of"},
		{inFunction("!param dry_run boolean"), "reserved"},
		{inFunction("!param idempotency_key string"), "reserved"},
		{inFunction("!param p string {; send_as n; }"), "another argument"},
		{inFunction("param p integer {; !default 1.5; }"), "whole number"},
		{inFunction("param p date {; !default `last month`; }"), "one date"},
		{inFunction("param p string {; values a b; !default c; }"), "takes only a, b"},
		{inFunction("param p string {; required; !default c; }"), "keep one"},
		{inFunction("param p boolean {; !values true; }"), "only for a string"},
		{inFunction("!bind n 1"), "another argument"},
		{inFunction("!bind _MasterKey HUSH"), "reserved"},
		{inFunction("!bind a {param.dok.title}"), "Did you mean: doc"},
		{inFunction("!bind a {param.n.title}"), "needs the type id:<class>"},
		{inFunction("!bind a {param.doc.sessionToken}"), "never shown"},
		{inFunction("!bind a {parse_mcp.session_token}"), "only in a header"},
		{inFunction("!bind a HUSH-{parse_mcp.user_id}"), "whole value"},
		{inFunction("!bind a {header.X-User}"), "unknown placeholder"},
		{inFunction("!header X-Parse-Master-Key HUSH"), "only the server"},
		{inFunction("!header x_parse_session_token HUSH"), "only the server"},
		{inFunction("!header Content-Length 1"), "only the server"},
		{inFunction("!header X-Key: HUSH"), "no colon"},
		{inFunction("!header X-Key \"HUSH\nX-Other: 1\""), "one line"},
		{inFunction("!header X-Key {param.n}"), "unknown placeholder"},
		{inFunction("header X-Key a; !header x-key b"), "twice"},
		{inFunction("!returns _Hooks"), "internal"},
		{inFunction("!returns Doc rows[0]"), "not a path"},
		{inFunction("!result_fields a..b"), "not a path"},
		{inClass("method m {; permission write; instance; !bind objectId a; }"), "another argument"},
		{inHandler(sensible + "!query q"), "class: is required"},
		{inHandler(sensible + "query q {; class Doc; !pipeline `[{\"$count\": \"n\"}]`; }"), "mongo_uri"},
		{inQuery("limit 5; !pipeline `[{\"$count\": \"n\"}]`"), "cannot go with"},
		{inQuery("!where `{a}`"), "not JSON"},
		{inQuery("!where `{\"a\": \"{param.a}\"}`"), "names no param"},
		{inQuery("!where `{\"a\": \"{parse_mcp.session_token}\"}`"), "only in a header"},
		{inQuery("!param a string"), "would be ignored"},
		{inQuery("!param cursor string"), "reserved"},
		{inQuery("param a string; !order {param.a}"), "only be a value"},
		{inQuery("param a string; !pipeline `[{\"$set\": {\"a\": \"{param.a}\"}}]`"), "make it required"},
		{inQuery("!limit 1001"), "from 1 to 1000"},
	}...)
}
