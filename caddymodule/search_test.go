package caddymodule

const anEmbed = "embed body {; into v; embedder local; }; "

func inSearchable(settings, lines string) string {
	return inHandler(sensible + aDatabase + anEmbedder + settings + "class Note {; " + lines + "; }")
}

func init() {
	mistakes = append(mistakes, []struct{ caddyfile, want string }{
		{inSearchable("", "!searchable"), "searchable needs an embed"},
		{inSearchable("", anEmbed+"!searchable w"), "must name the vector"},
		{inSearchable("", anEmbed+"embed title {; into w; embedder local; }; !searchable"), "must name the vector"},
		{inSearchable("", anEmbed+"!searchable {; index hnsw; }"), "use auto, embedded or atlas"},
		{inSearchable("", anEmbed+"!searchable {; index embedded mine; }"), "has no name"},
		{inSearchable("", anEmbed+"!searchable {; similarity dot; }"), "use cosine, euclidean or dotProduct"},
		{inSearchable("", anEmbed+"searchable {; !chunker sentence; }"), "Did you mean: sentences?"},
		{
			inSearchable("reranker judge voyage {; api_key k; model m; }; ", anEmbed+"!searchable {; rerank juge; }"),
			"Did you mean: judge?",
		},
		{
			inSearchable("!reranker a.b voyage {; api_key k; model m; }; ", anEmbed+"searchable {; rerank judge; }"),
			"a name has only letters",
		},
		{inHandler(sensible + "!reranker r openai"), "one of cohere, voyage"},
		{inHandler(sensible + "!reranker r cohere {; api_key k; }"), "model is required"},
		{inHandler(sensible + "!reranker r cohere {; model m; }"), "api_key is required"},
		{inMaster("!embed_budget -1"), "embed_budget"},
	}...)
}
