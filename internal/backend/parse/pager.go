package parse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxPageRows = 1000

// pager reads the rows of one query, in as many requests as that takes.
type pager struct {
	client *Client
	as     Credential
	class  string
	where  clause
	params url.Values
	// byID marks an order by objectId alone. Later pages then start after the last id, which is
	// faster than skipping and does not slip when rows are deleted meanwhile.
	byID bool
}

// each yields up to limit rows, until yield returns false.
func (p pager) each(ctx context.Context, skip, limit int, yield func(security.Row) bool) error {
	// A row can come twice when a trigger drops rows, or others are added, between two pages.
	seen := map[string]bool{}
	where, spare := p.where, 0
	for len(seen) < limit {
		asked, before := min(limit-len(seen)+spare, maxPageRows), len(seen)
		got, last, stopped := 0, security.Row(""), false
		err := p.page(ctx, where, skip, asked, func(row security.Row) bool {
			got, last = got+1, row
			if id := row.ID(); !seen[id] {
				stopped = len(seen) == limit || !yield(row)
				seen[id] = true
			}
			return !stopped
		})
		if err != nil || stopped || len(seen) == before {
			return err
		}
		if clamped := p.client.mayBeClamped(got); got < asked && passedATrigger(last) {
			spare = maxPageRows
		} else if got < asked && !clamped {
			return nil
		}
		skip += got
		if p.byID {
			where, skip = conjoin([]clause{p.where, {"objectId": clause{"$gt": last.ID()}}}), 0
		}
	}
	return nil
}

// passedATrigger reports whether an afterFind saw the row, and so may have dropped others.
func passedATrigger(row security.Row) bool { return gjson.Get(string(row), "className").Exists() }

// mayBeClamped reports whether a short page could be the work of Parse's maxLimit, which cuts
// replies without a word. It cannot be, once the server has sent a longer one.
func (c *Client) mayBeClamped(rows int) bool {
	for {
		largest := c.largestPage.Load()
		if int64(rows) < largest {
			return false
		}
		if c.largestPage.CompareAndSwap(largest, int64(rows)) {
			return true
		}
	}
}

func (p pager) page(ctx context.Context, where clause, skip, limit int, yield func(security.Row) bool) error {
	params := maps.Clone(p.params)
	params.Set("limit", strconv.Itoa(limit))
	if skip > 0 {
		params.Set("skip", strconv.Itoa(skip))
	}
	if err := setWhere(params, where); err != nil {
		return err
	}
	return p.client.read(ctx, p.as, "/classes/"+p.class, params, func(body io.Reader) error { return streamRows(body, yield) })
}

func setWhere(params url.Values, where clause) error {
	encoded, err := json.Marshal(where)
	params.Set("where", string(encoded))
	return err
}

// streamRows reads {"results":[…]} a row at a time, so that a result limit stops the read.
func streamRows(body io.Reader, yield func(security.Row) bool) error {
	bounded := &boundedReader{body, maxValueBytes}
	decoder := json.NewDecoder(bounded)
	if err := expect(decoder, json.Delim('{'), "results", json.Delim('[')); err != nil {
		return err
	}
	var row json.RawMessage
	for decoder.More() {
		if err := decoder.Decode(&row); err != nil {
			return err
		}
		if row[0] != '{' {
			return errors.New("a result is not a row")
		}
		if !yield(security.Row(row)) {
			return nil
		}
		bounded.left = maxValueBytes
	}
	if err := expect(decoder, json.Delim(']')); err != nil {
		return err
	}
	// Reading to the end frees the connection for the next request.
	_, err := io.Copy(io.Discard, bounded)
	return err
}

func expect(decoder *json.Decoder, tokens ...json.Token) error {
	for _, want := range tokens {
		got, err := decoder.Token()
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("the reply is not a list of results: %v is missing", want)
		}
	}
	return nil
}
