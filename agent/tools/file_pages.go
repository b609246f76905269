package tools

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxPageRanges = 50
	// lastPage ends a range that is open, such as "3-".
	lastPage = math.MaxInt32
)

type pageRange struct{ first, last int }

// pageRanges are in order, and neither overlap nor touch.
type pageRanges []pageRange

// pageSpelling lets a number or a list stand for the text, and drops what a person would put in.
var pageSpelling = strings.NewReplacer(`"`, "", "[", "", "]", "", " ", "", "–", "-")

// parsePages reads the likes of 3, "2-5", "7-" and "1,4-6". It gives at least one range.
func parsePages(written json.RawMessage) (pageRanges, error) {
	text := pageSpelling.Replace(string(written))
	if text == "" || text == "null" || text == "all" {
		return pageRanges{{1, lastPage}}, nil
	}
	var ranges pageRanges
	for part := range strings.SplitSeq(text, ",") {
		parsed, isValid := parsePageRange(part)
		if !isValid || len(ranges) == maxPageRanges {
			return nil, invalidArgument(`Argument pages takes up to %d pages or ranges, counted from 1, such as `+
				`"3", "2-5" or "1,4-". %s is not that.`, maxPageRanges, names.Quote(text))
		}
		ranges = append(ranges, parsed)
	}
	slices.SortFunc(ranges, func(a, b pageRange) int { return cmp.Compare(a.first, b.first) })
	merged := ranges[:1]
	for _, next := range ranges[1:] {
		previous := &merged[len(merged)-1]
		if next.first-1 <= previous.last {
			previous.last = max(previous.last, next.last)
		} else {
			merged = append(merged, next)
		}
	}
	return merged, nil
}

func parsePageRange(text string) (pageRange, bool) {
	from, to, isRange := strings.Cut(text, "-")
	switch {
	case !isRange:
		to = from
	case to == "":
		to = strconv.Itoa(lastPage)
	}
	first, firstErr := strconv.ParseInt(from, 10, 32)
	last, lastErr := strconv.ParseInt(to, 10, 32)
	return pageRange{int(first), int(last)}, firstErr == nil && lastErr == nil && 1 <= first && first <= last
}

// within ends the ranges at a document's last page, and refuses one that begins after it.
func (p pageRanges) within(count int) (pageRanges, error) {
	kept := slices.Clone(p)
	for i, asked := range kept {
		if asked.first > count {
			return nil, invalidArgument("There is no page %d: the PDF's last is page %d.", asked.first, count)
		}
		kept[i].last = min(asked.last, count)
	}
	return kept, nil
}

// afterFirst returns the ranges without their first page.
func (p pageRanges) afterFirst() pageRanges {
	if p[0].first == p[0].last {
		return p[1:]
	}
	return append(pageRanges{{p[0].first + 1, p[0].last}}, p[1:]...)
}

func (p pageRanges) String() string {
	parts := make([]string, len(p))
	for i, pages := range p {
		parts[i] = strconv.Itoa(pages.first)
		if pages.last > pages.first {
			parts[i] = fmt.Sprintf("%d-%d", pages.first, pages.last)
		}
	}
	return strings.Join(parts, ",")
}
