package oauth

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// A pending question's preview is stored apart from it: compressed JSON of the Preview, and then of each row.
const (
	// maxValuesSize bounds the raw values beside a preview's lines, which say how much they leave out.
	maxValuesSize = 32 << 10
	// A preview of up to smallPreview needs no block. The blocks bound what the larger ones take of the store.
	smallPreview   = 32 << 10
	maxPreviewSize = 4 << 20
	blockSize      = 256 << 10
	blockPool      = "oauth:v1:preview-blocks"
)

// blockShares says how full the pool may be for a user who holds up to so many blocks. The more a user
// holds, the more is kept for others.
var blockShares = []struct{ own, all int }{{own: 4, all: 128}, {own: 8, all: 96}, {own: 32, all: 64}}

var errPreviewTooLarge = errors.New("the change is too large to show on a page; change fewer rows at once")

func previewKey(q *question) string { return "oauth:v1:preview:" + q.Slots.ID }

func blockName(q *question, i int) string { return q.Slots.ID + ":" + strconv.Itoa(i) }

func (s *Server) ownBlockPool(q *question) string {
	return blockPool + ":" + s.sealer.name("user", q.User)
}

// holdBlock gives a question one more block.
func (s *Server) holdBlock(ctx context.Context, q *question) error {
	for _, share := range blockShares {
		own, all := store.Pool{Name: s.ownBlockPool(q), Limit: share.own}, store.Pool{Name: blockPool, Limit: share.all}
		held, err := store.HoldAll(ctx, s.state.Store, blockName(q, q.Blocks), q.Timeout, own, all)
		if err != nil {
			return err
		}
		if held {
			q.Blocks++
			return nil
		}
	}
	return errTooManyQuestions
}

// storePreview sets q.Blocks, also if it fails.
func (s *Server) storePreview(ctx context.Context, q *question, asked preview.Question) error {
	packed, err := packPreview(asked)
	if err != nil {
		return err
	}
	sealed := s.sealer.sealBytes(asPreview, packed)
	for len(sealed) > smallPreview && q.Blocks*blockSize < len(sealed) {
		if err := s.holdBlock(ctx, q); err != nil {
			return err
		}
	}
	return s.state.Store.Set(ctx, previewKey(q), []byte(sealed), q.Timeout)
}

func packPreview(asked preview.Question) ([]byte, error) {
	if len(asked.Preview.Values) > maxValuesSize {
		asked.Preview.Values = nil
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	encoder := json.NewEncoder(compressor)
	if err := encoder.Encode(asked.Preview); err != nil {
		return nil, err
	}
	if asked.Rows != nil {
		for row := range asked.Rows {
			if err := encoder.Encode(row); err != nil {
				return nil, err
			}
			if packed.Len() > maxPreviewSize {
				return nil, errPreviewTooLarge
			}
		}
	}
	err := compressor.Close()
	return packed.Bytes(), err
}

// dropPreview may fail without harm, since all of it expires by itself.
func (s *Server) dropPreview(ctx context.Context, q *question) {
	_ = s.state.Store.Set(ctx, previewKey(q), nil, time.Millisecond)
	for i := range q.Blocks {
		_ = store.ReleaseAll(ctx, s.state.Store, blockName(q, i), s.ownBlockPool(q), blockPool)
	}
}

var errPreviewGone = errors.New("the preview of a pending approval is gone")

// loadPreview unpacks the rows only as they are read, which can be done once.
func (s *Server) loadPreview(ctx context.Context, q *question) (preview.Preview, iter.Seq[preview.Row], error) {
	var shown preview.Preview
	if q.Message != "" {
		return preview.FromMessage(q.Message, []byte(q.Preview)), nil, nil
	}
	sealed, _, err := s.state.Store.Get(ctx, previewKey(q))
	if err != nil {
		return shown, nil, err
	}
	packed, opened := s.sealer.openBytes(asPreview, string(sealed))
	if !opened {
		return shown, nil, errPreviewGone
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return shown, nil, err
	}
	decoder := json.NewDecoder(unpacked)
	err = decoder.Decode(&shown)
	return shown, func(yield func(preview.Row) bool) {
		for {
			var row preview.Row
			err := decoder.Decode(&row) // sealed, so it can only be the end
			if err != nil || !yield(row) {
				return
			}
		}
	}, err
}
