package security

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

func TestAnotherTimeMovesACallersDatesAndNotTheOperators(t *testing.T) {
	recent := json.RawMessage(`{"createdAt": {"$gte": "3 days ago"}}`)
	policy := &Policy{Classes: map[string]ClassPolicy{"Note": {CanonicalFilter: recent}}}
	access := policy.For(nil, Principal{Master: true})
	present, err := access.View("Note", Find)
	if err != nil {
		t.Fatal(err)
	}
	moved := present.AsOf(time.Date(2001, 1, 4, 0, 0, 0, 0, time.UTC))
	// A sub-query gets its View this way.
	second, err := moved.Access().View("Note", Find)
	if err != nil || !reflect.DeepEqual(second.Narrowing(), present.Narrowing()) {
		t.Errorf("the policy became %v, %v", second, err)
	}
	where, err := second.Where(recent)
	if err != nil || !matcherOf(t, where)(`{"createdAt": "2001-01-02T00:00:00.000Z"}`) {
		t.Errorf("the caller's filter is %v, %v", where, err)
	}
	fixed := json.RawMessage(`{"createdAt": {"$gte": "2025-01-01"}}`)
	if !present.DependsOnTime(recent, where) || present.DependsOnTime(fixed, where) {
		t.Error("a relative date was not told from a fixed one")
	}
}
