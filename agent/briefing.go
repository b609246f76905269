package agent

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxInstructions = 4000

// The values of ObjectArguments.
const (
	objectsAsJSON = "json"
	objectsAsText = "text"
)

// Briefing is what a model is told about the app, beside its schema. An App has one, and so may a
// Definition.
type Briefing struct {
	// Instructions are the app's glossary and rules, in up to 4,000 characters. An agent's follow
	// the handler's.
	Instructions string `json:"instructions,omitempty"`

	// Timezone is the zone of a caller's dates that name none: an IANA name, or an offset such as
	// +05:30. An agent's replaces the handler's. Default: UTC.
	Timezone string `json:"timezone,omitempty"`

	// ObjectArguments declares where, data and other free-form arguments as objects, or as strings of
	// JSON for hosts that drop objects. Both are always accepted. An agent's replaces the handler's.
	// Default: json.
	ObjectArguments string `json:"object_arguments,omitempty"`
}

// ValidateBriefing reports the first mistake in the settings.
func ValidateBriefing(b Briefing) error {
	if length := utf8.RuneCountInString(b.Instructions); length > maxInstructions {
		return option.In("instructions", fmt.Errorf("has %d characters, and the most is %d: "+
			"move what is about one class to its description or usage", length, maxInstructions))
	}
	if _, ok := calendar.Zone(b.Timezone); !ok {
		return option.In("timezone",
			fmt.Errorf("%s is not a time zone: give %s", names.Quote(b.Timezone), calendar.ZoneForms))
	}
	form := cmp.Or(b.ObjectArguments, objectsAsJSON)
	return option.In("object_arguments",
		option.AllAmong("form", []string{form}, []string{objectsAsJSON, objectsAsText}))
}

// briefing is an App's Briefing together with a Definition's.
type briefing struct {
	instructions  string
	zone          *time.Location
	objectsAsText bool
}

// joinBriefings takes two that have been checked.
func joinBriefings(app, own Briefing) briefing {
	zone, _ := calendar.Zone(cmp.Or(own.Timezone, app.Timezone))
	instructions := strings.TrimSpace(app.Instructions) + "\n\n" + strings.TrimSpace(own.Instructions)
	return briefing{
		instructions:  security.Defuse(strings.TrimSpace(instructions)),
		zone:          zone,
		objectsAsText: cmp.Or(own.ObjectArguments, app.ObjectArguments) == objectsAsText,
	}
}

// Instructions returns the operator's glossary and rules for this caller's model, if there are any.
func (a *Agent) Instructions() string { return a.factory.briefing.instructions }

// timezone returns the name of the caller's zone, or "" for UTC.
func (a *Agent) timezone() string {
	if a.factory.briefing.zone == time.UTC {
		return ""
	}
	return a.factory.briefing.zone.String()
}
