package caddymodule

import (
	"cmp"
	"context"
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/embedding"
)

// vectors holds what it takes to write an endpoint's vectors.
type vectors struct {
	jobs *embedding.Jobs
	// close ends the work in the background, and releases the connections.
	close func()
}

// provisionVectors dials nothing. The work of keep_fresh begins when Caddy has accepted the config.
func (e *endpoint) provisionVectors(ctx context.Context) error {
	s := &e.settings
	if s.MongoURI == "" {
		return nil
	}
	writeURI := cmp.Or(s.MongoWriteURI, s.MongoURI)
	reads, _ := mongodb.DatabaseOf(s.MongoURI) // both were vetted
	if writes, _ := mongodb.DatabaseOf(writeURI); writes != reads {
		return inOption("mongo_write_uri", errors.New("must name the same database as mongo_uri"))
	}
	reader, readerErr := mongodb.New(mongodb.Config{URI: s.MongoURI, CollectionPrefix: s.CollectionPrefix})
	writer, writerErr := mongodb.New(mongodb.Config{URI: writeURI, CollectionPrefix: s.CollectionPrefix})
	if err := cmp.Or(readerErr, writerErr); err != nil {
		return err
	}
	jobs := embedding.NewJobs(embedding.JobsConfig{Reader: reader, Writer: writer, Policy: &s.Policy, Embedders: e.embedders})
	jobs.Start(ctx, e.roster.awaitStart, &e.state, e.logger)
	e.vectors.jobs = jobs
	e.vectors.close = func() {
		jobs.Close()
		reader.Close()
		writer.Close()
	}
	return nil
}
