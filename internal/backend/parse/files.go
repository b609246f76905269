package parse

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Upload stores a file, and returns the name that Parse Server has given it. It changes no row, so it
// is not among the [Effects].
func (r Reader) Upload(ctx context.Context, name, mediaType string, data []byte) (string, error) {
	address := r.client.config.ServerURL + "/files/" + url.PathEscape(name)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", mediaType)
	var stored struct {
		Name string `json:"name"`
	}
	answer, err := r.client.exchange(request, r.as, into(&stored))
	switch {
	case answer != nil && answer.status == http.StatusRequestEntityTooLarge:
		return "", fault.Errorf(fault.InvalidArgument, "It is larger than Parse Server's maxUploadSize.")
	case err == nil && stored.Name == "":
		return "", fault.ParseServer.Outage(errors.New("parse server: the reply to an upload names no file"))
	}
	return stored.Name, err
}

// HasFile reports whether a file is stored under the name.
func (r Reader) HasFile(ctx context.Context, name string) (bool, error) {
	config := r.client.config
	address := config.ServerURL + "/files/" + url.PathEscape(config.AppID) + "/" + url.PathEscape(name)
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, address, http.NoBody)
	if err != nil {
		return false, err
	}
	answer, err := r.client.exchange(request, r.as, func(io.Reader) error { return nil })
	switch {
	case answer == nil:
		return err == nil, err
	case answer.status == http.StatusNotFound:
		return false, nil
	case answer.status == http.StatusForbidden, answer.status == http.StatusBadRequest:
		return false, fault.Errorf(fault.PermissionDenied,
			"Parse Server does not let you download that file, so its name cannot be written.")
	}
	return false, err
}
