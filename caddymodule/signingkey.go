package caddymodule

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/caddyserver/certmagic"
)

const (
	signingKeyPath    = "parse_mcp/signing_key.json"
	signingKeyLock    = "parse_mcp_signing_key"
	signingKeyVersion = 1
	signingKeySize    = 32
	storageTimeout    = 30 * time.Second
)

type storedKey struct {
	Version int    `json:"version"`
	Key     []byte `json:"key"`
}

// signingKeys derives each handler's key from its secret, or else from one key in storage.
type signingKeys struct {
	storage certmagic.Storage
	stored  []byte
}

// forHandler leaves hosts and ports out of the derivation, so that sessions survive a new
// address and work on every node. It returns nil for a handler whose key is in its store.
func (k *signingKeys) forHandler(ctx context.Context, h *Handler) (key []byte, err error) {
	if h.Secret == "" && h.Store != nil {
		return nil, nil
	}
	root := []byte(h.Secret)
	if h.Secret == "" {
		if k.stored == nil {
			if k.stored, err = loadOrCreateKey(ctx, k.storage); err != nil {
				return nil, fmt.Errorf("keeping the signing key in Caddy's storage as %s: %w; "+
					"repair that, or set the secret option", signingKeyPath, err)
			}
		}
		root = k.stored
	}
	info := fmt.Sprintf("parse_mcp v1 %q %q %q", cmp.Or(h.Name, defaultName), h.AppID, h.Path)
	return hkdf.Key(sha256.New, root, nil, info, signingKeySize)
}

func loadOrCreateKey(ctx context.Context, storage certmagic.Storage) (key []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	if key, err = loadKey(ctx, storage); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}

	// Nodes that share the storage may be starting together.
	if err := storage.Lock(ctx, signingKeyLock); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, storage.Unlock(context.WithoutCancel(ctx), signingKeyLock)) }()
	if key, err = loadKey(ctx, storage); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = make([]byte, signingKeySize)
	_, _ = rand.Read(key) // never fails
	data, err := json.Marshal(storedKey{Version: signingKeyVersion, Key: key})
	if err != nil {
		return nil, err
	}
	return key, storage.Store(ctx, signingKeyPath, data)
}

func loadKey(ctx context.Context, storage certmagic.Storage) ([]byte, error) {
	data, err := storage.Load(ctx, signingKeyPath)
	if err != nil {
		return nil, err
	}
	var stored storedKey
	err = json.Unmarshal(data, &stored)
	if stored.Version > signingKeyVersion {
		return nil, fmt.Errorf("it has format %d, from a newer parse_mcp", stored.Version)
	}
	if err != nil || stored.Version != signingKeyVersion || len(stored.Key) != signingKeySize {
		return nil, errors.New("it is damaged (deleting it makes a new key, and ends all sessions)")
	}
	return stored.Key, nil
}
