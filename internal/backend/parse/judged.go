package parse

import (
	"context"
	"errors"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Parse's query language lacks much that a filter can say. Such a filter is enclosed between two that
// Parse Server evaluates, and the rows between them are judged in memory. A find judges rows as they
// come. Any other read judges them first, and then names by id those that passed.

// maxListedPointers is how many pointers may stand for the bare ids of one condition on MongoDB.
const maxListedPointers = 2000

// divided is a query whose filter is divided by who evaluates it.
type divided struct {
	query   security.Query
	dialect bounds.Dialect
	// sent is the part that Parse Server evaluates, in its own terms.
	sent security.Filter
	// judged is the rest, or nil, and enclosed its bounds.
	judged   security.Filter
	enclosed bounds.Bounds
}

// wider returns a filter for at least the query's rows.
func (d divided) wider() security.Filter {
	if d.judged == nil {
		return d.sent
	}
	return security.And(d.sent, d.enclosed.Possible)
}

// divide divides a query's filter. With listsPointers it is longer, and leaves fewer rows in doubt.
func (r Reader) divide(ctx context.Context, q security.Query, listsPointers bool) (divided, error) {
	where, err := r.withNestedSubQueriesListed(ctx, q)
	if err != nil {
		return divided{}, err
	}
	q.Where = where
	parts := divided{query: q, sent: q.Where}
	mongo := r.client.mongoDialect(ctx, q.Where)
	database := r.client.database.Load()
	if takesAll(mongo, q.Where) && (database == mongoDatabase || takesAll(postgresDialect{}, q.Where)) {
		return parts, nil
	}
	database, err = r.findDatabase(ctx, q)
	if err != nil {
		return parts, err
	}
	// A trigger gets the values that it would from the app's own query.
	if listsPointers && !r.client.Triggers(ctx, q.View.Class()).Any() {
		mongo.MaxPointers = maxListedPointers
	}
	parts.dialect = mongo
	if database == postgresDatabase {
		parts.dialect = postgresDialect{}
	}
	parts.sent = nil
	for _, member := range conjunctsOf(q.Where) {
		if enclosed := bounds.Of(member, parts.dialect); enclosed.IsExact() {
			parts.sent = security.And(parts.sent, enclosed.Certain)
		} else {
			parts.judged = security.And(parts.judged, member)
		}
	}
	parts.enclosed = bounds.Of(parts.judged, parts.dialect)
	return parts, nil
}

func conjunctsOf(filter security.Filter) []security.Filter {
	if members, isConjunction := filter.(security.All); isConjunction {
		return members
	}
	return []security.Filter{filter}
}

func takesAll(dialect bounds.Dialect, filter security.Filter) bool {
	return !slices.ContainsFunc(leavesOf(filter), func(leaf security.Filter) bool {
		condition, ok := leaf.(security.Condition)
		return ok && !dialect.Takes(condition)
	})
}

// findDatabase returns the database behind Parse Server. One that stays unknown did not refuse the
// probe, as PostgreSQL would have if the caller's queries reached it.
func (r Reader) findDatabase(ctx context.Context, q security.Query) (int32, error) {
	if database := r.client.database.Load(); database != unknownDatabase {
		return database, nil
	}
	if err := q.View.CheckAsClient(); err != nil {
		return unknownDatabase, err
	}
	// A trigger may insist on a condition that the caller's query has.
	var plain []security.Filter
	for _, member := range conjunctsOf(q.Where) {
		condition, ok := member.(security.Condition)
		isOnColumn := ok && isPlain(member) && isPlainColumn(condition.Path)
		if isOnColumn && bounds.IsSpellable(condition) && !hasOddNumber(member) {
			plain = append(plain, demand.Tame(member).Where)
		}
	}
	class := q.View.Class()
	s := search{client: r.client, as: r.as, class: class, triggers: r.client.Triggers(ctx, class)}
	var err error
	s.where, err = newRenderer(r, q).criteria(ctx, security.And(append(plain, q.View.Narrowing())...))
	if err != nil {
		return unknownDatabase, err
	}
	_, err = s.onPostgres(ctx, q.View.Operation())
	return r.client.database.Load(), err
}

// matcherOf returns the test of a query's judged part, if there is one and its rows come as stored.
func (r Reader) matcherOf(ctx context.Context, parts divided) security.RowTest {
	if parts.judged == nil || r.client.Triggers(ctx, parts.query.View.Class()).Any() {
		return nil
	}
	return security.Matcher(parts.judged)
}

// mayJudgeAsRead reports whether a find can judge the very rows that it yields. It cannot if includes
// replace the pointers that the filter reads, and it should not read many only to skip them.
func mayJudgeAsRead(q security.Query, params url.Values) bool {
	return q.Skip <= maxPageRows && !followsAny(params, columnsOf(q.Where))
}

// findJudged yields the rows of the wider filter that pass in memory.
func (r Reader) findJudged(
	ctx context.Context, parts divided, params url.Values, matches security.RowTest, yield rowFunc,
) error {
	q := parts.query
	s, err := r.searchWhere(ctx, q, parts.wider(), params)
	if err != nil {
		return err
	}
	if keys := s.params.Get("keys"); keys != "" {
		s = s.with("keys", strings.Join(append(columnsOf(parts.judged), keys), ","))
	}
	toSkip, failed := q.Skip, 0
	give := upTo(q.Limit, yield)
	want := min(q.Skip, everyRow-q.Limit) + q.Limit
	return r.eachRestored(ctx, s, q.View, want, func(row security.Row) (bool, error) {
		passes, err := matches(ctx, row)
		switch {
		case err != nil:
			return false, err
		case !passes:
			failed++
		case toSkip > 0:
			toSkip--
		default:
			return give(row)
		}
		if failed > r.maxScanRows {
			return false, r.errTooManyToJudge(parts.query.View, parts.judgedColumns())
		}
		return true, nil
	})
}

// countJudged adds the doubtful rows that pass to Parse Server's count of the certain ones.
func (r Reader) countJudged(ctx context.Context, parts divided, matches security.RowTest) (int64, error) {
	var passed int64
	err := r.eachDoubtful(ctx, parts, func(row security.Row) error {
		passes, err := matches(ctx, row)
		if passes {
			passed++
		}
		return err
	})
	certain := security.And(parts.sent, parts.enclosed.Certain)
	if err != nil || security.MatchesNothing(certain) {
		return passed, err
	}
	s, err := r.searchWhere(ctx, parts.query, certain, nil)
	if err != nil {
		return 0, err
	}
	count, err := s.count(ctx)
	return count + passed, err
}

// eachDoubtful yields the rows of which Parse Server cannot tell whether they match, with the columns
// that do tell.
func (r Reader) eachDoubtful(ctx context.Context, parts divided, yield func(security.Row) error) error {
	doubtful := security.And(parts.sent, parts.enclosed.Doubtful)
	if security.Matcher(parts.judged) != nil {
		// Otherwise this could run each sub-query twice more.
		doubtful = security.And(doubtful, parts.enclosed.Possible, security.Not(parts.enclosed.Certain))
	}
	q := security.Query{View: parts.query.View}
	params := url.Values{"order": {"objectId"}}
	setKeys(params, columnsOf(parts.judged))
	s, err := r.searchWhere(ctx, q, doubtful, params)
	if err != nil {
		return err
	}
	s.compared = columnsOf(parts.judged)
	read := 0
	return r.readDoubtful(ctx, s, q.View, parts.judgedColumns(), func(row security.Row) error {
		read++
		if read > r.maxScanRows {
			return r.errTooManyToJudge(parts.query.View, parts.judgedColumns())
		}
		return yield(row)
	})
}

// readDoubtful yields the rows of a search to be judged. If the caller may only count them, there must be none.
func (r Reader) readDoubtful(
	ctx context.Context, s search, view *security.View, columns string, yield func(security.Row) error,
) error {
	if countsMoreThanItFinds(view) {
		return checkNoneDoubtful(ctx, s, columns)
	}
	screen := newScreen(s, security.Query{View: view})
	err := r.eachRestored(ctx, s, view, everyRow, func(row security.Row) (bool, error) {
		// Under a where that a trigger replaces, each row of the answer is judged anyway.
		replaced, err := screen.isReplaced(ctx)
		if err != nil || replaced {
			return false, err
		}
		return true, yield(row)
	})
	if view.Operation() == security.Count && hasCode(err, codeForbidden) {
		// With no schema, only this tells that the caller may not find.
		return checkNoneDoubtful(ctx, s, columns)
	}
	return err
}

// countsMoreThanItFinds reports whether the View is one for counting, and takes in rows that the caller
// may not find.
func countsMoreThanItFinds(view *security.View) bool {
	if view.Operation() != security.Count {
		return false
	}
	finding, err := view.Access().View(view.Class(), security.Find)
	return err != nil || !reflect.DeepEqual(finding.Rows(), view.Rows())
}

func checkNoneDoubtful(ctx context.Context, doubtful search, columns string) error {
	count, err := doubtful.count(ctx)
	if err != nil || count == 0 {
		return err
	}
	return fault.Errorf(fault.InvalidQuery, "Parse Server cannot count by the condition on %s, and you may count rows "+
		"of %s that you may not read. Use plain values, and whole pointers with their class.",
		columns, doubtful.class)
}

// verdicts lists the doubtful rows that meet one condition.
type verdicts struct {
	matches security.RowTest
	ids     []string
}

// settledSearch renders a query in which each judged condition has become the rows that surely meet
// it, and by id the others that do.
func (r Reader) settledSearch(ctx context.Context, parts divided, params url.Values) (search, error) {
	if parts.judged == nil {
		return r.searchWhere(ctx, parts.query, parts.sent, params)
	}
	var all []*verdicts
	parts.replaceJudged(func(c security.Condition, _ bounds.Bounds) security.Filter {
		all = append(all, &verdicts{matches: security.Matcher(c)})
		return c
	})
	if err := r.judgeEach(ctx, parts, all); err != nil {
		return search{}, err
	}
	settled := parts.replaceJudged(func(_ security.Condition, enclosed bounds.Bounds) security.Filter {
		ids := all[0].ids
		all = all[1:]
		if ids == nil {
			return enclosed.Certain
		}
		return security.Or(enclosed.Certain, security.IDs(ids...))
	})
	return r.searchWhere(ctx, parts.query, security.And(parts.sent, settled), params)
}

// replaceJudged returns the judged part in Parse's terms, with each condition that has no exact
// spelling put through replace. It takes them in the same order each time, and none is a denial.
func (d divided) replaceJudged(replace func(security.Condition, bounds.Bounds) security.Filter) security.Filter {
	return security.ReplaceConditions(d.judged, func(c security.Condition) security.Filter {
		if exact := bounds.Of(c, d.dialect); exact.IsExact() {
			return exact.Certain
		}
		positive, isDenial := c.Positive()
		replaced := replace(positive, bounds.Of(positive, d.dialect))
		if isDenial {
			return security.Not(replaced)
		}
		return replaced
	})
}

// judgeEach fills in the verdicts.
func (r Reader) judgeEach(ctx context.Context, parts divided, all []*verdicts) error {
	if slices.ContainsFunc(all, func(v *verdicts) bool { return v.matches == nil }) {
		return fault.Errorf(fault.InvalidQuery, "Parse Server cannot evaluate the condition on %s, so its $regex "+
			"must do without look-around, back-references and the x option.", parts.judgedColumns())
	}
	size := 0
	var passed []string
	err := r.eachDoubtful(ctx, parts, func(row security.Row) error {
		id := strings.Clone(row.ID())
		before := size
		for _, condition := range all {
			passes, err := condition.matches(ctx, row)
			if err != nil {
				return err
			}
			if passes {
				condition.ids = append(condition.ids, id)
				size += len(id) + len(`"",`)
			}
		}
		if size > before {
			passed = append(passed, id)
		}
		if size > maxListBytes {
			return r.errTooManyToJudge(parts.query.View, parts.judgedColumns())
		}
		return nil
	})
	if err != nil {
		return err
	}
	nameable, err := r.canName(ctx, parts.query.View, passed)
	if err != nil || nameable {
		return err
	}
	return errUnnameable(parts.query.View, parts.judgedColumns(),
		"Use it in a plain query_class, with no include and no sub-query.")
}

// importedID matches the id of a row that may be stored as an ObjectId, which no filter can name.
var importedID = regexp.MustCompile(`^[0-9a-f]{24}$`)

// canName reports whether a filter on these ids would find all their rows.
func (r Reader) canName(ctx context.Context, view *security.View, ids []string) (bool, error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !importedID.MatchString(id) })
	if len(ids) == 0 {
		return true, nil
	}
	params := url.Values{"order": {"objectId"}, "keys": {"objectId"}}
	s, err := r.searchWhere(ctx, security.Query{View: view}, security.IDs(ids...), params)
	if err != nil {
		return false, err
	}
	found := 0
	err = s.each(ctx, 0, len(ids), upTo(len(ids), func(security.Row) (bool, error) {
		found++
		return true, nil
	}))
	return found == len(ids), err
}

func errUnnameable(view *security.View, columns, advice string) error {
	refusal := fault.Errorf(fault.InvalidQuery, "Parse Server cannot evaluate the condition on %s, nor name the "+
		"imported rows of %s that meet it. %s", columns, view.Class(), advice)
	refusal.Cause = errors.New("some rows have ids that are stored as ObjectIds")
	return refusal
}

func (d divided) judgedColumns() string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(columnsOf(d.judged)))), ", ")
}

func (r Reader) errTooManyToJudge(view *security.View, columns string) error {
	return fault.LimitScanRows.Errorf(fault.InvalidQuery,
		"Parse Server cannot evaluate the condition on %s, and more than %d rows of %s would have to be read for it. "+
			`Add a plain condition, like {"createdAt": {"$gte": "2025-08-01", "$lt": "2025-09-01"}}, `+
			"and combine the answers.", columns, r.maxScanRows, view.Class())
}
