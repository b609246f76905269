package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/embedding"
)

// vectors holds what it takes to write an endpoint's vectors.
type vectors struct {
	columns []embedding.Config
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
	ctx, stop := context.WithCancel(ctx)
	var keepers sync.WaitGroup
	e.vectors.close = func() {
		stop()
		keepers.Wait()
		reader.Close()
		writer.Close()
	}
	for _, class := range slices.Sorted(maps.Keys(s.Classes)) {
		for _, embed := range s.Classes[class].Embeds {
			column := embedding.Config{Reader: reader, Writer: writer, Class: class, Embed: embed, Embedder: e.embedders[embed.Embedder]}
			e.vectors.columns = append(e.vectors.columns, column)
			if embed.KeepFresh {
				keepers.Go(func() {
					if e.roster.awaitStart(ctx) {
						embedding.KeepFresh(ctx, column, &e.state, e.logger)
					}
				})
			}
		}
	}
	return nil
}
