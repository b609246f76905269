package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// answerTopic carries the answer to one question, from whichever node received it. It names the
// session, which only its owner can use, so that no one else's answer arrives.
func answerTopic(sessionID, question string) string {
	return "mcp:v1:answer:" + sessionID + ":" + question
}

// elicit is the [agent.Approver] of the session era. The call waits for the answer.
func (g *gate) elicit(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	switch {
	case g.session.id == "":
		return noSession
	case !g.session.canElicit:
		return noCapability
	}
	question := uuid.NewString()
	switch reserved, err := g.reserve(ctx, question, proposal.Timeout); {
	case err != nil:
		return g.failed(ctx, err)
	case !reserved:
		return tooManyPending
	}
	defer g.settle(ctx, question)

	answers := make(chan agent.Verdict, 1)
	stop, err := g.server.store.Subscribe(ctx, answerTopic(g.session.id, question), func(message []byte) {
		var verdict agent.Verdict
		if json.Unmarshal(message, &verdict) != nil {
			verdict = dismissed
		}
		select {
		case answers <- verdict:
		default: // the first answer stands
		}
	})
	if err != nil {
		return g.failed(ctx, err)
	}
	defer stop()

	// People are slow, and must not use up the room for calls that have work to do.
	g.server.calls.users.Add(-1)
	defer g.server.calls.users.Add(1)

	switch sent, err := g.send(ctx, question, methodElicit, newElicitation(proposal)); {
	case err != nil:
		return g.failed(ctx, err)
	case !sent && g.hasOwnStream():
		return connectionLost
	case !sent:
		return noStream
	}
	verdict := g.await(ctx, answers)
	if verdict.Outcome == agent.Unanswered && verdict != sessionEnded {
		g.withdraw(ctx, question, verdict.Reason)
	}
	return verdict
}

func (g *gate) await(ctx context.Context, answers <-chan agent.Verdict) agent.Verdict {
	ticker := time.NewTicker(streamInterval)
	defer ticker.Stop()
	for {
		select {
		case verdict := <-answers:
			return verdict
		case <-ctx.Done():
			return g.interrupted(ctx)
		case <-g.server.closed:
			return serverStopping
		case <-g.request.Context().Done():
			// Streams cannot be resumed, so the caller would never learn of a change made now.
			return connectionLost
		case <-ticker.C:
			if g.hasOwnStream() && !g.write((*reply).keepAlive) {
				return connectionLost
			}
		}
	}
}

// withdraw lets the client close a question whose answer would no longer count.
func (g *gate) withdraw(ctx context.Context, question, reason string) {
	ctx, cancel := tidying(ctx)
	defer cancel()
	_, _ = g.send(ctx, "", notifyCancelled, struct { // a courtesy, which changes no verdict
		Question string `json:"requestId"`
		Reason   string `json:"reason"`
	}{question, reason})
}

// send puts a request, or with no id a notification, on the call's own stream if it can have one,
// and else on the session's listening stream.
func (g *gate) send(ctx context.Context, id, method string, params any) (sent bool, err error) {
	var encoded bytes.Buffer
	writeJSON(&encoded, struct {
		JSONRPC string `json:"jsonrpc"`
		ID      string `json:"id,omitempty"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
	}{"2.0", id, method, params})
	if !g.hasOwnStream() {
		return g.server.deliver(ctx, g.session.id, encoded.Bytes())
	}
	return g.write(func(r *reply) { r.event(encoded.Bytes()) }), nil
}

func (g *gate) hasOwnStream() bool {
	g.writing.Lock()
	defer g.writing.Unlock()
	return g.reply.accepts.stream && (g.reply.form == formUndecided || g.reply.form == formStream)
}

// write reports whether the reply still works.
func (g *gate) write(to func(*reply)) bool {
	g.writing.Lock()
	defer g.writing.Unlock()
	to(&g.reply)
	return g.reply.err == nil
}

// relayAnswer takes a client's reply to the call that awaits it. If none does, nothing happens.
func (x *exchange) relayAnswer(m *message) error {
	question := gjson.Parse(m.id).Str
	if x.session.id == "" || uuid.Validate(question) != nil {
		return nil
	}
	var verdict bytes.Buffer
	writeJSON(&verdict, readVerdict(m.result))
	if _, err := x.server.store.Publish(x.request.Context(), answerTopic(x.session.id, question), verdict.Bytes()); err != nil {
		return storeOutage(err)
	}
	return nil
}
