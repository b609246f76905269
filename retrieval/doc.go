// Package retrieval searches a Parse app's rows by meaning, on Atlas or on any MongoDB, and cuts
// what it finds into chunks. It works without Caddy or MCP, and decides no policy: an index only
// suggests rows, and each is then read under the caller's [security.View].
package retrieval
