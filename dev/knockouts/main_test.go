package main

import "testing"

func TestEveryKnockoutsTextOccursOnceInItsFile(t *testing.T) {
	t.Chdir("../..")
	for _, k := range knockouts {
		if _, err := k.editedSource(); err != nil {
			t.Errorf("%s: %v", k.name, err)
		}
	}
}
