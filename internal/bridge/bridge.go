// Package bridge lets this module call functions that its public packages do not export. Each is
// set once, as its package starts. They are untyped because this package must import neither side.
package bridge

// Package agent sets these, and package assemble calls them.
var (
	// BackendConfig is a func(agent.Config) backend.Config.
	BackendConfig any
	// NewApp is a func(agent.Config, *backend.Backend) (*agent.App, error).
	NewApp any
	// AppRetriever is a func(*agent.App) *retrieval.Retriever.
	AppRetriever any
	// AppJournal is a func(*agent.App) *journal.Journal.
	AppJournal any
	// QuestionOf is a func(agent.Proposal) preview.Question.
	QuestionOf any
)

// NewRetriever is a func(retrieval.Config, *backend.Backend) (*retrieval.Retriever, error). Package
// retrieval sets it, and package agent calls it.
var NewRetriever any
