package agent

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/switches"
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
	// Bulk, with WriteTools and RawCRUD, opens changes to many rows in one call.
	Bulk Switch = "bulk"
)

func validateSwitches(list []Switch) error { return option.AllAmong("switch", list, option.Switches()) }

// switchesFor returns the switches of something that has a tier and names none of its own.
func switchesFor(tier Tier) []Switch { return switches.ForTier[Switch](tier) }

// permit refuses the call unless the switches are open and the caller has the tier. Execute has
// done so for the tool's own; this is for a tier that only the arguments reveal.
func (c *Call) permit(tier Tier, needed ...Switch) error {
	if err := c.agent.permitTier("This call", tier, needed); err != nil {
		return err
	}
	if len(needed) > 0 && tier.Includes(c.openedTier) {
		c.openedTier = tier
	}
	return nil
}

// permitChange refuses a change that is above the caller's tier. A tool with no switches may also
// return a change above its own tier, and must not get round that tier's switch by doing so.
func (c *Call) permitChange(change *Change) error {
	if len(c.tool.Switches) > 0 || c.tool.Tier.Includes(change.Tier) || c.openedTier.Includes(change.Tier) {
		return c.permit(change.Tier)
	}
	return c.permit(change.Tier, switchesFor(change.Tier)...)
}

func (a *Agent) permitTier(what string, tier Tier, needed []Switch) error {
	if name, closed := a.app.closedSwitch(needed); closed {
		return security.Errorf(security.AccessDenied,
			"%s is switched off on this server: the operator has not allowed %s.", what, name)
	}
	held := a.tier()
	if held.Includes(tier) {
		return nil
	}
	if a.factory.definition.Permissions.Includes(tier) {
		return security.Errorf(security.PermissionDenied,
			"%s changes data, and the user allowed only reading. They can connect again and allow changes.", what)
	}
	return security.Errorf(security.PermissionDenied, "%s needs the %s tier, and yours is %s.", what, tier, held)
}

// closedSwitch returns the first of these switches that the operator has not opened.
func (app *App) closedSwitch(needed []Switch) (name Switch, closed bool) {
	for _, name := range needed {
		if !slices.Contains(app.config.Allow, name) {
			return name, true
		}
	}
	return "", false
}

func (app *App) allOpen(needed []Switch) bool {
	_, closed := app.closedSwitch(needed)
	return !closed
}
