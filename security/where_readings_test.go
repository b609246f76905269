package security

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestNoSpellingTestsABlankedID(t *testing.T) {
	view := mustView(t, testPolicy.For(testSchema(t, ""), member1), "Order")
	spellings := []string{
		`{"__type": "ObjectId('Pointer')", "className": "ObjectId('Card')", "objectId": "k"}`,
		`{"__type": "ObjectId('Pointer')", "className": {"$oid": "Card"}, "objectId": "k"}`,
		`{"__type": "ObjectId('Pointer')", "className": "NumberLong(Card)", "objectId": "ObjectId('k')"}`,
		`{"__type": "x", "className": "x", "objectId": "k", "__type": "Pointer", "className": "Card"}`,
		`{"__type": "Pointer", "className": "Order", "objectId": "k", "className": "Card"}`,
		`{"className": "Card$k", "__redacted": true}`,
		`{"objectId": "k"}`, `"ObjectId('Card$k')"`, `"ObjectId('k')"`, `"'Card$k"`,
	}
	places := []string{
		`{"tags": %s}`, `{"meta.card": %s}`, `{"meta": {"card": %s}}`, `{"tags": {"card": %s}}`, `{"tags": [%s]}`,
		`{"tags": {"$all": [%s]}}`, `{"tags": {"$nin": [%s]}}`, `{"tags": {"$elemMatch": %s}}`,
		`{"tags": {"$elemMatch": {"$eq": %s}}}`, `{"tags": {"$elemMatch": {"card": %s}}}`,
		`{"meta.card": {"$containedBy": [%s]}}`,
	}
	for _, place := range places {
		for _, spelling := range spellings {
			where := fmt.Sprintf(place, spelling)
			filter, err := view.Where(json.RawMessage(where))
			if err != nil {
				continue
			}
			matches := matcherOf(t, filter)
			if matches(withCard("k")) != matches(withCard("other")) {
				t.Errorf("%s tells one blanked pointer from another", where)
			}
			if matches(`{"tags": ["Card$k$1"]}`) != matches(`{"tags": ["Card$other$1"]}`) {
				t.Errorf("%s tells one blanked text from another", where)
			}
		}
	}
}
