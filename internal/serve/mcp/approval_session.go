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
func (a *approvalCall) elicit(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	switch {
	case a.session.id == "":
		return noSession
	case !a.session.canElicit:
		return noCapability
	}
	question := uuid.NewString()
	reserved, err := a.reserve(ctx, question, proposal.Timeout)
	switch {
	case err != nil:
		return a.failed(ctx, err)
	case !reserved:
		return tooManyPending
	}
	defer a.release(ctx, question)

	answers := make(chan agent.Verdict, 1)
	stop, err := a.server.store.Subscribe(ctx, answerTopic(a.session.id, question), func(message []byte) {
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
		return a.failed(ctx, err)
	}
	defer stop()

	// People are slow, and must not use up the room for calls that have work to do.
	a.ticket.EndCall()
	a.ticket.Unpin()
	verdict := a.askAndWait(ctx, question, proposal, answers)
	a.ticket.ResumeCall()
	if a.ticket.Pin() != nil {
		return tooManyPending
	}
	return verdict
}

func (a *approvalCall) askAndWait(
	ctx context.Context, question string, proposal agent.Proposal, answers <-chan agent.Verdict,
) agent.Verdict {
	sent, err := a.send(ctx, question, methodElicit, newElicitation(proposal))
	switch {
	case err != nil:
		return a.failed(ctx, err)
	case !sent && a.hasOwnStream():
		return connectionLost
	case !sent:
		return noStream
	}
	verdict := a.await(ctx, answers)
	if verdict.Outcome == agent.Unanswered && verdict != sessionEnded {
		a.withdraw(ctx, question, verdict.Reason)
	}
	return verdict
}

func (a *approvalCall) await(ctx context.Context, answers <-chan agent.Verdict) agent.Verdict {
	ticker := time.NewTicker(streamInterval)
	defer ticker.Stop()
	for {
		select {
		case verdict := <-answers:
			return verdict
		case <-ctx.Done():
			if a.request.Context().Err() != nil {
				return connectionLost
			}
			return a.interrupted(ctx)
		case <-a.server.running.Done():
			return serverStopping
		case <-a.request.Context().Done():
			// Streams cannot be resumed, so the caller would never learn of a change made now.
			return connectionLost
		case <-ticker.C:
			if !a.hasOwnStream() {
				continue
			}
			connected := a.write((*reply).keepAlive)
			if !connected {
				return connectionLost
			}
		}
	}
}

// withdraw lets the client close a question whose answer would no longer count.
func (a *approvalCall) withdraw(ctx context.Context, question, reason string) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	_, _ = a.send(ctx, "", notifyCancelled, struct { // a courtesy, which changes no verdict
		Question string `json:"requestId"`
		Reason   string `json:"reason"`
	}{question, reason})
}

// send puts a request, or with no id a notification, on the call's own stream if it can have one,
// and else on the session's listening stream.
func (a *approvalCall) send(ctx context.Context, id, method string, params any) (sent bool, err error) {
	var encoded bytes.Buffer
	writeServerMessage(&encoded, id, method, params)
	if !a.hasOwnStream() {
		return a.server.deliver(ctx, a.session.id, encoded.Bytes())
	}
	return a.write(func(r *reply) { r.event(encoded.Bytes()) }), nil
}

func (a *approvalCall) hasOwnStream() bool {
	a.writing.Lock()
	defer a.writing.Unlock()
	return a.reply.accepts.stream && (a.reply.form == formUndecided || a.reply.form == formStream)
}

// write reports whether the reply still works.
func (a *approvalCall) write(to func(*reply)) bool {
	a.writing.Lock()
	defer a.writing.Unlock()
	to(&a.reply)
	return a.reply.err == nil
}

// relayAnswer takes a client's reply to the call that awaits it. If none does, nothing happens.
func (x *exchange) relayAnswer(m *message) error {
	question := gjson.Parse(m.id).Str
	if x.session.id == "" || uuid.Validate(question) != nil {
		return nil
	}
	var verdict bytes.Buffer
	writeJSON(&verdict, readVerdict(m.result))
	topic := answerTopic(x.session.id, question)
	if _, err := x.server.store.Publish(x.request.Context(), topic, verdict.Bytes()); err != nil {
		return storeOutage(err)
	}
	return nil
}
