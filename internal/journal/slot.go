package journal

import (
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

const (
	// formatVersion is the first byte of every record.
	formatVersion = 1
	nameSize      = 16
)

// A slot is the place of one sealed record. Its name tells nothing without the secret, and a record
// opens only under its own name.
type slot struct {
	records Records
	name    string
	aead    cipher.AEAD
}

// envelope is what a slot holds.
type envelope struct {
	// Holder has the record to itself until HeldUntil.
	Holder    string          `json:"holder,omitempty"`
	HeldUntil time.Time       `json:"held_until,omitzero"`
	Expires   time.Time       `json:"expires"`
	Value     json.RawMessage `json:"value"`
	// Step names this value among those that the record has had. A renewal keeps it.
	Step string `json:"step,omitempty"`
	// Unannounced are earlier steps of which the Witnesses may not have heard.
	Unannounced []string `json:"unannounced,omitempty"`
}

// A sighting is a slot as it was read.
type sighting struct {
	envelope
	// sealed is nil if there was no record.
	sealed []byte
}

func (s sighting) found() bool  { return s.sealed != nil }
func (s sighting) isHeld() bool { return s.Holder != "" && time.Now().Before(s.HeldUntil) }

func (j *Journal) durableSlot(kind string, path ...string) (slot, error) {
	return j.slotIn(j.storage.Load().Durable, kind, path)
}

func (j *Journal) sharedSlot(kind string, path ...string) (slot, error) {
	return j.slotIn(j.storage.Load().Shared, kind, path)
}

func (j *Journal) slotIn(records Records, kind string, path []string) (slot, error) {
	secret := j.storage.Load().Secret()
	if secret == nil {
		return slot{}, outage(context.Background(), errors.New("the store has not given the signing key yet"))
	}
	info := fmt.Sprintf("parse_mcp journal v1 %s %q", kind, path)
	derived, err := hkdf.Key(sha256.New, secret, nil, info, nameSize+chacha20poly1305.KeySize)
	if err != nil {
		return slot{}, err
	}
	aead, err := chacha20poly1305.NewX(derived[nameSize:])
	if err != nil {
		return slot{}, err
	}
	name := "journal:v1:" + kind + ":" + hex.EncodeToString(derived[:nameSize])
	return slot{records: records, name: name, aead: aead}, nil
}

// seal, like all that encodes a record, leaves out the escapes for HTML. With them a value could take six
// times what it is charged.
func (s slot) seal(e envelope) ([]byte, error) {
	plain, err := compactjson.Marshal(e)
	if err != nil {
		return nil, err
	}
	nonce := make([]byte, s.aead.NonceSize())
	_, _ = rand.Read(nonce) // never fails
	header := append([]byte{formatVersion}, nonce...)
	return s.aead.Seal(header, nonce, plain, nil), nil
}

func (s slot) open(sealed []byte) (envelope, error) {
	var e envelope
	headerSize := 1 + s.aead.NonceSize()
	if len(sealed) < headerSize || sealed[0] != formatVersion {
		return e, fmt.Errorf("the record %s is damaged, or from a newer parse_mcp", s.name)
	}
	plain, err := s.aead.Open(nil, sealed[1:headerSize], sealed[headerSize:], nil)
	if err != nil {
		return e, fmt.Errorf("the record %s is damaged", s.name)
	}
	return e, json.Unmarshal(plain, &e)
}

// read decodes the record's value into a pointer, unless that is nil. A record that cannot be opened
// is an error, and never a missing one.
func (s slot) read(ctx context.Context, into any) (sighting, error) {
	sealed, found, err := s.records.Get(ctx, s.name)
	if err != nil {
		return sighting{}, outage(ctx, err)
	}
	if !found {
		return sighting{}, nil
	}
	e, err := s.open(sealed)
	if err == nil && into != nil {
		err = json.Unmarshal(e.Value, into)
	}
	if err != nil {
		return sighting{}, outage(ctx, err)
	}
	if grace := s.lastFailure().Add(leaseTime); e.Holder != "" && grace.After(e.HeldUntil) {
		// The holder could not renew either, and knows what became of the rows under way.
		e.HeldUntil = grace
	}
	return sighting{envelope: e, sealed: sealed}, nil
}

// lastFailure returns the zero time for records that keep no such account.
func (s slot) lastFailure() time.Time {
	if remote, ok := s.records.(interface{ LastFailure() time.Time }); ok {
		return remote.LastFailure()
	}
	return time.Time{}
}

// swap replaces the record if it is still old, and returns the new one, or else nil.
func (s slot) swap(ctx context.Context, old []byte, next envelope) ([]byte, error) {
	sealed, err := s.seal(next)
	if err != nil {
		return nil, err
	}
	ttl := max(time.Until(next.Expires), time.Until(next.HeldUntil), time.Millisecond)
	swapped, err := s.records.Swap(ctx, s.name, old, sealed, ttl)
	if err != nil {
		return nil, outage(ctx, err)
	}
	if !swapped {
		return nil, nil
	}
	return sealed, nil
}

// put is swap for a record that nobody holds.
func (s slot) put(ctx context.Context, old []byte, value any, expires time.Time) (swapped bool, err error) {
	encoded, err := compactjson.Marshal(value)
	if err != nil {
		return false, err
	}
	sealed, err := s.swap(ctx, old, envelope{Expires: expires, Value: encoded})
	return sealed != nil, err
}

// remove is for a record that would expire anyway, so it reports no failure.
func (s slot) remove(ctx context.Context) {
	sealed, found, err := s.records.Get(ctx, s.name)
	if err == nil && found {
		_, _ = s.records.Swap(ctx, s.name, sealed, nil, 0)
	}
}
