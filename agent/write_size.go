package agent

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// What a change takes for each value in a list or Object, and for each different path in it.
	treeValueBytes = 400
	treePathBytes  = 600
	// maxTreeDepth is where a change stops taking values apart.
	maxTreeDepth = 256
	// Past maxKnownPaths, each further path counts whenever it is met.
	maxKnownPaths = 1000
	// maxUnseenTree bounds a value that a change edits without having read it.
	maxUnseenTree = 8 << 20
)

// keepData counts what a row's new lists and Objects take beyond their [load.ParsedSize], which has counted.
func (p *planner) keepData(ctx context.Context, data json.RawMessage) error {
	size := 0
	for _, value := range gjson.ParseBytes(data).ForEach {
		size += max(treeSize(value)-load.ParsedSize(value.Raw), 0)
	}
	return p.keepTree(ctx, load.Arguments, size)
}

func (p *planner) keepTree(ctx context.Context, use load.Use, size int) error {
	if err := load.Keep(ctx, use, size); err != nil {
		return err
	}
	p.treeBytes += size
	return nil
}

// isTooLargeUnseen reports whether the journal must do without a stored value that the caller was not shown,
// and that so has not counted. A refusal would tell them its size.
func isTooLargeUnseen(row *loadedRow, column string, stored gjson.Result) bool {
	return !gjson.GetBytes(row.shown, column).Exists() && treeSize(stored) > maxUnseenTree
}

// fitsUndo counts the values that an undo compares. If they are too large even when their row is checked
// alone, it returns false, so that the other rows can still be restored.
func (p *planner) fitsUndo(trees *load.Hold, current, before gjson.Result) (bool, error) {
	err := trees.Cover(max(treeSize(current), treeSize(before)))
	if isTooLarge(err) && len(p.loaded) == 1 {
		return false, nil
	}
	return err == nil, err
}

// isTooLarge tells a want of memory that no wait would mend.
func isTooLarge(err error) bool {
	return fault.LimitOf(err) == fault.LimitMemory && fault.AsError(err).RetryAfter == 0
}

// treeSize returns the memory in which a change takes a list or Object apart.
func treeSize(value gjson.Result) int {
	if value.Type != gjson.JSON {
		return 0
	}
	return knownPaths{}.sizeOf(value, 0, 0)
}

// A treePath is a key below the path of some number. The members of a list have no key, and so share one.
type treePath struct {
	parent int
	key    string
}

// knownPaths numbers the paths that have been counted, from 1.
type knownPaths map[treePath]int

// unknownPath is the number of those that there was no room for.
const unknownPath = -1

func (known knownPaths) sizeOf(value gjson.Result, parent, depth int) int {
	if value.Type != gjson.JSON || depth == maxTreeDepth {
		return 0
	}
	// Each level has a copy of the text below it.
	size := len(value.Raw)
	for key, inner := range value.ForEach {
		path, isNew := known.add(treePath{parent: parent, key: key.Str})
		if isNew {
			size += treePathBytes
		}
		size += treeValueBytes + known.sizeOf(inner, path, depth+1)
	}
	return size
}

func (known knownPaths) add(path treePath) (number int, isNew bool) {
	if number, isKnown := known[path]; isKnown {
		return number, false
	}
	if len(known) == maxKnownPaths {
		return unknownPath, true
	}
	number = len(known) + 1
	known[path] = number
	return number, true
}
