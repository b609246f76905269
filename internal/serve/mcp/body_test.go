package mcp

import "testing"

func TestOnlyAWeightOfZeroRulesATypeOut(t *testing.T) {
	for header, want := range map[string]accepts{
		"application/json;q=0, text/event-stream":                    {stream: true},
		"application/json, text/event-stream; Q=0.000":               {json: true},
		"application/json; charset=utf-8; q=0, text/event-stream":    {stream: true},
		"application/json; q=0; charset=utf-8, text/event-stream":    {stream: true},
		"application/json;q=0.001, text/event-stream; charset=utf-8": {json: true, stream: true},
		"*/*; q=.2": {json: true, stream: true},
	} {
		if got := parseAccept([]string{header}); got != want {
			t.Errorf("%s: got %+v, want %+v", header, got, want)
		}
	}
}
