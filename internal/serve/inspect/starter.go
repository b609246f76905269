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
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

//go:embed starter.tmpl
var starterText string

var (
	starterFuncs    = template.FuncMap{"join": joinWords, "token": token}
	starterTemplate = template.Must(template.New("").Funcs(starterFuncs).Parse(starterText))
	vectorName      = regexp.MustCompile(`(?i)(embedding|vector)s?(Digest|Meta)?$`)
)

type starter struct {
	Site    string
	App     backend.Config
	Open    []string
	Classes []starterClass
}

type starterClass struct {
	Name string
	// Hidden says why the class is hidden, if it is.
	Hidden                             string
	Fields, Secrets, Vectors, Personal []string
}

// Starter writes a Caddyfile for a live app, which opens the classes and fields that it lists to
// the app's users, and nothing else. With no site, it serves only this machine. It names the
// variables that hold the keys, and has none in it. The Backend was opened with that Config.
func Starter(ctx context.Context, w io.Writer, b *backend.Backend, app backend.Config, site string) error {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	p := probe{backend: b}
	if err := p.readSchema(ctx); err != nil {
		return fmt.Errorf("%w\ninit takes these from --server-url, --app-id, "+
			"PARSE_MASTER_KEY, PARSE_REST_API_KEY and PARSE_CLIENT_KEY", err)
	}
	return writeStarter(w, app, site, p.whole)
}

func writeStarter(w io.Writer, app backend.Config, site string, whole *security.Access) error {
	s := starter{Site: site, App: app}
	for _, view := range whole.Listed() {
		// Without _User, every pointer to a user would be blanked.
		if isParseClass(view.Class()) && view.Class() != userClass {
			continue
		}
		class := starterClassOf(view)
		s.Classes = append(s.Classes, class)
		if class.Hidden == "" {
			s.Open = append(s.Open, class.Name)
		}
	}
	if s.Open == nil {
		s.Open = []string{userClass} // With no list, every class would be open.
	}
	return starterTemplate.Execute(w, s)
}

func starterClassOf(view *security.View) starterClass {
	class := starterClass{Name: view.Class()}
	switch {
	case class.Name == userClass:
		// It stays open, for the sake of pointers to users.
	case !openToClients(view):
		class.Hidden = "Parse Server lets no client read it"
	case soundsSecret(class.Name):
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

// token quotes text that a Caddyfile would take for several words or for a comment.
func token(text string) string {
	if strings.ContainsAny(text, " \t\"#<\\") {
		return "`" + text + "`"
	}
	return text
}
