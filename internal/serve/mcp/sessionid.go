package mcp

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash"
	"strings"
	"sync"
	"time"
)

const sessionLifetime = 30 * 24 * time.Hour

// A session id is idPrefix and then, in base64url, these fields at these offsets. The seal
// signs what is before it, and shows that this server issued the id. The owner tag signs what
// is before it and the principal, so one check is enough for the owner's requests.
// With flagNamed, a dot and the client's name follow, also in base64url, and the seal signs that too.
const (
	idPrefix = "v1."

	atNonce   = 0
	atExpiry  = atNonce + 16
	atVersion = atExpiry + 8
	atFlags   = atVersion + len(latestSessionVersion)
	atSeal    = atFlags + 1
	atOwner   = atSeal + tagSize
	idSize    = atOwner + tagSize
	tagSize   = 16

	flagCanElicit = 1
	flagNamed     = 2
	flagShowsApps = 4
	// hostShift puts the host in the upper half of the flags.
	hostShift = 4
)

// The labels keep one kind of signature from passing as another, or as any other use of the secret.
const (
	sealLabel  = "parse_mcp session v1 seal\x00"
	ownerLabel = "parse_mcp session v1 owner\x00"
)

var (
	idEncoding = base64.RawURLEncoding.Strict()

	errNoSession      = errors.New("no such session")
	errForeignSession = errors.New("the session has another owner")
)

// A session is what its id says. The server keeps nothing else about it.
type session struct {
	id        string
	version   string
	canElicit bool
	showsApps bool
	host      host
	expires   time.Time
	// client is what the client calls itself, if that is kept.
	client string
}

// A signer issues and checks session ids.
type signer struct{ macs sync.Pool }

// A mac is an HMAC with room for its input and output, so that using it allocates nothing.
type mac struct {
	hash    hash.Hash
	scratch []byte
}

func newSigner(secret []byte) *signer {
	secret = bytes.Clone(secret)
	return &signer{sync.Pool{New: func() any { return &mac{hash: hmac.New(sha256.New, secret)} }}}
}

func (s *signer) tag(label string, signed []byte, principal string) [tagSize]byte {
	m, _ := s.macs.Get().(*mac)
	defer s.macs.Put(m)
	m.scratch = append(m.scratch[:0], label...)
	m.scratch = append(m.scratch, signed...)
	m.scratch = append(m.scratch, principal...)
	m.hash.Reset()
	m.hash.Write(m.scratch)
	m.scratch = m.hash.Sum(m.scratch[:0])
	return [tagSize]byte(m.scratch)
}

// issue returns a new id for a session that principal owns.
func (s *signer) issue(details session, principal string) string {
	raw := make([]byte, atExpiry, idSize)
	rand.Read(raw)
	raw = binary.BigEndian.AppendUint64(raw, uint64(details.expires.Unix())) //nolint:gosec // after 1970
	raw = append(raw, details.version...)
	raw = append(raw, byte(details.host)<<hostShift)
	if details.canElicit {
		raw[atFlags] |= flagCanElicit
	}
	if details.showsApps {
		raw[atFlags] |= flagShowsApps
	}
	var name string
	if details.client != "" {
		raw[atFlags] |= flagNamed
		name = "." + idEncoding.EncodeToString([]byte(details.client))
	}
	seal := s.tag(sealLabel, raw, name)
	raw = append(raw, seal[:]...)
	owner := s.tag(ownerLabel, raw, principal)
	return idPrefix + idEncoding.EncodeToString(append(raw, owner[:]...)) + name
}

// open returns the session that id names. It fails with errForeignSession or errNoSession.
func (s *signer) open(id, principal string) (session, error) {
	var raw [idSize]byte
	text, ok := strings.CutPrefix(id, idPrefix)
	size := idEncoding.EncodedLen(idSize)
	if !ok || len(text) < size {
		return session{}, errNoSession
	}
	text, name := text[:size], text[size:]
	if n, err := idEncoding.Decode(raw[:], []byte(text)); err != nil || n != idSize {
		return session{}, errNoSession
	}
	isSealed := func() bool {
		seal := s.tag(sealLabel, raw[:atSeal], name)
		return hmac.Equal(seal[:], raw[atSeal:atOwner])
	}
	if owner := s.tag(ownerLabel, raw[:atOwner], principal); !hmac.Equal(owner[:], raw[atOwner:]) {
		if isSealed() {
			return session{}, errForeignSession
		}
		return session{}, errNoSession
	}
	// The owner tag does not cover the name.
	if (name != "" || raw[atFlags]&flagNamed != 0) && !isSealed() {
		return session{}, errNoSession
	}
	client, _ := idEncoding.DecodeString(strings.TrimPrefix(name, "."))     // as issued
	expires := time.Unix(int64(binary.BigEndian.Uint64(raw[atExpiry:])), 0) //nolint:gosec // as issued
	if !expires.After(time.Now()) {
		return session{}, errNoSession
	}
	return session{
		id:        id,
		version:   string(raw[atVersion:atFlags]),
		canElicit: raw[atFlags]&flagCanElicit != 0,
		showsApps: raw[atFlags]&flagShowsApps != 0,
		host:      host(raw[atFlags] >> hostShift),
		expires:   expires,
		client:    string(client),
	}, nil
}
