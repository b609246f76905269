package inspect

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/template"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cloudcode"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

//go:embed starter.tmpl
var starterText string

var (
	starterFuncs    = template.FuncMap{"join": joinWords, "token": token}
	starterTemplate = template.Must(template.New("").Funcs(starterFuncs).Parse(starterText))
	vectorName      = regexp.MustCompile(`(?i)(embedding|vector)s?(Digest|Meta)?$`)
)

// StarterSettings are the flags and variables that stand in for a configuration, before there is one.
var StarterSettings = parse.SettingNames{ //nolint:gosec // these are names, and no secrets
	ServerURL:     "--server-url",
	AppID:         "--app-id",
	MasterKey:     "PARSE_MASTER_KEY",
	RESTAPIKey:    "PARSE_REST_API_KEY",
	ClientKey:     "PARSE_CLIENT_KEY",
	JavaScriptKey: "PARSE_JAVASCRIPT_KEY",
	DotNetKey:     "PARSE_DOTNET_KEY",
}

// StarterOptions is what [Starter] cannot learn from the app.
type StarterOptions struct {
	// App is what the Backend was opened with.
	App backend.Config
	// Site is empty to serve only this machine.
	Site string
	// Cloud, if set, gives each function a commented-out block.
	Cloud *cloudcode.Findings
	// Warnings is told what was not read of the app and its Cloud Code, since the Caddyfile often goes to a file.
	Warnings io.Writer
}

type starter struct {
	StarterOptions
	Open    []string
	Classes []starterClass
	// Filters are the lines that would give users their own rows, where no ACL or beforeFind does.
	Filters []string
	Profile *profile
	// Functions has the lines of each function's block, and Gaps a sentence for each that may be missing.
	Functions [][]string
	Gaps      []string
}

type starterClass struct {
	Name string
	// Hidden says why the class is hidden, if it is.
	Hidden                             string
	Fields, Secrets, Vectors, Personal []string
	// Notes are sentences on what guards the class.
	Notes []string
	// TenantScope is the column that holds the Profile's tenant, if any.
	TenantScope string
}

// Starter writes a Caddyfile for a live app, which opens the classes and fields that it lists to
// the app's users, and nothing else. It names the variables that hold the keys, and has none in it.
func Starter(ctx context.Context, w io.Writer, b *backend.Backend, options StarterOptions) error {
	p := probe{backend: b}
	if err := p.readSchema(ctx, StarterSettings); err != nil {
		return err
	}
	if mistake := p.brokenBatch(ctx); mistake != nil {
		_, _ = fmt.Fprintln(options.Warnings, "Warning:", mistake, "Then run init again.") // check says it too.
	}
	s := starter{StarterOptions: options, Profile: likelyProfile(p.whole)}
	for _, view := range p.whole.Listed() {
		// Without _User, every pointer to a user would be blanked.
		if isParseClass(view.Class()) && view.Class() != userClass {
			continue
		}
		class := starterClassOf(view)
		if class.Hidden == "" {
			s.Open = append(s.Open, class.Name)
			class.TenantScope = s.Profile.scopeOf(class.Name)
			class.Notes = s.survey(ctx, &p, view)
		}
		s.Classes = append(s.Classes, class)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.Open == nil {
		s.Open = []string{userClass} // With no list, every class would be open.
	}
	if s.Cloud != nil {
		s.Functions, s.Gaps = FunctionBlocks(s.Cloud, s.Open)
	}
	for _, gap := range s.Gaps {
		_, _ = fmt.Fprintln(s.Warnings, "--cloud:", gap) // The Caddyfile says it too.
	}
	return starterTemplate.Execute(w, s)
}

// survey returns the notes on an open class, and adds the filter that it may need.
func (s *starter) survey(ctx context.Context, p *probe, view *security.View) []string {
	var notes []string
	note := func(format string, args ...any) {
		notes = append(notes, commentf(format, args...))
	}
	class := view.Class()
	triggers := p.triggers(ctx, class)
	if triggers.Any() {
		note("%s %s, so every tool reads it through Parse Server.", class, triggers)
	}
	protected, err := p.protectedFromPublic(ctx, view)
	switch {
	case err != nil && !triggers.Any():
		note("Which fields Parse Server's protectedFields hides is unknown: %s.", explain(err))
	case len(protected) > 0:
		note("Parse Server's protectedFields hides from the public: %s", joinWords(protected))
	}
	who, err := p.audienceOf(ctx, class)
	switch {
	case err != nil && !triggers.Any():
		note("Whether its rows have ACLs is unknown: %s.", explain(err))
	case who != fewerThanAll && triggers.Any():
		note("No ACL guards its rows: %s can read all that its triggers let through.", who)
	case who != fewerThanAll:
		note("No ACL or trigger guards its rows: %s can read all of %s.", who, class)
	}
	hasBeforeFind := triggers.Before && triggers.Doubt == ""
	if filter := ownerFilter(view.Schema()); filter != "" && who != fewerThanAll && !hasBeforeFind {
		s.Filters = append(s.Filters, filter)
	}
	return notes
}

func starterClassOf(view *security.View) starterClass {
	class := starterClass{Name: view.Class()}
	switch {
	case class.Name == userClass:
		// It stays open, for the sake of pointers to users.
	case !openToClients(view):
		class.Hidden = "Parse Server lets no client read it"
	case names.SoundsSecret(class.Name):
		class.Hidden = "its name suggests secrets"
	}
	for _, field := range ownColumns(view) {
		switch {
		case looksSecret(field):
			class.Secrets = append(class.Secrets, field.Name)
		case vectorName.MatchString(field.Name):
			class.Vectors = append(class.Vectors, field.Name)
		case class.Name == userClass && field.Name != "username":
			class.Personal = append(class.Personal, field.Name)
		default:
			class.Fields = append(class.Fields, field.Name)
		}
	}
	if class.Fields == nil {
		class.Fields = []string{"objectId"} // With no list, every field would be open.
	}
	return class
}

func joinWords(words []string) string { return strings.Join(words, " ") }

// commentf returns text that stays within a comment, whatever Parse Server or the app's source said.
// A line break would end it, Caddy fills in {$NAME} even there, and caddy fmt pairs up backticks.
func commentf(format string, args ...any) string {
	text := joinWords(strings.Fields(fmt.Sprintf(format, args...)))
	return printable(strings.NewReplacer("{$", "{ $", "`", "'").Replace(text))
}

// token quotes text that a Caddyfile would take for several words or for a comment.
func token(text string) string {
	if strings.ContainsAny(text, " \t\"#<\\") {
		return "`" + text + "`"
	}
	return text
}
