// Package caddymodule is parse_mcp's Caddy side: the http.handlers.parse_mcp [Handler], its JSON and
// Caddyfile configuration, its guest modules, and its place in Caddy's lifecycle, logs and metrics.
//
// It is the only package that imports Caddy. It describes an endpoint and hands it requests, and
// must not decide what a caller may see: that is for packages agent and security.
//
// Plugins implement [Authenticator], [ToolProvider], [PromptProvider], [Embedder] or [Reranker], and
// may call [Notify]. The other exported types are the JSON configuration.
package caddymodule
