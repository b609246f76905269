package backend

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	spoiler  = "spoiler"
	readTime = 10 * time.Millisecond
)

// spoiledReader gives each user one role with that user's id, unless the spoiler is among them.
type spoiledReader struct {
	spoil func(context.Context) (map[string][]string, error)
}

func (r spoiledReader) RolesOfEach(ctx context.Context, ids []string) (map[string][]string, error) {
	time.Sleep(readTime)
	held := map[string][]string{}
	if slices.Contains(ids, spoiler) {
		time.Sleep(time.Second)
		var err error
		held, err = r.spoil(ctx)
		if err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		if id != spoiler {
			held[id] = []string{id}
		}
	}
	return held, nil
}

func (spoiledReader) RolesOf(_ context.Context, id string) ([]string, error) {
	time.Sleep(time.Second)
	return []string{id}, nil
}

func TestOneUsersRolesFailNobodyElseAndSlowThemOnlyOnce(t *testing.T) {
	for name, spoil := range map[string]func(context.Context) (map[string][]string, error){
		"too slow": func(ctx context.Context) (map[string][]string, error) {
			<-ctx.Done()
			return nil, fault.ParseServer.Outage(ctx.Err())
		},
		"too large": func(context.Context) (map[string][]string, error) {
			return nil, fault.Errorf(fault.InvalidQuery, "The filter is too large.")
		},
		"too many pairs": func(context.Context) (map[string][]string, error) { return nil, identity.ErrOneByOne },
		"too deep":       func(context.Context) (map[string][]string, error) { return map[string][]string{}, nil },
		"long names": func(context.Context) (map[string][]string, error) {
			return map[string][]string{spoiler: {strings.Repeat("x", manyNameBytes)}}, nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			roles := newRoles(spoiledReader{spoil})
			lookUpBesideSpoiler(t, name, roles, QueueTimeout)
			lookUpBesideSpoiler(t, name, roles, 2*readTime)
			lookUpBesideSpoiler(t, name, roles, 2*readTime)
		})
	}
}

// lookUpBesideSpoiler has the spoiler's many sessions ask just before two other users do.
func lookUpBesideSpoiler(t *testing.T, name string, roles *Roles, within time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), QueueTimeout)
	defer cancel()
	var all sync.WaitGroup
	for range 100 {
		all.Go(func() { _, _ = roles.Of(ctx, spoiler) })
		synctest.Wait()
	}
	for _, id := range []string{"ann", "bob"} {
		all.Go(func() {
			asked := time.Now()
			held, err := roles.Of(ctx, id)
			if err != nil || !slices.Equal(held, []string{id}) || time.Since(asked) > within {
				t.Errorf("%s: %s got %v after %s: %v", name, id, held, time.Since(asked), err)
			}
		})
	}
	all.Wait()
}
