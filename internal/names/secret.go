package names

import (
	"regexp"
	"strings"
)

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])|([a-zA-Z])([0-9])`)
	// secretName matches a name in snake_case. Short words must stand alone: "pin", but not "shipping".
	secretName = regexp.MustCompile(`passw(or)?d|passphrase|passcode|credential|social_?security|` +
		`(secret|token|` +
		`(api|access|private|master|signing|encryption|licen[cs]e|auth|session|client|ssh)_?key)s?(_|$)|` +
		`(^|_)(pass|pwd|pin|salt|hash|hashed|otp|totp|mfa|jwt|cookie|bearer|ssn|cvv|cvc|iban|dsn|` +
		`credit_card|tax_id|connection_string|webhook(_url)?|` +
		`(card|account|routing|passport)_?(number|num|no)|` +
		`(recovery|backup|reset|verification|security|access|auth|invite)_?code)s?(_|$)|_keys?$`)
)

// SoundsSecret guesses from the name of a class, a field or a key alone.
func SoundsSecret(name string) bool {
	words := strings.ToLower(wordStart.ReplaceAllString(strings.ReplaceAll(name, "-", "_"), "$1$3${5}_$2$4$6"))
	return secretName.MatchString(words) && !strings.HasSuffix(words, "_count")
}
