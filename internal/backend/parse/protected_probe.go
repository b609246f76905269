package parse

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// No API shows Parse Server's protectedFields option. But Parse Server refuses a where that names a
// field which is protected from the caller, and with a limit of 0 it reads no row and checks no
// class permission. So such a query is a probe.

// maxProbeParts keeps a batch under a modest batchRequestLimit.
const maxProbeParts = 10

// errProbeRefused marks a probe that Parse Server will refuse next time too.
var errProbeRefused = errors.New("a query with no condition is refused")

// ProtectedAmong returns those of a class's fields that Parse Server protects from a session, or with
// no token from an anonymous client. It asks afresh, and its errors are in words for the operator.
// It misses them all if a beforeFind replaces the query.
func (c *Client) ProtectedAmong(ctx context.Context, class, sessionToken string, fields []string) ([]string, error) {
	protected, err := c.protectedAmong(ctx, class, Credential{SessionToken: sessionToken}, fields)
	if err != nil {
		return nil, causeOf(err)
	}
	return protected, nil
}

func (c *Client) protectedAmong(ctx context.Context, class string, as Credential, fields []string) ([]string, error) {
	some, err := c.refusesAny(ctx, class, as, naming(fields))
	if err != nil || !some {
		return nil, err
	}
	var protected []string
	for batch := range slices.Chunk(fields, maxProbeParts-1) {
		wheres := make([]clause, len(batch))
		for i, field := range batch {
			wheres[i] = naming([]string{field})
		}
		refused, err := c.refusesEach(ctx, class, as, wheres)
		if err != nil {
			return nil, err
		}
		for i, field := range batch {
			if refused[i] {
				protected = append(protected, field)
			}
		}
	}
	if protected == nil {
		return nil, fmt.Errorf("class %s refuses its fields together, and none of them alone", class)
	}
	return protected, nil
}

// naming returns a where with each field at its top, which is the only place that older servers check.
func naming(fields []string) clause {
	where := clause{}
	for _, field := range fields {
		where[field] = clause{"$exists": true}
	}
	return where
}

func (c *Client) refusesAny(ctx context.Context, class string, as Credential, wheres ...clause) (bool, error) {
	refused, err := c.refusesEach(ctx, class, as, wheres)
	return slices.Contains(refused, true), err
}

// refusesEach reports of each where whether it names a protected field. An empty one goes first, since
// a trigger or a closed class can refuse with the same code.
func (c *Client) refusesEach(ctx context.Context, class string, as Credential, wheres []clause) ([]bool, error) {
	parts := []probeRequest{classProbe(class, probeQuery{Where: clause{}})}
	for _, where := range wheres {
		parts = append(parts, classProbe(class, probeQuery{Where: where}))
	}
	replies, err := c.sendProbeBatch(ctx, as, parts)
	if err != nil {
		return nil, err
	}
	if replies[0].lostParams() {
		return nil, errLostParams
	}
	if control := replies[0].Error; control != nil && control.Code > codeInternalError {
		return nil, fmt.Errorf("%w with error %d", errProbeRefused, control.Code)
	}
	refused := make([]bool, len(replies))
	for i, reply := range replies {
		refused[i] = reply.Error != nil && reply.Error.Code == codeForbidden
		if !refused[i] && !reply.results().IsArray() {
			return nil, errors.New("parse server answered the probe in a way that is not known")
		}
	}
	return refused[1:], nil
}
