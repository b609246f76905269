package agent

import (
	"slices"
	"testing"
)

func TestARowWithNoTitleIsToldByItsTexts(t *testing.T) {
	row := &loadedRow{shown: []byte(`{"objectId": "a", "createdAt": "2025-01-01T00:00:00.000Z", "status": "open",
		"fee": 20, "pet": "Rex", "note": "", "reason": "Limping", "room": "B", "vet": "Kim"}`)}
	edited := []shownField{{name: "status"}}
	want := []string{"The row with pet “Rex”, reason “Limping”, room “B”"}
	if got := whichRow(row, shownRow{fields: edited}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := whichRow(row, shownRow{title: "Visit", fields: edited}); got != nil {
		t.Errorf("a row with a title got %q", got)
	}
}
