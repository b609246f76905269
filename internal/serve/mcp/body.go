package mcp

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	typeJSON   = "application/json"
	typeStream = "text/event-stream"

	// bodyTimeout is how long a body may take to arrive.
	bodyTimeout = 20 * time.Second
	// bodyCopies is how many times its size a body takes while it is read and parsed.
	bodyCopies = 3
	// smallBody is the size up to which a body is charged in one step.
	smallBody = 4 << 10
)

// limitBodyTime comes first, because net/http drains the body of a refused request too.
func (x *exchange) limitBodyTime() {
	if x.request.ContentLength != 0 {
		x.readingBody.Store(true)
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
	endBody, err := x.ticket.StartBody(max(r.ContentLength, 0))
	if err != nil {
		return "", err
	}
	defer endBody()
	// A large body counts as it arrives, so that one that is only promised takes nothing.
	declared := int(min(max(r.ContentLength, 0), smallBody))
	if err := x.ticket.Charge(requestBytes + bodyCopies*declared); err != nil {
		return "", err
	}
	body := &chargedReader{reader: http.MaxBytesReader(x.reply.w, r.Body, limit), ticket: x.ticket, paid: declared}
	text, err := io.ReadAll(body)
	if err != nil {
		return "", bodyError(err)
	}
	x.readingBody.Store(false)
	x.setReadDeadline(time.Time{})
	return string(bytes.TrimPrefix(text, []byte("\uFEFF"))), nil
}

// A chargedReader charges a ticket for what it reads beyond what was paid for.
type chargedReader struct {
	reader io.Reader
	ticket *load.Ticket
	paid   int
}

func (c *chargedReader) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	unpaid := n - c.paid
	c.paid = max(-unpaid, 0)
	if unpaid <= 0 {
		return n, err
	}
	if refusal := c.ticket.Charge(bodyCopies * unpaid); refusal != nil {
		return 0, refusal
	}
	return n, err
}

func bodyError(err error) error {
	if fault.LimitOf(err) != "" {
		return err
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(tooLarge.Limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return refusal(http.StatusRequestTimeout, "The body did not arrive within %v.", bodyTimeout)
	}
	return errorf(http.StatusBadRequest, codeParse, "The body could not be read.")
}

func bodyTooLarge(limit int64) error {
	return refusal(http.StatusRequestEntityTooLarge, "The body is over the limit of %d bytes.", limit).
		at(fault.LimitBody)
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
			mediaType, _, hasParameters := strings.Cut(item, ";")
			if hasParameters && hasZeroWeight(item) {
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
func hasZeroWeight(item string) bool {
	_, parameters, _ := mime.ParseMediaType(item) // a malformed one has no weight
	weight, err := strconv.ParseFloat(parameters["q"], 64)
	return err == nil && weight == 0
}
