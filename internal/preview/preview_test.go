package preview

import (
	"reflect"
	"testing"
	"time"
)

func TestTheMessageHasEveryPart(t *testing.T) {
	closed := []Field{{Name: "status", Before: Value{Text: `"open"`}, After: Value{Text: `"closed"`}}}
	previews := map[string]Preview{
		"Close ticket “A” (t1)\n  (Ends it)\n  status: \"open\" → \"closed\"\n  more\nA note\n\n" +
			"This cannot be undone.\nAsked by “Claude”. ": {
			Title: "Close ticket “A”", RowID: "t1", About: "Ends it", Fields: closed, Details: []string{"more"},
			Notes: []string{"A note"}, Final: true, Client: "Claude",
		},
		"Create 1,201 tickets\n  A\n    status: \"open\" → \"closed\"\n  … and 1,200 more\n\n" +
			"Who will be able to read them: only you.\nYou can undo this for 24 hours, " +
			"but not what the app's triggers do in response, such as sending email.\n": {
			Title: "Create 1,201 tickets", Count: 1201, Sample: []Row{{Name: "A", Fields: closed}},
			Readers: "only you", UndoWindow: 24 * time.Hour,
		},
	}
	for body, p := range previews {
		want := "Approve this change?\n\n" + body + "Answer within 5 minutes."
		if got := p.Message(5 * time.Minute); got != want {
			t.Errorf("the message is %q, want %q", got, want)
		}
	}
}

func TestAMessageOfTheFirstFormatIsRead(t *testing.T) {
	previews := map[string]Preview{
		"Approve?\n\n":           {},
		"Approve?\n\n  Delete x": {Title: "  Delete x"},
		"Approve?\n\nRun x\n  a: 1\n  \n    b: 2\nA dry run gave: 3": {
			Title:   "Run x",
			Details: []string{"a: 1", "", "  b: 2"},
			Notes:   []string{"A dry run gave: 3"},
			Values:  []byte(`{"tool":"x"}`),
		},
	}
	for message, p := range previews {
		if got := FromMessage(message, p.Values); !reflect.DeepEqual(got, p) {
			t.Errorf("%q decodes to %+v, want %+v", message, got, p)
		}
	}
}

func TestValuesAreIndented(t *testing.T) {
	cases := map[string]string{
		"":                                     "",
		`{"tool":"delete_object","args":null}`: "{\n  \"tool\": \"delete_object\",\n  \"args\": null\n}\n",
	}
	for values, want := range cases {
		if got := (Preview{Values: []byte(values)}).IndentedValues(); got != want {
			t.Errorf("%q gives %q, want %q", values, got, want)
		}
	}
}

func TestWords(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Words("_User"), "user"},
		{Words("SupportTicket"), "support ticket"},
		{Words("APIKey"), "API key"},
		{Sentence(Words("close_ticket")), "Close ticket"},
		{Counted(1, "Company"), "1 company"},
		{Counted(10_000, "Company"), "10,000 companies"},
		{Counted(2, "Address"), "2 addresses"},
		{Counted(2, "Settings"), "2 settings"},
		{QuoteName("a” b\n\u202e"), `“a\u201d b\n\u202e”`},
		{ClientName(" My\u202e\nApp "), "My App"},
		{InWords(0), "1 second"},
		{InWords(119 * time.Second), "119 seconds"},
		{InWords(299 * time.Second), "4 minutes"},
		{InWords(5*time.Minute - time.Millisecond), "5 minutes"},
		{InWords(7 * 24 * time.Hour), "7 days"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}
