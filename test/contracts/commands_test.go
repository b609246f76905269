package contracts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func wantText(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// Contract and Profile point to a user too, but a filter on that would hide colleagues' rows.
func TestInitSuggestsTheLinesThatNarrowTheApp(t *testing.T) {
	eachVersion(t, func(t *testing.T, d *deployment) {
		var got []string
		for _, match := range policyLine.FindAllStringSubmatch(d.printed, -1) {
			got = append(got, match[1])
		}
		want := []string{
			"filter Note `{\"owner\": \"{parse_mcp.user_id}\"}`", "tenant_from Profile user company",
			"tenant_scope company",
		}
		if !slices.Equal(slices.Compact(got), want) {
			t.Errorf("init suggests %q, want %q", got, want)
		}
		wantText(t, d.printed, "Contract has a beforeFind and an afterFind trigger", "anyone can read all of Note")
	})
}

func TestCheckWarnsUntilTheLinesAreOn(t *testing.T) {
	eachVersion(t, func(t *testing.T, d *deployment) {
		wantText(t, d.command(t, d.printed, "check"),
			"class Invoice: anyone can read all of it", "class Note: anyone can read all of it",
			"0 faults, 2 warnings")

		clerk := d.People[1]
		var sizes []string
		for _, class := range []string{"Contract", "Invoice", "Note"} {
			sizes = append(sizes, fmt.Sprintf("%s (%d rows)", class, len(d.visible(t, clerk, class))))
		}
		narrowed := turnOn(turnOn(d.printed, policyLine), mongoLine)
		report := d.command(t, narrowed, "check", "--user", clerk.Username)
		wantText(t, report, sizes...)
		wantText(t, report, "0 faults, 0 warnings")
	})
}
