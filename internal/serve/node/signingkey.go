package node

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"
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

// SigningKeys derives each endpoint's key from its secret, or else from one key in storage.
type SigningKeys struct {
	Storage Storage
	stored  []byte
}

// Derive leaves hosts and ports out, so that sessions survive a new address and work on every node.
// The secret may be empty.
func (k *SigningKeys) Derive(ctx context.Context, secret, name, appID, path string) ([]byte, error) {
	root, err := k.root(ctx, secret)
	if err != nil {
		return nil, err
	}
	info := fmt.Sprintf("parse_mcp v1 %q %q %q", name, appID, path)
	return hkdf.Key(sha256.New, root, nil, info, signingKeySize)
}

func (k *SigningKeys) root(ctx context.Context, secret string) ([]byte, error) {
	if secret != "" {
		return []byte(secret), nil
	}
	if k.stored != nil {
		return k.stored, nil
	}
	key, err := loadOrCreateKey(ctx, k.Storage)
	if err != nil {
		return nil, fmt.Errorf("keeping the signing key in Caddy's storage as %s: %w; "+
			"repair that, or set the secret option", signingKeyPath, err)
	}
	k.stored = key
	return key, nil
}

func newSigningKey() []byte {
	key := make([]byte, signingKeySize)
	_, _ = rand.Read(key) // never fails
	return key
}

func loadOrCreateKey(ctx context.Context, storage Storage) (key []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	key, err = loadKey(ctx, storage)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}

	// Nodes that share the storage may be starting together.
	if err := storage.Lock(ctx, signingKeyLock); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, storage.Unlock(context.WithoutCancel(ctx), signingKeyLock)) }()
	key, err = loadKey(ctx, storage)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = newSigningKey()
	data, err := json.Marshal(storedKey{Version: signingKeyVersion, Key: key})
	if err != nil {
		return nil, err
	}
	return key, storage.Store(ctx, signingKeyPath, data)
}

func loadKey(ctx context.Context, storage Storage) ([]byte, error) {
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
