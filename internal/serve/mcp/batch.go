package mcp

import (
	"net/http"
	"slices"
)

// postBatch serves a JSON-RPC batch. Its requests run in turn, and each
// answer is written before the next request starts, so a batch holds no more than a call does.
func (x *exchange) postBatch(messages []message) error {
	if err := x.resumeSession(false); err != nil {
		return err
	}
	if err := x.validateBatch(messages); err != nil {
		return err
	}
	if !slices.ContainsFunc(messages, func(m message) bool { return m.isRequest() }) {
		return x.acknowledge(messages)
	}
	if err := x.receive(messages); err != nil {
		return err
	}
	// A server that is full refuses the whole batch, while the status can still say so.
	if err := x.ticket.StartCall(); err != nil {
		return err
	}
	x.ticket.EndCall()

	// An array that has begun cannot become a stream, so the choice is made first.
	wantsProgress := slices.ContainsFunc(messages, func(m message) bool { return m.progressToken() != "" })
	x.reply.beginBatch(wantsProgress)
	for i := range messages {
		hasHungUp := x.request.Context().Err() != nil && x.ticket.Evicted() == nil
		if !messages[i].isRequest() || hasHungUp || x.reply.err != nil {
			continue
		}
		if err := x.ticket.StartCall(); err != nil {
			x.respond(&messages[i], result{}, err)
			continue
		}
		x.answer(&messages[i])
	}
	x.reply.endBatch()
	return nil
}

func (x *exchange) validateBatch(messages []message) error {
	if !allowsBatches(x.version) || !allowsBatches(x.session.version) {
		return refusal(http.StatusBadRequest,
			"Only protocol version %s has batches. Send one message in each POST.", batchVersion)
	}
	for i := range messages {
		if messages[i].method == methodInitialize {
			return refusal(http.StatusBadRequest, "Send initialize on its own, outside a batch.")
		}
		if err := x.validate(&messages[i]); err != nil {
			return err
		}
	}
	return nil
}

func allowsBatches(version string) bool { return version == "" || version == batchVersion }
