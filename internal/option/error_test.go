package option

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestAnErrorCarriesItsPathAndNamesEachOptionOnce(t *testing.T) {
	inner := In("filter Note", errors.New("filter Note: is not an object"))
	err := In("agent a", fmt.Errorf("%w", inner))
	if got, want := Path(err), []string{"agent a", "filter Note"}; !slices.Equal(got, want) {
		t.Errorf("the path is %q, want %q", got, want)
	}
	if got, want := err.Error(), "agent a: filter Note: is not an object"; got != want {
		t.Errorf("the message is %q, want %q", got, want)
	}
	if err := In("agent a", nil); err != nil {
		t.Errorf("no mistake became %v", err)
	}
}
