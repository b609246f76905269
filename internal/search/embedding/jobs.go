package embedding

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// JobsConfig is what it takes to write an endpoint's vectors.
type JobsConfig struct {
	// Reader and Writer reach the same database. They belong to the caller, who closes them.
	Reader, Writer *mongodb.Client
	Policy         *security.Policy
	// Embedders holds, by name, those that the policy's classes name.
	Embedders map[string]retrieval.Embedder
}

// Jobs is all the work on one endpoint's vectors. A nil *Jobs has none.
type Jobs struct {
	config JobsConfig
	jobs   []job

	stop    context.CancelFunc // nil until Start
	keepers sync.WaitGroup
}

// A job is one embed option of one class.
type job struct {
	// class is spelled as in the policy.
	class string
	embed security.Embed
}

// NewJobs returns a job for each embed option of the policy. It dials nothing, and must be called
// before the clients are first used.
func NewJobs(config JobsConfig) *Jobs {
	j := &Jobs{config: config}
	for _, class := range slices.Sorted(maps.Keys(config.Policy.Classes)) {
		for _, embed := range config.Policy.Classes[class].Embeds {
			j.jobs = append(j.jobs, job{class: class, embed: embed})
			if embed.KeepFresh {
				// Work in the background must not take connections from callers.
				config.Reader.Reserve(follow.Connections + keeperLanes)
				config.Writer.Reserve(keeperLanes)
			}
		}
	}
	return j
}

// Start does the work of keep_fresh in the background, until the context ends or Close is called.
// Call Start once.
func (j *Jobs) Start(ctx context.Context, shared store.Store, logger *slog.Logger) {
	if j == nil {
		return
	}
	ctx, j.stop = context.WithCancel(ctx)
	for _, job := range j.jobs {
		if !job.embed.KeepFresh {
			continue
		}
		j.keepers.Go(func() { j.keepFresh(ctx, job, shared, logger) })
	}
}

// Close ends the work in the background, and returns once it has ended.
func (j *Jobs) Close() {
	if j == nil || j.stop == nil {
		return
	}
	j.stop()
	j.keepers.Wait()
}
