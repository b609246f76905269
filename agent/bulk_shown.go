package agent

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// What a packedRow and a packedField take beside their text.
	packedRowBytes   = 200
	packedFieldBytes = 72
	// A text of more than longText bytes is kept once, however many rows have it.
	longText = 64
	// Once the texts pass maxShownBytes, further rows lose their old values.
	maxShownBytes = 4 << 20
)

// shownRows keeps thousands of rows for the person who approves, in little memory. It shares none with
// the rows that were loaded.
type shownRows struct {
	rows      []packedRow
	longTexts map[string]string
	textBytes int
}

// A packedRow has its fields apart, as text.
type packedRow struct {
	shownRow
	packed []packedField
}

type packedField struct {
	name, before, after, words string
	compares                   bool
}

func (s *shownRows) add(ctx context.Context, row shownRow) error {
	textBytes := s.textBytes
	packed := make([]packedField, len(row.fields))
	for i, field := range row.fields {
		packed[i] = packedField{name: s.keep(field.name), after: s.keep(field.after.Raw), words: field.words}
		if s.textBytes <= maxShownBytes {
			packed[i].before = s.keep(field.before.Raw)
			packed[i].compares = field.compares
		}
	}
	row.id = s.keep(row.id)
	row.title = s.keep(row.title)
	row.fields = nil
	s.rows = append(s.rows, packedRow{shownRow: row, packed: packed})
	return load.Keep(ctx, load.Arguments, packedRowBytes+len(packed)*packedFieldBytes+s.textBytes-textBytes)
}

func (s *shownRows) keep(text string) string {
	if kept, isKept := s.longTexts[text]; isKept {
		return kept
	}
	kept := strings.Clone(text)
	s.textBytes += len(kept)
	if len(kept) <= longText {
		return kept
	}
	if s.longTexts == nil {
		s.longTexts = map[string]string{}
	}
	s.longTexts[kept] = kept
	return kept
}

func (s *shownRows) all(yield func(shownRow) bool) {
	for _, kept := range s.rows {
		row := kept.shownRow
		for _, field := range kept.packed {
			row.fields = append(row.fields, shownField{
				name:     field.name,
				before:   gjson.Parse(field.before),
				after:    gjson.Parse(field.after),
				compares: field.compares,
				words:    field.words,
			})
		}
		if !yield(row) {
			return
		}
	}
}
