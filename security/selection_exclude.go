package security

import (
	"slices"
	"strings"
)

// cutExclusions parts the keys to keep from those, written "-a", to leave out.
func cutExclusions(keys []string) (kept, excluded []string) {
	for _, key := range keys {
		if path, ok := strings.CutPrefix(key, "-"); ok {
			excluded = append(excluded, path)
		} else {
			kept = append(kept, key)
		}
	}
	return kept, excluded
}

// exclude leaves the value at a dotted path out. Like a key, it includes the members on the way.
func (b *branch) exclude(path string) error {
	segments, err := splitFieldPath(path)
	if err != nil {
		return err
	}
	last := len(segments) - 1
	for depth, segment := range segments[:last] {
		field, err := b.column(segment)
		if err != nil {
			return err
		}
		b, err = b.include(field, path, depth)
		if err != nil {
			return err
		}
	}
	field, err := b.column(segments[last])
	if err != nil {
		return err
	}
	b.keys = slices.DeleteFunc(b.keys, func(name string) bool { return name == field.Name })
	b.drops = append(slices.Clip(b.drops), field.Name)
	return nil
}
