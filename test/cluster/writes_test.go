package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// entries counts the rows of Entry by their nonce.
func (c *cluster) entries(t *testing.T) map[string]int {
	t.Helper()
	cursor, err := c.database.Collection("Entry").Find(t.Context(), bson.D{})
	harness.Check(t, err)
	var rows []struct{ Nonce string }
	harness.Check(t, cursor.All(t.Context(), &rows))
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.Nonce]++
	}
	return counts
}

// A write is one attempt to create an Entry, and what its caller was told.
type write struct {
	nonce    string
	approved bool    // whether a yes was sent
	outcomes []error // of each call that could have made the change
}

// bounds returns how many rows the write may have made, going by what its caller was told.
func (w *write) bounds() (least, most int) {
	for _, err := range w.outcomes {
		if err == nil {
			// A repeat of an answer is told the first one's outcome.
			least = 1
		}
		if w.approved && !saysNothingChanged(err) {
			most = 1
		}
	}
	return least, most
}

// saysNothingChanged is true of every error from a node, but for one that says it cannot tell.
func saysNothingChanged(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return gjson.Get(refused.body, "error.code").Exists()
	}
	failed, ok := errors.AsType[*toolError](err)
	return ok && !strings.Contains(failed.Text, "the outcome is unknown")
}

// A ledger remembers writes, to compare them with the database.
type ledger struct {
	mu     sync.Mutex
	writes []*write
}

func (l *ledger) open() *write {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes = append(l.writes, &write{nonce: rand.Text()})
	return l.writes[len(l.writes)-1]
}

// audit must be called once no write is under way. It returns the number of changes made.
func (l *ledger) audit(t *testing.T, entries map[string]int) (made int) {
	t.Helper()
	for _, w := range l.writes {
		if least, most := w.bounds(); entries[w.nonce] < least || entries[w.nonce] > most {
			t.Errorf("a change was made %d times; approved: %t; its caller was told: %v",
				entries[w.nonce], w.approved, w.outcomes)
		}
		made += entries[w.nonce]
	}
	return made
}

// result returns nil if the write ended as the person decided.
func (w *write) result(action string) error {
	for _, err := range w.outcomes {
		if err == nil || action == "decline" && strings.Contains(err.Error(), "rejected") {
			return nil
		}
	}
	return w.outcomes[0]
}

// inSession answers on a request of its own, which the balancer may send to either node.
func (w *write) inSession(ctx context.Context, caller harness.Caller, action string) error {
	session, err := initialize(ctx, caller)
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var undelivered error
	_, err = textOf(send(ctx, session, http.MethodPost, callBody("create_object", newEntry(w.nonce), ""),
		func(m harness.Message) {
			if m.Method == "elicitation/create" {
				w.approved = action == "accept"
				_, undelivered = send(ctx, session, http.MethodPost, answerBody(m.ID, action), nil)
				if undelivered != nil {
					giveUp()
				}
			}
		}))
	w.outcomes = []error{err}
	if undelivered != nil {
		return undelivered
	}
	return w.result(action)
}

// withoutSession sends its answer twice at once, as a client or a proxy that retries might.
func (w *write) withoutSession(ctx context.Context, caller harness.Caller, action string) error {
	caller = stateless(caller, "create_object")
	call := func(more string) (reply, error) {
		return send(ctx, caller, http.MethodPost, callBody("create_object", newEntry(w.nonce), statelessMeta+more), nil)
	}
	asked, err := call("")
	state := gjson.GetBytes(asked.result, "requestState")
	if !state.Exists() {
		_, err = textOf(asked, err)
		w.outcomes = []error{err}
		return err
	}
	w.approved, w.outcomes = action == "accept", make([]error, 2)
	var answers sync.WaitGroup
	for i := range w.outcomes {
		answers.Go(func() {
			answer := fmt.Sprintf(`,"requestState":%s,"inputResponses":{"approval":{"action":%q}}`, state.Raw, action)
			_, w.outcomes[i] = textOf(call(answer))
		})
	}
	answers.Wait()
	return w.result(action)
}
