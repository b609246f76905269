// Package assemble builds an App on a Backend that others share, which the public API does not
// offer. It only gives types to the functions in package bridge, and must hold no logic.
package assemble

import (
	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/bridge"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// A signature that drifts fails here, as the program starts.
var (
	backendConfig = bridge.BackendConfig.(func(agent.Config) backend.Config)
	newApp        = bridge.NewApp.(func(agent.Config, *backend.Backend) (*agent.App, error))
	appJournal    = bridge.AppJournal.(func(*agent.App) *journal.Journal)
	appRetriever  = bridge.AppRetriever.(func(*agent.App) *retrieval.Retriever)
	questionOf    = bridge.QuestionOf.(func(agent.Proposal) preview.Question)
)

// BackendConfig describes the Backend that [agent.NewApp] would open.
func BackendConfig(config agent.Config) backend.Config { return backendConfig(config) }

// App is [agent.NewApp] on a Backend that was opened from the same config. Closing the App leaves
// the Backend open.
func App(config agent.Config, on *backend.Backend) (*agent.App, error) { return newApp(config, on) }

// Retriever returns the one that serves an App's searches, or nil if no class can be searched. The
// App closes it.
func Retriever(app *agent.App) *retrieval.Retriever { return appRetriever(app) }

// Question returns a proposal in the form that a page shows.
func Question(proposal agent.Proposal) preview.Question { return questionOf(proposal) }

// Journal returns the one that keeps an App's changes.
func Journal(app *agent.App) *journal.Journal { return appJournal(app) }
