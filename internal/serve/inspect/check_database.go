package inspect

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A copy of the app is told from the app by so many rows of so many classes.
const (
	sampledRows    = 100
	sampledClasses = 10
)

func sameAppFix(option string) string {
	return "Make " + option + " and collection_prefix the same as Parse Server's databaseURI and collectionPrefix."
}

func (c *checker) checkMongo(ctx context.Context) {
	if c.backend.Mongo == nil {
		return
	}
	c.sameApp = c.checkDatabase(ctx, "mongo_uri", c.backend.Mongo)
	if c.endpoint.Spec.MongoWriteURI != "" {
		c.checkDatabase(ctx, "mongo_write_uri", c.backend.MongoWriter)
	}
}

// checkDatabase returns true if the database answers, and nothing shows it to hold another app.
func (c *checker) checkDatabase(ctx context.Context, option string, database *mongodb.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	stored, err := database.Schema(ctx)
	if err != nil {
		c.fault("See that MongoDB is running and can be reached from here. "+sameAppFix(option),
			"%s does not work: %s.", option, explain(err))
		return false
	}
	hasMasterKey := c.backend.Parse.HasMasterKey()
	if !hasMasterKey && c.schema == nil {
		c.setSchema(stored)
	}
	if !hasMasterKey || c.schema == nil {
		c.ok("%s holds a Parse app. Only a working master_key, or --user, can show that it is the same one.", option)
		return true
	}
	for _, class := range c.classNames() {
		if stored.Class(class) == nil && !isParseClass(class) {
			c.fault(sameAppFix(option), "%s holds another app: it lacks the class %s.", option, class)
			return false
		}
	}
	return c.checkSample(ctx, option, database)
}

// checkSample returns true if the database has the rows that Parse Server serves.
func (c *checker) checkSample(ctx context.Context, option string, database *mongodb.Client) bool {
	anyCompared := false
	for _, class := range c.classesToSample() {
		found, err := c.matchRows(ctx, database, class)
		if err == nil && found == rowsDiffer {
			// A row may have changed between the two reads.
			found, err = c.matchRows(ctx, database, class)
		}
		if err != nil {
			c.unanswered(option+" cannot be compared with Parse Server", err)
			return false
		}
		if found == rowsDiffer {
			c.fault(sameAppFix(option), "%s holds another app, or an old copy of this one: "+
				"rows of %s that Parse Server has are missing or differ.", option, class)
			return false
		}
		anyCompared = anyCompared || found == rowsMatch
	}
	if !anyCompared {
		c.note("%s has the app's classes, but no row could be compared to show that it is the same app.", option)
		return true
	}
	c.ok("%s is the same app.", option)
	return true
}

func (c *checker) classesToSample() []string {
	var classes []string
	if c.schema.Class(userClass) != nil {
		classes = append(classes, userClass)
	}
	for _, view := range c.exposed() {
		if view.Class() != userClass {
			classes = append(classes, view.Class())
		}
	}
	return classes[:min(len(classes), sampledClasses)]
}

// A rowMatch is what a sample of one class says of a database.
type rowMatch int

const (
	noRowsCompared rowMatch = iota
	rowsMatch
	rowsDiffer
)

// matchRows looks in one direction only, since a trigger may keep rows even from the master key.
func (c *checker) matchRows(ctx context.Context, database *mongodb.Client, class string) (rowMatch, error) {
	view, err := c.whole.View(class, security.Find)
	if err != nil {
		return noRowsCompared, err
	}
	if triggers := c.triggers(ctx, class); triggers.After && triggers.Doubt == "" {
		return noRowsCompared, nil // It may change any value, or make rows up.
	}
	served, err := firstRows(ctx, c.master(), view, nil, sampledRows, "updatedAt")
	switch {
	case refusedByParse(err), err == nil && len(served) == 0:
		return noRowsCompared, nil
	case err != nil:
		return noRowsCompared, err
	}
	// No query through Parse Server's rules can name these, but they are there.
	imported, err := database.Imported(ctx, class, each(served, security.Row.ID))
	if err != nil {
		return noRowsCompared, err
	}
	if len(imported) > 0 && database == c.backend.Mongo {
		c.note("class %s has rows whose _id is an ObjectId, as after an import. "+
			"Parse Server lists them, but cannot get, change or point to one by its id.", class)
	}
	served = slices.DeleteFunc(served, func(row security.Row) bool { return slices.Contains(imported, row.ID()) })
	if len(served) == 0 {
		return rowsMatch, nil
	}
	ids := security.IDs(each(served, security.Row.ID)...)
	stored, err := firstRows(ctx, database.Reader(nil), view, ids, sampledRows, "updatedAt")
	if err != nil {
		return noRowsCompared, err
	}
	if !slices.Equal(versionsOf(served), versionsOf(stored)) {
		return rowsDiffer, nil
	}
	return rowsMatch, nil
}

// versionsOf returns each row's id with the time of its last change, sorted.
func versionsOf(rows []security.Row) []string {
	versions := each(rows, func(row security.Row) string { return row.ID() + gjson.Get(string(row), "updatedAt").Str })
	slices.Sort(versions)
	return versions
}
