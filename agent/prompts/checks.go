package prompts

import (
	"regexp"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxRecentRows = 100

// check returns the named argument in the form that goes into the text.
type check func(in input, name string) (string, error)

// fieldOf accepts a field that the caller may filter on, in the class of another argument.
func fieldOf(classArg string) check {
	return func(in input, name string) (string, error) {
		view, err := in.access.Readable(in.Args[classArg])
		if err != nil {
			return "", err
		}
		field, err := view.Comparable(in.Args[name])
		return field.Name, err
	}
}

func checkLimit(in input, name string) (string, error) {
	limit, err := strconv.Atoi(in.Args[name])
	if err != nil || limit < 1 {
		return "", security.Errorf(security.InvalidArgument, "Argument %s must be a whole number from 1 to %d.",
			name, maxRecentRows)
	}
	return strconv.Itoa(min(limit, maxRecentRows)), nil
}

// maxIDLength and objectID are stricter than elsewhere, since an id goes into the prompt's text, and
// many joined words could spell an instruction. They admit the likes of sku.100, auth0|42 and a@b.co.
const maxIDLength = 32

var objectID = regexp.MustCompile(`^[A-Za-z0-9]+([.|@:][A-Za-z0-9]+){0,2}$`)

func checkID(in input, name string) (string, error) {
	if len(in.Args[name]) > maxIDLength || !objectID.MatchString(in.Args[name]) {
		return "", security.Errorf(security.InvalidArgument,
			"Argument %s must be an object id of up to 32 letters and digits, with at most two of . | @ : between. "+
				"For another id, use query_class.", name)
	}
	return in.Args[name], nil
}

func checkTime(in input, name string) (string, error) {
	at, ok := in.access.ParseTime(in.Args[name])
	if !ok {
		return "", security.Errorf(security.InvalidArgument,
			"Argument %s must be an ISO 8601 time, such as 2025-08-01 or 2025-08-01T09:30:00Z.", name)
	}
	return security.FormatTime(at), nil
}
