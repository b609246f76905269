package stack

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// Client calls Parse Server's REST API with one credential. It shares no code with the product,
// so tests can take its answers as the truth.
type Client struct {
	url    string
	header http.Header
}

// Anonymous returns a client with no credential.
func (p *Parse) Anonymous() Client { return Client{url: p.URL, header: p.clientHeader} }

// As returns a client with a session token. An empty token is anonymous.
func (p *Parse) As(sessionToken string) Client {
	return p.Anonymous().With("X-Parse-Session-Token", sessionToken)
}

// Master returns a client with the master key.
func (p *Parse) Master() Client { return p.Anonymous().With("X-Parse-Master-Key", p.MasterKey) }

// Maintenance returns a client that may also set createdAt and updatedAt, as a Date, on new objects.
func (p *Parse) Maintenance() Client {
	return p.Anonymous().With("X-Parse-Maintenance-Key", p.maintenanceKey)
}

// With returns a client that also sends this header.
func (c Client) With(name, value string) Client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// APIError is a refusal by Parse Server.
type APIError struct {
	// Status is the HTTP status, or 0 for a part of a batch.
	Status  int    `json:"-"`
	Code    int    `json:"code"`
	Message string `json:"error"`
}

func (e *APIError) Error() string {
	return fmt.Sprintf("Parse Server answered %d/%d: %s", e.Status, e.Code, e.Message)
}

// Idle connections are dropped before Node.js drops them, at 5 s, which would fail a POST now and then.
var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: 2 * time.Second}}

// Do sends body as JSON to a path such as "/classes/Post?limit=1", and decodes the answer into out.
// Either may be nil. A refusal is an *APIError.
func (c Client) Do(ctx context.Context, method, path string, body, out any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, &payload)
	if err != nil {
		return err
	}
	req.Header = c.With("Content-Type", "application/json").header
	return send(req, out)
}

func send(req *http.Request, out any) error {
	resp, err := httpClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		refusal := &APIError{Status: resp.StatusCode, Message: string(answer)}
		_ = json.Unmarshal(answer, refusal) // An answer that is not Parse's JSON stays the message.
		return fmt.Errorf("%s %s: %w", req.Method, req.URL.Path, refusal)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(answer, out)
}

// Query selects rows. Keys, Order and Include are comma-separated.
type Query struct {
	// Where is anything that marshals to a Parse filter, json.RawMessage included.
	Where                any
	Keys, Order, Include string
	// Limit defaults to 10,000.
	Limit, Skip int
}

func (q Query) values() (url.Values, error) {
	values := url.Values{"limit": {"10000"}, "skip": {strconv.Itoa(q.Skip)}}
	if q.Limit != 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	for name, value := range map[string]string{"keys": q.Keys, "order": q.Order, "include": q.Include} {
		if value != "" {
			values.Set(name, value)
		}
	}
	if q.Where == nil {
		return values, nil
	}
	where, err := json.Marshal(q.Where)
	values.Set("where", string(where))
	return values, err
}

// Find returns the rows of a class that match.
func (c Client) Find(ctx context.Context, class string, q Query) ([]Object, error) {
	values, err := q.values()
	if err != nil {
		return nil, err
	}
	var answer struct{ Results []Object }
	err = c.Do(ctx, http.MethodGet, "/classes/"+class+"?"+values.Encode(), nil, &answer)
	return answer.Results, err
}

// Count returns how many rows match. A nil filter matches all.
func (c Client) Count(ctx context.Context, class string, where any) (int, error) {
	values, err := Query{Where: where}.values()
	if err != nil {
		return 0, err
	}
	values.Set("count", "1")
	values.Set("limit", "0")
	var answer struct{ Count any }
	err = c.Do(ctx, http.MethodGet, "/classes/"+class+"?"+values.Encode(), nil, &answer)
	count, _ := answer.Count.(float64) // Under pointer permissions, Parse gives [] for an anonymous 0.
	return int(count), err
}

// Get returns one row.
func (c Client) Get(ctx context.Context, class, id string) (Object, error) {
	var row Object
	err := c.Do(ctx, http.MethodGet, "/classes/"+class+"/"+id, nil, &row)
	return row, err
}

// Create saves new rows, in batches, and returns their ids in the same order.
func (c Client) Create(ctx context.Context, class string, rows ...Object) ([]string, error) {
	type request struct {
		Method string `json:"method"`
		Path   string `json:"path"`
		Body   Object `json:"body"`
	}
	ids := make([]string, 0, len(rows))
	for chunk := range slices.Chunk(rows, 50) {
		var batch []request
		for _, row := range chunk {
			batch = append(batch, request{http.MethodPost, "/parse/classes/" + class, row})
		}
		var answers []struct {
			Success struct{ ObjectID string }
			Error   *APIError
		}
		if err := c.Do(ctx, http.MethodPost, "/batch", map[string][]request{"requests": batch}, &answers); err != nil {
			return nil, err
		}
		for _, answer := range answers {
			if answer.Error != nil {
				return nil, fmt.Errorf("creating row %d of %s: %w", len(ids), class, answer.Error)
			}
			ids = append(ids, answer.Success.ObjectID)
		}
	}
	return ids, nil
}

// Update changes fields of one row.
func (c Client) Update(ctx context.Context, class, id string, changes Object) error {
	return c.Do(ctx, http.MethodPut, "/classes/"+class+"/"+id, changes, nil)
}

// Delete removes one row.
func (c Client) Delete(ctx context.Context, class, id string) error {
	return c.Do(ctx, http.MethodDelete, "/classes/"+class+"/"+id, nil, nil)
}
