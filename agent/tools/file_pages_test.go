package tools

import (
	"slices"
	"testing"
)

func FuzzPages(f *testing.F) {
	for _, seed := range []string{`3`, `"2-5"`, `"7-"`, `"9, 1-2,2"`, `[1,"4-6"]`, `"0"`, `"2147483647,1-"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		ranges, err := parsePages([]byte(written))
		if err != nil {
			return
		}
		end := -1
		for _, pages := range ranges {
			if pages.first-1 <= end || pages.last < pages.first {
				t.Fatalf("%q gives %v", written, ranges)
			}
			end = pages.last
		}
		again, err := parsePages([]byte(ranges.String()))
		if err != nil || len(ranges) == 0 || !slices.Equal(again, ranges) {
			t.Errorf("%q gives %v, and that gives %v (%v)", written, ranges, again, err)
		}
	})
}
