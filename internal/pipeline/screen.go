package pipeline

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxStages     = 20
	maxDepth      = 20
	maxRegexBytes = 512
	maxSources    = 10
)

var blockedOperators = strings.Fields(`$where $function $accumulator $out $merge $collMod $createIndex $dropIndex
	$planCacheSetFilter $planCacheClear $meta`)

// screen applies the limits that hold wherever something sits, before anything is interpreted.
func screen(value gjson.Result, depth int) error {
	if value.Type != gjson.JSON {
		return nil
	}
	if depth > maxDepth {
		return blocked("The pipeline is nested more than %d deep.", maxDepth)
	}
	for key, child := range value.ForEach {
		if slices.Contains(blockedOperators, key.Str) {
			return blocked("Operator %s is blocked.", key.Str)
		}
		if (key.Str == "$regex" || key.Str == "regex") && len(child.Str) > maxRegexBytes {
			return blocked("A pattern is longer than %d bytes.", maxRegexBytes)
		}
		if strings.ContainsRune(key.Str, 0) {
			return invalid("A key cannot hold a NUL character.")
		}
		if err := screen(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
