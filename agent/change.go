package agent

import (
	"context"
	"encoding/json"
)

// Change is what a tool returns in place of changing data. The tool has made every check and has
// changed nothing. If the tier needs approval, [Agent.Execute] asks for it and then runs the tool
// again, as the caller now stands; only then does it call Apply.
type Change struct {
	// Tier decides whether approval is needed. Default: the tool's. If it is above the tool's, and
	// the tool has no Switches, then write needs [WriteTools] and admin needs [SchemaOps].
	Tier Tier
	// Summary is one line for a person, and Details are further ones. Put data in them with [Quote].
	Summary string
	Details []string
	// Before and After go in the preview as they are, so they must be within the caller's view.
	Before, After json.RawMessage
	// Rehearse, if set, is called before a person is asked, who is shown its result.
	Rehearse func(context.Context) (json.RawMessage, error)
	// State identifies what the change was planned against. If it differs after approval, the
	// change is refused.
	State string
	// Apply makes the change, and returns the tool's result. It is called at most once.
	Apply func(context.Context) (any, error)

	shown shownChange
	// keepsProgress marks a change of many rows, which a repeated call carries on.
	keepsProgress bool
	// treeBytes is the memory of its plan that a second plan takes over.
	treeBytes int
}
