package parse

import (
	"regexp"
	"slices"
	"strings"
)

// Parse Server sends a trigger's crash and its deliberate `throw new Error("You are banned")` in the
// same form, so only the text can tell them apart.

// crashCodes are Parse's for an internal error, a failed connection and a timeout.
var crashCodes = []int{1, 100, 124}

var crashText = regexp.MustCompile(strings.Join([]string{
	// Node's system errors
	`\b(E(CONN|HOST|NET|ADDR|AI_|NOT(FOUND|CONN|DIR)|TIMEDOUT|PIPE|ACCES\b|PERM\b|NOENT|PROTO|MFILE|SOCKET|AUTH\b))`,
	`\bERR_[A-Z]|getaddrinfo|socket hang up|fetch failed|socket disconnected|other side closed`,
	`(?i:self.signed certificate|unable to (verify|get local)|certificate has expired|certificate's altnames)`,
	// JavaScript's own
	`Cannot (read|set|destructure|convert|access|find module)|is not (a function|defined|iterable|a constructor)`,
	`Unexpected (token|end of)|is not valid JSON|Invalid URL|Failed to parse URL|Maximum call stack|\[object Object\]`,
	`\b[A-Z]\w+(Error|Exception)\b|\n\s+at |node_modules|\.[cm]?[jt]s:\d`,
	// HTTP clients and database drivers
	`(?i:status code \d{3}|\bHTTP \d{3}|timeout of \d+|timed out after|operation was aborted|request to \S+ failed)`,
	`XMLHttpRequest|\bE11000\b|(?i:(authentication failed|access denied) for user|relation "\S+" does not exist)`,
	`(?i:\bapi[ _-]?key\b|<html|<!doctype)`,
	// Places within the operator's network
	`[A-Za-z][\w.-]*:\d{2,5}\b|\d\.\d+:\d{2,5}\b|\]:\d{2,5}\b|\blocalhost\b|\w\.(internal|local|lan|svc|corp)\b`,
	`://[\w-]+(/|\s|$)|://\d|://\S+@|\b(mongodb(\+srv)?|postgres(ql)?|rediss?|amqps?|smtps?)://`,
}, "|"))

func isCrash(refused *Refusal) bool {
	return slices.Contains(crashCodes, refused.Code) || crashText.MatchString(refused.Text)
}

var urlCredentials = regexp.MustCompile(`://[^/\s]+@|\?\S+`)

// withoutCredentials drops the user and the query from each URL in a text.
func withoutCredentials(text string) string {
	return urlCredentials.ReplaceAllStringFunc(text, func(found string) string {
		if strings.HasPrefix(found, "?") {
			return ""
		}
		return "://"
	})
}
