package parse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Parse Server has no API that lists the triggers of Cloud Code. The probes here are queries whose
// outcome depends on whether a trigger is registered, and not on what it does. They travel in one
// /batch, because Parse Server does not log the failure of a part, and because the part that shows
// the version also proves that the others ran with the master key.

// codeInternalError is Parse Server's code for a failure of its own or of its database.
const codeInternalError = 1

// controlClass stands for a class with no trigger. No probe creates it.
const controlClass = "ParseMcpTriggerProbe"

var (
	// marksAfterFind is the first release that adds className to each row that passed an afterFind.
	marksAfterFind = Version{Major: 8, Minor: 3}
	// lastToTriggerOnPlans is the last release known to give a plan to an afterFind. 9.12 skips the trigger.
	lastToTriggerOnPlans = Version{Major: 9, Minor: 10}
)

// finding is what a probe of one class showed.
type finding struct {
	triggers  Triggers
	pageLimit int
	version   Version
	// intrusive is set if the probe may have run a trigger.
	intrusive bool
	// failed is set if asking again soon may give a better answer.
	failed bool
}

func failedProbe(doubt string) finding {
	return finding{triggers: Triggers{Before: true, After: true, Doubt: doubt}, failed: true}
}

// probeRequest is one part of the batch.
type probeRequest struct {
	Method string     `json:"method"`
	Path   string     `json:"path"`
	Body   probeQuery `json:"body"`
}

type probeQuery struct {
	Where   clause `json:"where"`
	Limit   int    `json:"limit"`
	Order   string `json:"order,omitempty"`
	Explain string `json:"explain,omitempty"`
	Keys    string `json:"keys,omitempty"`
}

// probeReply answers one part. An error with no code is an exception in Parse Server's own code:
// whatever a trigger throws is given one.
type probeReply struct {
	Success json.RawMessage `json:"success"`
	Error   *struct {
		Code int    `json:"code"`
		Text string `json:"error"`
	} `json:"error"`
}

// exception returns the text of an exception in Parse Server's own code, or "".
func (r probeReply) exception() string {
	if r.Error == nil || r.Error.Code != 0 {
		return ""
	}
	return r.Error.Text
}

func (r probeReply) results() gjson.Result { return gjson.GetBytes(r.Success, "results") }

// probeReplies is the evidence about one class.
type probeReplies struct {
	info serverInfo
	// control and noWhere answer [noWhereQuery], for [controlClass] and for the class.
	control, noWhere probeReply
	// plan answers [planQuery]. If they were needed, subquery answers [subqueryOf] and row [rowQuery].
	plan, subquery, row probeReply
}

var (
	noRow = clause{"objectId": ""}
	// Parse Server stumbles on a null where, unless a beforeFind has made a Parse.Query of it.
	// The order is refused after that point, so that no row is read.
	noWhereQuery = probeQuery{Limit: 1, Order: "-"}
	// On MongoDB a plan is an object, and the code that prepares an afterFind needs a list.
	planQuery = probeQuery{Where: noRow, Limit: maxPageRows, Explain: "queryPlanner"}
	// Where an afterFind is skipped for a plan, only a stored row shows whether it has passed one.
	rowQuery = probeQuery{Where: clause{}, Limit: 1, Keys: "objectId"}
)

// subqueryOf names the class in a list. That still finds its triggers, but makes no Parse.Query to give them.
func subqueryOf(class string) probeQuery {
	return probeQuery{Where: clause{"probe": clause{"$inQuery": clause{"className": []string{class}, "where": noRow}}}}
}

func classProbe(class string, query probeQuery) probeRequest {
	return probeRequest{Method: http.MethodGet, Path: ClassRoute(class), Body: query}
}

func (c *Client) probe(ctx context.Context, class string) finding {
	info, replies, err := c.sendProbes(ctx,
		classProbe(controlClass, noWhereQuery), classProbe(class, noWhereQuery), classProbe(class, planQuery))
	if err != nil {
		return failedProbe(err.Error())
	}
	evidence := probeReplies{info: info, control: replies[0], noWhere: replies[1], plan: replies[2]}
	switch {
	case evidence.needsRow():
		evidence.row, err = c.followUp(ctx, info, classProbe(class, rowQuery))
	case evidence.needsSubquery():
		evidence.subquery, err = c.followUp(ctx, info, classProbe(controlClass, subqueryOf(class)))
	}
	if err != nil {
		return failedProbe(err.Error())
	}
	return evidence.read()
}

// followUp sends a probe whose reply means something only on the release that answered first.
func (c *Client) followUp(ctx context.Context, first serverInfo, probe probeRequest) (probeReply, error) {
	info, replies, err := c.sendProbes(ctx, probe)
	if err != nil {
		return probeReply{}, err
	}
	if info != first {
		return probeReply{}, errors.New("two releases of Parse Server answered the probe")
	}
	return replies[0], nil
}

// sendProbes returns a reply for each probe, or an error in words for the operator.
func (c *Client) sendProbes(ctx context.Context, probes ...probeRequest) (serverInfo, []probeReply, error) {
	parts := append([]probeRequest{{Method: http.MethodGet, Path: "/serverInfo"}}, probes...)
	replies, err := c.sendProbeBatch(ctx, master, parts)
	if err != nil {
		return serverInfo{}, nil, fmt.Errorf("the probe through /batch failed: %w", causeOf(err))
	}
	var info serverInfo
	if err := json.Unmarshal(replies[0].Success, &info); err != nil {
		return serverInfo{}, nil, errors.New("the master key was not accepted: check master_key and masterKeyIps")
	}
	return info, replies[1:], nil
}

func (c *Client) sendProbeBatch(ctx context.Context, as Credential, parts []probeRequest) ([]probeReply, error) {
	for i := range parts {
		parts[i].Path = c.mountPath + parts[i].Path
	}
	request, err := c.newWithBody(ctx, http.MethodPost, "/batch", map[string][]probeRequest{"requests": parts})
	if err != nil {
		return nil, err
	}
	var replies []probeReply
	if err := c.send(request, as, into(&replies)); err != nil {
		return nil, err
	}
	if len(replies) != len(parts) {
		return nil, fmt.Errorf("%d replies came for %d requests", len(replies), len(parts))
	}
	return replies, nil
}

// causeOf prefers the words for the operator, unless they are only a Parse error's code.
func causeOf(err error) error {
	if fault.AsError(err).Code == fault.ParseError {
		return err
	}
	return fault.Cause(err)
}

// needsRow reports whether the release may keep plans from an afterFind.
func (r probeReplies) needsRow() bool {
	version := r.info.version()
	return version.Tested() && lastToTriggerOnPlans.Before(version)
}

// needsSubquery reports whether the plan is PostgreSQL's, on a release where an afterFind leaves no mark on it.
func (r probeReplies) needsSubquery() bool {
	version := r.info.version()
	return version.Tested() && version.Before(marksAfterFind) && r.plan.results().IsArray()
}

func (r probeReplies) read() finding {
	if r.control.lostParams() {
		return failedProbe(strings.TrimSuffix(errLostParams.Error(), "."))
	}
	version := r.info.version()
	if !version.Tested() {
		doubt := fmt.Sprintf("the probes are tested on Parse Server %s, and this is %.20q",
			TestedVersions(), r.info.Version)
		return finding{triggers: Triggers{Before: true, After: true, Doubt: doubt}, version: version, intrusive: true}
	}
	stumble := r.control.exception()
	if !strings.Contains(stumble, "null") {
		return failedProbe("Parse Server " + version.String() + " answered the probe in a way that is not known")
	}

	found := finding{version: version}
	plan := r.plan.results()
	// A Parse.Query also turns any kind of explain into the fullest.
	found.triggers.Before = r.noWhere.exception() != stumble || plan.Get("executionStats").Exists()
	if !found.triggers.Before {
		found.pageLimit = int(min(max(plan.Get("command.limit").Int(), 0), maxPageRows))
	}
	after, known := r.afterFindOnPlan(version)
	witness, doubt := r.plan, "Parse Server gave no query plan, which would show whether it has an afterFind"
	if r.needsRow() {
		after, known = afterFindOnRows(r.row.results())
		witness, doubt = r.row, "Parse Server gave no row of it as stored, which alone rules out an afterFind"
	}
	found.triggers.After = after || !known
	// On MongoDB a plan's exception comes before an afterFind is called.
	found.intrusive = found.triggers.Before || found.triggers.After && witness.exception() == ""
	switch {
	case !known && found.triggers.Before:
		found.triggers.Doubt = "its beforeFind keeps the probe from showing whether it has an afterFind too"
	case !known:
		found.triggers.Doubt = doubt
		found.failed = witness.Error != nil && witness.Error.Code <= codeInternalError
	}
	return found
}

// afterFindOnRows reads the reply to [rowQuery]. An empty class looks like one whose afterFind drops rows.
func afterFindOnRows(results gjson.Result) (present, known bool) {
	rows := results.Array()
	if !results.IsArray() || len(rows) == 0 {
		return false, false
	}
	for _, row := range rows {
		if row.Get("className").Exists() {
			return true, true
		}
		if !isAsStored(row) {
			return false, false
		}
	}
	return false, true
}

// isAsStored reports whether a row has its id first and a date after it. What passed an afterFind is
// a Parse.Object, which writes its id last, even if the trigger took its className away.
func isAsStored(row gjson.Result) bool {
	return row.Get("@keys.0").Str == "objectId" && row.Get("createdAt").Exists()
}

func (r probeReplies) afterFindOnPlan(version Version) (present, known bool) {
	plan := r.plan.results()
	switch {
	case plan.Get("queryPlanner").IsObject():
		return false, true
	case strings.HasSuffix(r.plan.exception(), ".map is not a function"):
		return true, true
	case !plan.IsArray():
		return false, false
	}

	// On PostgreSQL a plan is a list of one row, which an afterFind is given like any other.
	rows := plan.Array()
	if len(rows) == 1 && rows[0].Get("QUERY PLAN").Exists() {
		if len(rows[0].Map()) > 1 {
			return true, true
		}
		if !version.Before(marksAfterFind) {
			return false, true
		}
	}
	if r.subquery.results().IsArray() {
		return false, true
	}
	// The sub-query fails for either trigger.
	noBeforeFind := r.noWhere.exception() == r.control.exception()
	return true, noBeforeFind && strings.HasPrefix(r.subquery.exception(), "A ParseQuery must be constructed")
}
