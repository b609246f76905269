package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// A publisher's firewall may refuse this server for weeks, so the last good copy of a document stands in
// for one that cannot be read. Memory has any that was read. Only those that a user has signed in with
// are stored, so that strangers still store nothing.

const (
	// copyLifetime counts from when the document was last read.
	copyLifetime = 30 * 24 * time.Hour
	// copySlotDigits bounds the stored copies to 4,096, each in the slot that its name begins with.
	copySlotDigits = 3
)

// documentsAdvice is for the operator.
const documentsAdvice = "set client_documents off in auth parse_login, and clients register themselves instead"

type documentCopy struct {
	// Name is what grants know the client by.
	Name   string    `json:"name"`
	Client client    `json:"client"`
	Read   time.Time `json:"read"`
}

func copyKey(name string) string { return "oauth:v1:document:" + name[:copySlotDigits] }

// isWithdrawn tells a publisher who has taken a document down, or put something else in its place, from
// one who cannot be reached. Many hosts answer for a missing file with a web page and status 200.
func isWithdrawn(err error) bool {
	if status, ok := errors.AsType[statusError](err); ok {
		return status == http.StatusNotFound || status == http.StatusGone
	}
	_, isNotJSON := errors.AsType[*json.SyntaxError](err)
	_, isMisshapen := errors.AsType[*json.UnmarshalTypeError](err)
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	return isNotJSON || isMisshapen || isTooLarge
}

// lastGoodCopy returns the newest copy that this node or the store has.
func (s *Server) lastGoodCopy(ctx context.Context, name string) (documentCopy, bool) {
	newest, _ := s.documents.copies.Get(name)
	if stored, found := s.storedCopy(ctx, name); found && stored.Read.After(newest.Read) {
		newest = stored
	}
	return newest, s.now().Sub(newest.Read) < copyLifetime
}

func (s *Server) storedCopy(ctx context.Context, name string) (documentCopy, bool) {
	sealed, _, err := s.state.Grants.Get(ctx, copyKey(name))
	if err != nil {
		s.warnOfCopy(ctx, err)
		return documentCopy{}, false
	}
	var stored documentCopy
	opened := s.sealer.open(asDocument, string(sealed), &stored)
	return stored, opened && stored.Name == name
}

// rememberDocument also renews the stored copy, if there is one.
func (s *Server) rememberDocument(ctx context.Context, name string, c client) {
	s.documents.copies.Add(name, documentCopy{Name: name, Client: c, Read: s.now()})
	if _, isStored := s.storedCopy(ctx, name); isStored {
		s.storeDocument(ctx, name)
	}
}

// storeDocument stores this node's copy, if it has a newer one than the store.
func (s *Server) storeDocument(ctx context.Context, name string) {
	remembered, found := s.documents.copies.Get(name)
	if !found {
		return
	}
	if stored, isStored := s.storedCopy(ctx, name); isStored && !remembered.Read.After(stored.Read) {
		return
	}
	s.replaceCopy(ctx, name, []byte(s.sealer.seal(asDocument, remembered)))
}

func (s *Server) forgetDocument(ctx context.Context, name string) {
	s.documents.copies.Remove(name)
	if _, isStored := s.storedCopy(ctx, name); isStored {
		s.replaceCopy(ctx, name, nil)
	}
}

// replaceCopy gives way to another node that writes the slot at the same moment.
func (s *Server) replaceCopy(ctx context.Context, name string, next []byte) {
	old, _, err := s.state.Grants.Get(ctx, copyKey(name))
	if err == nil {
		_, err = s.state.Grants.Swap(ctx, copyKey(name), old, next, copyLifetime)
	}
	if err != nil {
		s.warnOfCopy(ctx, err)
	}
}

func (s *Server) warnOfCopy(ctx context.Context, err error) {
	s.config.Logger.WarnContext(ctx, "the stored copy of a client's metadata document cannot be reached",
		"cause", err.Error())
}
