package oauth

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// A statusError is an answer other than 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprintf("HTTP %d", int(e)) }

func getJSON(ctx context.Context, client *http.Client, address string, limit int64, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusError(response.StatusCode)
	}
	return readJSON(http.MaxBytesReader(nil, response.Body, limit), into)
}

// readJSON reads to the end, so that text after the value is an error.
func readJSON(from io.Reader, into any) error {
	body, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
