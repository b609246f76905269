package node

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/caddyserver/certmagic"
)

func TestNodesThatStartTogetherAgreeOnAKey(t *testing.T) {
	dir, keys := t.TempDir(), make([][]byte, 3)
	var nodes sync.WaitGroup
	for i := range keys {
		nodes.Go(func() {
			var err error
			keys[i], err = loadOrCreateKey(t.Context(), &certmagic.FileStorage{Path: dir})
			if err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	for _, key := range keys {
		if len(key) != signingKeySize || !bytes.Equal(key, keys[0]) {
			t.Errorf("the keys differ: %x", keys)
		}
	}
}

func TestAKeyThatCannotBeReadIsNeverReplaced(t *testing.T) {
	for stored, want := range map[string]string{
		`{"version": 2, "key": {}}`:     "newer",
		`{"version": 1, "key": "AAAA"}`: "damaged",
		`{"vers`:                        "damaged",
	} {
		storage := &certmagic.FileStorage{Path: t.TempDir()}
		if err := storage.Store(t.Context(), signingKeyPath, []byte(stored)); err != nil {
			t.Fatal(err)
		}
		_, err := loadOrCreateKey(t.Context(), storage)
		after, _ := storage.Load(t.Context(), signingKeyPath)
		if !strings.Contains(fmt.Sprint(err), want) || string(after) != stored {
			t.Errorf("%s: got %v and left %s, want an error with %q", stored, err, after, want)
		}
	}
}
