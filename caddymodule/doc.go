// Package caddymodule is parse_mcp's Caddy side: the http.handlers.parse_mcp [Handler], its JSON
// and Caddyfile configuration, its life across reloads, and the choice of an agent for each request.
//
// It is the only package that imports Caddy. It decides who is calling, never what they may see:
// that is for packages agent and security. To add a way of telling who is calling, implement
// [Authenticator].
package caddymodule
