package main

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongStepShowsThatItIsAliveUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		failure := errors.New("no compiler")
		err := progress{out: &out, pulse: 20 * time.Second}.step("[1/2] Building", func() error {
			time.Sleep(50 * time.Second)
			return failure
		})
		time.Sleep(time.Minute)

		const want = "[1/2] Building...\n      still working, 20s so far\n      still working, 40s so far\n"
		if !errors.Is(err, failure) || out.String() != want {
			t.Errorf("got %v and:\n%s", err, &out)
		}
	})
}
