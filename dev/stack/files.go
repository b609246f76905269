package stack

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
)

// Upload stores a file, and returns the value that a File column takes for it.
func (c Client) Upload(ctx context.Context, name string, data []byte) (Object, error) {
	address := c.url + "/files/" + url.PathEscape(name)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	req.Header = c.With("Content-Type", "application/octet-stream").header
	file := Object{"__type": "File"}
	return file, send(req, &file)
}
