package names

import (
	"strings"
	"testing"
)

func TestSecretsAreGuessedFromNames(t *testing.T) {
	for want, list := range map[bool]string{
		true: `password passwordHash password_digest pwd apiKey api_key APIKey apikey stripeKey stripeSecretKey
			clientSecret secret2 accessToken refresh_token resettoken tokens deviceToken salt pin PINCode otpSeed
			mfaSecret ssn SSN cvv iban cardNumber credit_card accountNumber recoveryCodes resetCode privateKeyPem
			credentials webhookUrl AccessToken ApiKey PasswordReset`,
		false: `title name username shipping pinned opinion secretary keyword keywords key monkey hashtag hashtags
			tokenCount tokenizer passenger compass zipCode countryCode cardType phoneNumber author asphalt lesson
			Ticket`,
	} {
		for name := range strings.FieldsSeq(list) {
			if SoundsSecret(name) != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
}
