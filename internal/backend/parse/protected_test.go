package parse

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestProtectedFieldsOutlastASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache protectionCache
		q := ProtectedQuery{Class: "C", Fields: []string{"a", "b"}, Lenient: true}
		cache.get(t.Context(), q, func(context.Context, ProtectedQuery, Protected) (Protected, error) {
			return Protected{Fields: []string{"b"}}, nil
		})
		silent := func(ctx context.Context, _ ProtectedQuery, _ Protected) (Protected, error) {
			<-ctx.Done()
			return Protected{}, ctx.Err()
		}
		// A new column takes nothing from what is known.
		q.Fields = []string{"a", "b", "c"}
		cache.get(t.Context(), q, silent)
		for range 200 {
			time.Sleep(time.Second)
			start := time.Now()
			found := cache.get(t.Context(), q, silent)
			if found.Unnamed || !slices.Equal(found.Fields, []string{"b"}) || time.Since(start) > 0 {
				t.Fatalf("a lenient query got %+v after %v", found, time.Since(start))
			}
		}
		q.Lenient = false
		if found := cache.get(t.Context(), q, silent); !found.Unnamed || found.Doubt == "" {
			t.Errorf("a strict query got %+v", found)
		}
		time.Sleep(probeTimeout)
	})
}

func TestANewlyProtectedFieldIsNoticedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache protectionCache
		start := time.Now()
		probe := func(context.Context, ProtectedQuery, Protected) (Protected, error) {
			return Protected{Unnamed: time.Since(start) > 0}, nil
		}
		session := &ProbedSession{UserID: "ann", Roles: []string{"hr"}}
		q := ProtectedQuery{Class: "C", Fields: []string{"a"}, Session: session, Lenient: true}
		cache.get(t.Context(), q, probe)
		time.Sleep(time.Second)
		if cache.get(t.Context(), q, probe).Unnamed {
			t.Error("the answer was not kept")
		}
		demoted := q
		demoted.Session = &ProbedSession{UserID: "ann"}
		if !cache.get(t.Context(), demoted, probe).Unnamed {
			t.Error("the answer outlasted the user's role")
		}
		time.Sleep(protectedTTL)
		if !cache.get(t.Context(), q, probe).Unnamed {
			t.Error("the answer outlasted its time")
		}
	})
}

func TestARateLimitOpensNoProtectedField(t *testing.T) {
	var cache protectionCache
	q := ProtectedQuery{Class: "C", Fields: []string{"a"}, Lenient: true}
	found := cache.get(t.Context(), q, func(context.Context, ProtectedQuery, Protected) (Protected, error) {
		return Protected{}, fault.Errorf(fault.RateLimited, "Parse Server is limiting requests.")
	})
	if !found.Unnamed {
		t.Errorf("got %+v", found)
	}
}
