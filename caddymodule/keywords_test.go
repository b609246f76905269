package caddymodule

func init() {
	inClass := func(settings, body string) string {
		return inHandler(sensible + settings + "class Note {; " + body + "; }")
	}
	mistakes = append(mistakes, []struct{ caddyfile, want string }{
		{inClass("", "!text_search body"), "needs the handler's mongo_uri"},
		{inClass(aDatabase, "!text_search"), "<field>..."},
		{inClass(aDatabase, "text_search body {; !language englsh; }"), "Did you mean: english"},
		{inClass(aDatabase, "!text_search body {; index lucene; }"), "use auto, embedded or atlas"},
	}...)
}
