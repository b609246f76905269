package harness

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // TOTP is defined with it
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// EnrolTOTP turns MFA on for a user of an app whose auth.mfa option has TOTP, and returns their
// authenticator, which gives the current code.
func (a *App) EnrolTOTP(tb testing.TB, user stack.User) func() string {
	tb.Helper()
	secret := []byte(rand.Text())[:20]
	code := func() string {
		mac := hmac.New(sha1.New, secret)
		Check(tb, binary.Write(mac, binary.BigEndian, time.Now().Unix()/30))
		sum := mac.Sum(nil)
		return fmt.Sprintf("%06d", binary.BigEndian.Uint32(sum[sum[len(sum)-1]&0xf:])&0x7fffffff%1_000_000)
	}
	factor := stack.Object{"secret": base32.StdEncoding.EncodeToString(secret), "token": code()}
	change := stack.Object{"authData": stack.Object{"mfa": factor}}
	Check(tb, a.As(user.SessionToken).Do(tb.Context(), http.MethodPut, "/users/"+user.ID, change, nil))
	return code
}
