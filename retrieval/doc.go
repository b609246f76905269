// Package retrieval searches a Parse app's rows by meaning and by keywords, on Atlas or on any
// MongoDB, and cuts what it finds into chunks. It works without Caddy or MCP, and decides no policy:
// an index only suggests rows, and each is then read under the caller's [security.View].
//
// # For plugins
//
//   - An embedder implements [Embedder], with [Model] and [Purpose], and reports its [Usage] to [Record].
//   - A reranker implements [Reranker], with [Relevance].
//   - A chunker implements [Chunker], with [Window]. It can build on [FixedChunker] or [SentenceChunker].
//   - A tool searches through its agent.Call, which takes a [Query] or a [KeywordQuery] and returns a
//     [Result] or a [KeywordResult].
//
// # For programs
//
// [New], [Config], [Retriever], [Indexes], [Measure] and [Meter] are for a Go program that searches
// without an agent. A plugin needs none of them.
//
// Such a Retriever reads MongoDB alone and never asks Parse Server. So it runs no beforeFind or afterFind
// trigger, and knows of the server's protectedFields option only what the Policy repeats. Give a class
// whose triggers hide anything [security.ReadsREST], which it refuses, and search that through an agent.
package retrieval
