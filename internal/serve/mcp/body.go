package mcp

import (
	"bytes"
	"errors"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	typeJSON   = "application/json"
	typeStream = "text/event-stream"

	// bodyTimeout is under writeTimeout, because net/http drains a body before it sends a refusal.
	bodyTimeout = 20 * time.Second
	// A body up to this size costs less than its connection does, so it is not counted.
	smallBody = 16 << 10
)

// limitBodyTime comes first, because net/http drains the body of a refused request too.
func (x *exchange) limitBodyTime() {
	if x.request.ContentLength != 0 {
		x.setReadDeadline(time.Now().Add(bodyTimeout))
	}
}

func (x *exchange) setReadDeadline(deadline time.Time) {
	// Every connection that Caddy serves has deadlines; a recorder in memory needs none.
	_ = http.NewResponseController(x.reply.w).SetReadDeadline(deadline)
}

func (x *exchange) readBody() (string, error) {
	r := x.request
	limit := x.settings.MaxBodySize
	if !isJSON(r.Header.Get("Content-Type")) {
		return "", refusal(http.StatusUnsupportedMediaType, "Content-Type must be application/json.")
	}
	if r.ContentLength > limit {
		return "", bodyTooLarge(limit)
	}
	if r.ContentLength < 0 || r.ContentLength > smallBody {
		if !x.server.uploads.tryAcquire(x.settings.MaxConcurrentCalls) {
			return "", tooManyCalls()
		}
		defer x.server.uploads.release()
	}
	buffer := takeBuffer()
	defer releaseBuffer(buffer)
	_, err := buffer.ReadFrom(http.MaxBytesReader(x.reply.w, r.Body, limit))
	if err != nil {
		return "", bodyError(err)
	}
	x.setReadDeadline(time.Time{})
	return string(bytes.TrimPrefix(buffer.Bytes(), []byte("\uFEFF"))), nil
}

func bodyError(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(tooLarge.Limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return refusal(http.StatusRequestTimeout, "The body did not arrive within %v.", bodyTimeout)
	}
	return errorf(http.StatusBadRequest, codeParse, "The body could not be read.")
}

func bodyTooLarge(limit int64) error {
	return refusal(http.StatusRequestEntityTooLarge, "The body is over the limit of %d bytes.", limit)
}

func isJSON(contentType string) bool {
	if contentType == typeJSON {
		return true
	}
	mediaType, _, err := mime.ParseMediaType(contentType)
	return err == nil && mediaType == typeJSON
}

// accepts is what a client can take as a reply.
type accepts struct{ json, stream bool }

func parseAccept(values []string) accepts {
	a := accepts{json: strings.Join(values, "") == ""}
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			mediaType, parameters, _ := strings.Cut(item, ";")
			if hasZeroWeight(parameters) {
				continue
			}
			switch strings.ToLower(strings.TrimSpace(mediaType)) {
			case typeJSON, "application/*":
				a.json = true
			case typeStream, "text/*":
				a.stream = true
			case "*/*":
				a.json, a.stream = true, true
			}
		}
	}
	return a
}

// hasZeroWeight recognises q=0, q=0.0 and so on, with which a client rules a type out.
func hasZeroWeight(parameters string) bool {
	weight, found := strings.CutPrefix(strings.TrimSpace(parameters), "q=")
	return found && strings.Trim(weight, "0.") == ""
}
