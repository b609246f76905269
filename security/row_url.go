package security

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxURLBytes is about the most that browsers and servers all take.
const maxURLBytes = 2000

var (
	// linkBlank matches {field}, and {row.field} for a name that a Caddyfile takes for its own, as it does {path}.
	linkBlank = regexp.MustCompile(`\{(?:row\.)?([^{}]*)\}`)
	linkHost  = regexp.MustCompile(`^https?://([^/?#]*)`)
	// fixedDomain matches a host whose blanks can choose no more than a subdomain.
	fixedDomain = regexp.MustCompile(`^[^{}]*$|\.[^{}.]+\.[^{}.]+$`)
	hostLabel   = regexp.MustCompile(`^[A-Za-z0-9-]{1,63}$`)
)

// LinkFields returns the fields that the Link names.
func (c ClassPolicy) LinkFields() []string {
	var fields []string
	for _, blank := range linkBlank.FindAllStringSubmatch(c.Link, -1) {
		fields = append(fields, blank[1])
	}
	return fields
}

func (c ClassPolicy) validateLink() error {
	if c.Link == "" {
		return nil
	}
	const example = "such as https://app.example.com/tickets/{objectId}"
	sample := linkBlank.ReplaceAllString(c.Link, "x")
	parsed, err := url.Parse(sample)
	host := linkHost.FindStringSubmatch(c.Link)
	switch {
	case err != nil || host == nil || parsed.Hostname() == "" || strings.ContainsAny(sample, "{} "):
		return errors.New("link must be an http or https URL, " + example)
	case parsed.User != nil:
		return errors.New("link cannot hold a user name or password, since a model is shown it")
	case !fixedDomain.MatchString(host[1]):
		return errors.New("link must name its domain: a field can choose only a subdomain")
	case len(c.LinkFields()) == 0:
		return errors.New("link must name a field of the row, " + example)
	}
	for _, field := range c.LinkFields() {
		if err := c.validateLinkField(field); err != nil {
			return err
		}
	}
	return nil
}

func (c ClassPolicy) validateLinkField(field string) error {
	switch {
	case names.IsInternal(field) || field == aclField:
		return fmt.Errorf("link names %q, which is never exposed", field)
	case !names.IsField(field):
		return fmt.Errorf("link: {%s} is not a field of the row. Write {objectId} or another column, "+
			"and {row.path} for one whose name the Caddyfile takes for its own", field)
	case !c.passesAllowlist(field):
		return fmt.Errorf("link names %q, which is not in fields: add it there or use another", field)
	}
	return nil
}

// LinkTemplate returns the class's Link with its fields spelled as results do, or "" if it has none
// or names a field outside the View.
func (v *View) LinkTemplate() string {
	return v.fillLink(func(column string, _ bool) (string, bool) { return "{" + column + "}", true })
}

// URL returns where a person opens a row that the View has shaped. It is "" if the class has no Link,
// or if the row does not show a value for each of its fields.
func (v *View) URL(row []byte) string {
	filled := v.fillLink(func(column string, inHost bool) (string, bool) {
		text := linkText(gjson.GetBytes(row, column))
		if inHost {
			return text, hostLabel.MatchString(text)
		}
		// A browser takes dots for a step along the path, however they are escaped.
		isUsable := !slices.Contains([]string{"", ".", ".."}, text)
		return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), isUsable
	})
	if len(filled) > maxURLBytes {
		return ""
	}
	return filled
}

// fillLink returns "" unless every blank is a visible column, for which fill has a text.
func (v *View) fillLink(fill func(column string, inHost bool) (string, bool)) string {
	link := v.policy.Link
	hostEnd := len(linkHost.FindString(link))
	var filled strings.Builder
	copied := 0
	for _, at := range linkBlank.FindAllStringSubmatchIndex(link, -1) {
		column, err := v.Column(link[at[2]:at[3]])
		if err != nil {
			return ""
		}
		text, ok := fill(column.Name, at[0] < hostEnd)
		if !ok {
			return ""
		}
		filled.WriteString(link[copied:at[0]] + text)
		copied = at[1]
	}
	return filled.String() + link[copied:]
}

// linkText returns a scalar as text, and a pointer as its id. Any other value gives "".
func linkText(value gjson.Result) string {
	switch {
	case value.Type == gjson.Number:
		return value.Raw
	case value.IsObject() && value.Get("_type").Str == string(TypePointer):
		return value.Get("id").Str
	case value.Type == gjson.JSON:
		return ""
	}
	return value.String()
}
