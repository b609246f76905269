package admit

import (
	"net/http"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// AdmitUser returns the agents that would serve a user who has signed in to the pages, if their client
// sent this request: for each kind of auth that takes Parse users, the first rule whose match holds.
func (a *Admitter) AdmitUser(r *http.Request, sessionToken string) ([]*agent.Agent, error) {
	var agents []*agent.Agent
	var served []string
	for _, rule := range a.Rules {
		if !rule.Auth.OwnScope || slices.Contains(served, rule.Auth.Kind) {
			continue
		}
		matches, err := rule.matches(r)
		if err != nil {
			return nil, a.reportFailure(r, rule, err)
		}
		if !matches {
			continue
		}
		served = append(served, rule.Auth.Kind)
		caller, complete := rule.caller(r, Identity{Credential: Credential{SessionToken: sessionToken, Granted: true}})
		if !complete {
			continue
		}
		admitted, err := a.admitAs(r, rule, caller)
		if err != nil {
			return nil, err
		}
		agents = append(agents, admitted)
	}
	return agents, nil
}
