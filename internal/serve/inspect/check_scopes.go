package inspect

import (
	"context"
	"fmt"
	"time"
)

// checkScopes tries each user, role and session that the configuration itself names.
func (c *checker) checkScopes(ctx context.Context) {
	app, err := c.newApp()
	if c.failed(err, "The handler") {
		return
	}
	defer func() { _ = app.Close() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, a := range c.Agents {
		if actsAs := a.Scope == ActAsUser || a.Scope == ActAsRole; a.Subject == "" || actsAs && !c.sameApp || !actsAs && !c.parseWorks {
			continue
		}
		if a.Scope == SignedIn {
			err = c.canImpersonate(ctx, &a)
		} else {
			_, err = a.reach(ctx, app, a.Subject)
		}
		if err != nil {
			c.fault("Correct its scope.", "agent %s admits nobody: %s.", a.Name, cause(err))
		}
	}
}

func (c *checker) canImpersonate(ctx context.Context, a *Agent) error {
	id, err := c.findUser(ctx, a.Subject)
	switch {
	case err == nil && id != a.Subject:
		return fmt.Errorf("impersonate takes an id, and that of %s is %s", a.Subject, id)
	case err == nil && !a.Mint:
		_, err = c.parse.SessionOf(ctx, id, time.Now())
	}
	return err
}
