package main

import "testing"

func TestWrongRepliesAreCaught(t *testing.T) {
	page := question{texts: []string{subject(2), subject(1)}, rows: 2}
	total := question{texts: []string{"857"}}
	both := subject(2) + " " + subject(1)
	for _, test := range []struct {
		name     string
		question question
		reply    string
		right    bool
	}{
		{"rows", page, both, true},
		{"rows as text and structure", page, both + `"structuredContent"` + both, true},
		{"another order", page, subject(1) + " " + subject(2), false},
		{"a row too few", page, subject(2), false},
		{"a row too many", page, both + " " + subject(3), false},
		{"another row", page, subject(2) + " " + subject(3), false},
		{"a count", total, `{"id":1857,"count":857}`, true},
		{"a longer number", total, `{"count":8570,"id":1857}`, false},
		{"an error", total, `{"isError":true}`, false},
	} {
		if err := test.question.check([]byte(test.reply)); (err == nil) != test.right {
			t.Errorf("%s: got %v", test.name, err)
		}
	}
}

func TestAUserMayReadThreeTicketsInTen(t *testing.T) {
	if got := len(usualSize.questions(get, false)); got != usualSize.tickets*3/10 {
		t.Errorf("%d of %d", got, usualSize.tickets)
	}
}
