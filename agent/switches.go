package agent

import (
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Switch opens a kind of change for a whole App. All are closed by default, whatever a caller's tier.
type Switch string

// The switches.
const (
	// WriteTools opens methods of the write tier, and with RawCRUD, changes to single rows.
	WriteTools Switch = "write_tools"
	RawCRUD    Switch = "raw_crud"
	// SchemaOps opens methods of the admin tier, and with RawSchema, creating and deleting classes.
	SchemaOps Switch = "schema_ops"
	RawSchema Switch = "raw_schema"
)

var switchNames = []string{string(WriteTools), string(RawCRUD), string(SchemaOps), string(RawSchema)}

func validateSwitches(switches []Switch) error {
	for _, name := range switches {
		if !slices.Contains(switchNames, string(name)) {
			return fmt.Errorf("unknown switch %q: use write_tools, raw_crud, schema_ops or raw_schema.%s", name, names.DidYouMean(string(name), switchNames))
		}
	}
	return nil
}

// permit refuses the call unless the switches are open and the caller has the tier. Execute has
// done so for the tool's own; this is for a tier that only the arguments reveal.
func (c *Call) permit(tier Tier, switches ...Switch) error {
	return c.agent.permitTier("This call", tier, switches)
}

func (a *Agent) permitTier(what string, needed Tier, switches []Switch) error {
	if name, closed := a.app.closedSwitch(switches); closed {
		return security.Errorf(security.AccessDenied, "%s is switched off on this server: the operator has not allowed %s.", what, name)
	}
	if held := a.tier(); !held.Includes(needed) {
		if a.factory.definition.Permissions.Includes(needed) {
			return security.Errorf(security.PermissionDenied, "%s changes data, and the user allowed only reading. They can connect again and allow changes.", what)
		}
		return security.Errorf(security.PermissionDenied, "%s needs the %s tier, and yours is %s.", what, needed, held)
	}
	return nil
}

// closedSwitch returns the first of these switches that the operator has not opened.
func (app *App) closedSwitch(switches []Switch) (name Switch, closed bool) {
	for _, name := range switches {
		if !slices.Contains(app.config.Allow, name) {
			return name, true
		}
	}
	return "", false
}
