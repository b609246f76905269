package option

import (
	"errors"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// NotNegative refuses a negative number or duration.
func NotNegative[N ~int | ~int64 | ~float64](option string, n N) error {
	return FailIf(n < 0, option, "cannot be negative")
}

// IsEmptyList tells a list that was written with nothing in it from one that was left out.
func IsEmptyList(list []string) bool { return list != nil && len(list) == 0 }

// NotEmptyList refuses a list that was written with nothing in it.
func NotEmptyList(option string, list []string) error {
	return FailIf(IsEmptyList(list), option, EmptyList)
}

// CheckName refuses what cannot name a handler, an agent or a model.
func CheckName(name string) error {
	if !names.IsName(name) {
		return errors.New("a name has only letters, digits, _ and -")
	}
	return nil
}

// CheckURL accepts an http or https address with no more than a path.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return errors.New("must be a whole URL, starting with http:// or https://")
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return errors.New("cannot have a user, a password, a query or a fragment")
	}
	return nil
}

// CheckURLWithQuery is [CheckURL] for an address that may have a query.
func CheckURLWithQuery(text string) error {
	address, _, _ := strings.Cut(text, "?")
	return CheckURL(address)
}
