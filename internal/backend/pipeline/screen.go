package pipeline

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxStages     = 20
	maxDepth      = 20
	maxRegexBytes = 512
	maxSources    = 10
	maxSubQueries = 10
	// maxKeys bounds the work of compiling, since each new field copies the shape of its document.
	maxKeys     = 2000
	maxKeyBytes = 1024
	// maxPathBytes bounds the keys on the way to a value, which a projection joins into one path.
	maxPathBytes = 2 * maxKeyBytes
)

var blockedOperators = strings.Fields(`$where $function $accumulator $out $merge $collMod $createIndex $dropIndex
	$planCacheSetFilter $planCacheClear $meta`)

// screen applies the limits that hold wherever something sits, before anything is interpreted.
type screen struct{ keys int }

// screened returns a pipeline without Extended JSON's wrappers, if it is within the limits.
func screened(written gjson.Result) (gjson.Result, error) {
	if err := new(screen).check(written, 0, 0); err != nil {
		return gjson.Result{}, err
	}
	unwrapped := extjson.Unwrap(written)
	if unwrapped.Raw == written.Raw {
		return written, nil
	}
	// A wrapper may have held a pattern.
	return unwrapped, new(screen).check(unwrapped, 0, 0)
}

func (s *screen) check(value gjson.Result, depth, pathBytes int) error {
	if pathBytes > maxPathBytes {
		return blocked("Keys that are nested in each other take more than %d bytes.", maxPathBytes)
	}
	if value.Type != gjson.JSON {
		return nil
	}
	if depth > maxDepth {
		return blocked("The pipeline is nested more than %d deep.", maxDepth)
	}
	var seen []string
	for key, child := range value.ForEach {
		if value.IsObject() {
			if slices.Contains(seen, key.Str) {
				return invalid("An object has the key %s twice. Merge the two.", names.Quote(key.Str))
			}
			seen = append(seen, key.Str)
			if err := s.checkMember(key.Str, child); err != nil {
				return err
			}
		}
		if err := s.check(child, depth+1, pathBytes+len(key.Str)); err != nil {
			return err
		}
	}
	return nil
}

func (s *screen) checkMember(key string, value gjson.Result) error {
	s.keys++
	if key == "$unset" {
		s.keys += int(value.Get("#").Num)
	}
	switch {
	case slices.Contains(blockedOperators, key):
		return blocked("Operator %s is blocked.", key)
	case (key == "$regex" || key == "regex") && len(value.Str) > maxRegexBytes:
		return blocked("A pattern is longer than %d bytes.", maxRegexBytes)
	case s.keys > maxKeys:
		return blocked("The pipeline has more than %d keys, with the fields of $unset. "+
			"Use $in with plain values for lists.", maxKeys)
	case len(key) > maxKeyBytes || strings.ContainsRune(key, 0):
		return invalid("A key cannot be longer than %d bytes or hold a NUL character.", maxKeyBytes)
	}
	return nil
}
