package harness

import (
	"encoding/json"
	"testing"
)

// Result is a tool's answer.
type Result struct {
	// Text is the result as JSON, or the error message.
	Text       string
	Structured json.RawMessage
	IsError    bool
	Cancelled  bool
	// Code, RetryAfter and Details describe an error.
	Code       string
	RetryAfter float64
	Details    Details
}

// Details says more about a refusal.
type Details struct {
	Kind             string   `json:"kind"`
	DeniedField      string   `json:"denied_field"`
	AllowedFields    []string `json:"allowed_fields"`
	SuggestedRewrite string   `json:"suggested_rewrite"`
}

// UnmarshalJSON reads the result of tools/call.
func (r *Result) UnmarshalJSON(data []byte) error {
	var wire struct {
		Content            []struct{ Text string }
		StructuredContent  json.RawMessage
		IsError, Cancelled bool
		Meta               struct {
			Code       string  `json:"parse.error_code"`
			RetryAfter float64 `json:"parse.retry_after"`
			Details    Details `json:"parse.details"`
		} `json:"_meta"`
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*r = Result{
		Structured: wire.StructuredContent, IsError: wire.IsError, Cancelled: wire.Cancelled,
		Code: wire.Meta.Code, RetryAfter: wire.Meta.RetryAfter, Details: wire.Meta.Details,
	}
	for _, part := range wire.Content {
		r.Text += part.Text
	}
	return nil
}

// Decode decodes a successful result, and ends the test if the tool failed.
func (r Result) Decode(tb testing.TB, into any) {
	tb.Helper()
	if r.IsError {
		tb.Fatalf("the tool failed with %s: %s", r.Code, r.Text)
	}
	if err := json.Unmarshal([]byte(r.Text), into); err != nil {
		tb.Fatalf("decoding %s: %v", r.Text, err)
	}
}

// WantError ends the test unless the tool failed with this parse.error_code.
func (r Result) WantError(tb testing.TB, code string) {
	tb.Helper()
	if !r.IsError || r.Code != code {
		tb.Fatalf("want error %s, got isError=%t, code %q: %s", code, r.IsError, r.Code, r.Text)
	}
}
