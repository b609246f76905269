package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// ledger is a store that counts what owners are charged, and the largest form of each record.
type ledger struct {
	*store.Memory
	charged int
	stored  map[string]int
}

func (l *ledger) Spend(ctx context.Context, key string, cost, limit int, window time.Duration) (time.Duration, error) {
	if strings.Contains(key, ":own:") {
		l.charged += cost * kibibyte
	}
	return l.Memory.Spend(ctx, key, cost, limit, window)
}

func (l *ledger) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	l.stored[key] = max(l.stored[key], len(next))
	return l.Memory.Swap(ctx, key, old, next, ttl)
}

func TestARecordTakesWhatItIsCharged(t *testing.T) {
	begin := func(t *testing.T, j *Journal, plan *Plan, pending ...Entry) {
		change := Change{ID: "c", Started: time.Now(), UndoUntil: time.Now().Add(time.Hour)}
		work, err := j.Begin(t.Context(), "ann", change, plan, 0)
		check(t, err)
		work.Pending = pending
		check(t, work.Save(t.Context()))
		work.Discard()
	}
	writers := map[string]func(t *testing.T, j *Journal, text string, value json.RawMessage){
		"offer": func(t *testing.T, j *Journal, text string, value json.RawMessage) {
			plan := Plan{Data: value, Targets: []Target{{ID: text}}}
			check(t, j.KeepOffer(t.Context(), "ann", "d", Offer{Plan: plan}, time.Minute))
		},
		"plan": func(t *testing.T, j *Journal, text string, value json.RawMessage) {
			begin(t, j, &Plan{Data: value, Targets: []Target{{ID: text, Skip: text}}})
		},
		"entry": func(t *testing.T, j *Journal, text string, value json.RawMessage) {
			field := Field{Before: value, Keys: []string{text}, Linked: []string{text}}
			begin(t, j, nil, Entry{Row: Row{ID: text}, Fields: []Field{field}})
		},
		"result": func(t *testing.T, j *Journal, _ string, value json.RawMessage) {
			claim, _, err := j.Claim(t.Context(), annsKey, "d")
			check(t, err)
			check(t, claim.Send(t.Context()))
			claim.Finish(t.Context(), Outcome{Result: value})
		},
	}
	for name, write := range writers {
		for character, inJSON := range map[string]string{"<": "<", "\u2028": "\u2028", "\x01": `\u0001`, `"`: `\"`} {
			t.Run(fmt.Sprintf("%s of %q", name, character), func(t *testing.T) {
				j, books := New(time.Hour), &ledger{Memory: store.NewMemory(), stored: map[string]int{}}
				secret := func() []byte { return []byte("secret") }
				j.Attach(Storage{Durable: books, Shared: books, Secret: secret, Witness: NewWitness()})
				write(t, j, strings.Repeat(character, 20_000), json.RawMessage(`"`+strings.Repeat(inJSON, 50_000)+`"`))
				stored := 0
				for _, size := range books.stored {
					stored += size
				}
				if stored > books.charged {
					t.Errorf("%d bytes were stored, and %d charged", stored, books.charged)
				}
			})
		}
	}
}

func TestAFewOwnersLeaveRoomForANewcomersLargestOffer(t *testing.T) {
	j := New(time.Hour)
	filler := Offer{Plan: Plan{Data: json.RawMessage(`"` + strings.Repeat("a", 120<<10) + `"`)}}
	for greedy := range 12 {
		var err error
		for err == nil {
			err = j.KeepOffer(t.Context(), fmt.Sprint(greedy), "d", filler, time.Minute)
		}
	}
	targets := make([]Target, 10_000)
	for i := range targets {
		targets[i] = Target{ID: "0123456789", State: strings.Repeat("a", 32), Size: 1000}
	}
	check(t, j.KeepOffer(t.Context(), "ann", "d", Offer{Plan: Plan{Targets: targets}}, time.Minute))
}

func TestAFullStoreIsARefusalForLoad(t *testing.T) {
	err := outage(t.Context(), store.ErrFull)
	if fault.LimitOf(err) != fault.LimitJournal || fault.AsError(err).Code != fault.Unavailable {
		t.Errorf("got %v under the limit %q", err, fault.LimitOf(err))
	}
	if label := fault.ServiceLabel(fault.AsError(err)); label != fault.Journal.Label {
		t.Errorf("the service is labelled %q", label)
	}
}
