package oauth

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
)

// A purpose says what a sealed text is, and in which version of its format. It begins the text and
// is authenticated with it, so that one kind can never pass for another.
type purpose string

const (
	asClientID     purpose = "pmc1_"
	asCode         purpose = "pmo1_"
	asAccessToken  purpose = "pma1_"
	asRefreshToken purpose = "pmr1_"
	asFlow         purpose = "pmv1_"
	asTerms        purpose = "pmt1_"
	asQuestion     purpose = "pmq1_"
	asPreview      purpose = "pmp1_"
	asListings     purpose = "pml1_"
	asAbout        purpose = "pmg1_"
	asStep         purpose = "pms1_"
	asStepCookie   purpose = "pmx1_"
	asTap          purpose = "pmd1_"
	asVisit        purpose = "pmb1_"
	asAccountForm  purpose = "pmf1_"
	asReport       purpose = "pmn1_"
	asDownload     purpose = "pme1_"
	asDocument     purpose = "pmk1_"
)

const nameSize = 16

var sealEncoding = base64.RawURLEncoding.Strict()

// A sealer encrypts and authenticates values, so that they can be left with whoever brings them
// back. XChaCha20's nonce is long enough to be random however many are sealed.
type sealer struct {
	secret []byte
	aead   cipher.AEAD
}

func newSealer(secret []byte) sealer {
	s := sealer{secret: secret}
	s.aead, _ = chacha20poly1305.NewX(s.derive("seal", chacha20poly1305.KeySize)) // the size is right
	return s
}

func (s sealer) derive(use string, size int) []byte {
	key, _ := hkdf.Key(sha256.New, s.secret, nil, "parse_mcp oauth v1 "+use, size) // fails only for huge sizes
	return key
}

// name gives a value a name that tells nothing of it without the secret.
func (s sealer) name(kind, value string) string {
	return hex.EncodeToString(s.derive("name "+kind+" "+value, nameSize))
}

func (s sealer) seal(as purpose, value any) string {
	plain, _ := json.Marshal(value) // plain structs
	return s.sealBytes(as, plain)
}

func (s sealer) sealBytes(as purpose, plain []byte) string {
	nonce := randomBytes(s.aead.NonceSize())
	sealed := s.aead.Seal(nonce, nonce, plain, []byte(as)) // after the nonce
	return string(as) + sealEncoding.EncodeToString(sealed)
}

func (s sealer) open(as purpose, text string, into any) bool {
	plain, opened := s.openBytes(as, text)
	if !opened {
		return false
	}
	return json.Unmarshal(plain, into) == nil
}

func (s sealer) openBytes(as purpose, text string) ([]byte, bool) {
	encoded, ours := strings.CutPrefix(text, string(as))
	if !ours {
		return nil, false
	}
	sealed, err := sealEncoding.DecodeString(encoded)
	if err != nil || len(sealed) < s.aead.NonceSize() {
		return nil, false
	}
	nonce, ciphertext := sealed[:s.aead.NonceSize()], sealed[s.aead.NonceSize():]
	plain, err := s.aead.Open(nil, nonce, ciphertext, []byte(as))
	return plain, err == nil
}

func randomBytes(size int) []byte {
	random := make([]byte, size)
	_, _ = rand.Read(random) // never fails
	return random
}
