package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func startValkey(t *testing.T, opts stack.ValkeyOptions) *stack.Valkey {
	t.Helper()
	valkey, err := stack.StartValkey(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, valkey.Close()) })
	return valkey
}

func openRedis(t *testing.T, config RedisConfig) *Redis {
	t.Helper()
	r, err := NewRedis(config)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func TestRedisKeepsTheContract(t *testing.T) {
	valkey := startValkey(t, stack.ValkeyOptions{})
	testContract(t, func(t *testing.T) Store {
		return openRedis(t, RedisConfig{URL: valkey.URL, Namespace: []string{rand.Text()}})
	})
}

func TestRedisKeysAreNamespacedHashedAndExpire(t *testing.T) {
	valkey := startValkey(t, stack.ValkeyOptions{})
	r := openRedis(t, RedisConfig{URL: valkey.URL, Namespace: []string{"a:b", "c"}})
	must(t, r.Set(t.Context(), "r:token", nil, time.Hour))
	spend(t, r, "r:token", 1, 1, time.Hour)
	for _, ttl := range []time.Duration{time.Hour, time.Second} {
		_, err := r.Hold(t.Context(), "r:token", ttl.String(), 2, ttl)
		must(t, err)
	}
	stop, err := r.Subscribe(t.Context(), "r:token", func([]byte) {})
	must(t, err)

	client := valkey.Client()
	defer client.Close()
	keys := client.Keys(t.Context(), "*").Val()
	if len(keys) != 3 {
		t.Fatalf("got the keys %q", keys)
	}
	for _, key := range keys {
		ttl := client.TTL(t.Context(), key).Val()
		if !strings.HasPrefix(key, "parse_mcp:v1:a%3Ab:c:") || strings.Contains(key, "token") ||
			ttl < 50*time.Minute || ttl > time.Hour {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}
	for _, config := range []RedisConfig{
		{URL: valkey.URL, Namespace: []string{"a", "b:c"}},
		{URL: valkey.URL + "/1", Namespace: []string{"a:b", "c"}},
	} {
		other := openRedis(t, config)
		heard, err := other.Publish(t.Context(), "r:token", nil)
		if _, found := get(t, other, "r:token"); found || heard || err != nil {
			t.Errorf("%q: found %v, heard %v, %v", config.Namespace, found, heard, err)
		}
	}
	stop()
	eventually(t, "the channel is left", func() bool { return len(client.PubSubChannels(t.Context(), "*").Val()) == 0 })
}

func TestRedisBudgetSlides(t *testing.T) {
	const window = 600 * time.Millisecond
	r := openRedis(t, RedisConfig{URL: startValkey(t, stack.ValkeyOptions{}).URL})
	type admission struct{ asked, answered time.Time }
	var admitted []admission
	eventually(t, "several windows pass", func() bool {
		if asked := time.Now(); spend(t, r, "k", 2, 11, window) == 0 {
			admitted = append(admitted, admission{asked, time.Now()})
			time.Sleep(window / 20)
		}
		return len(admitted) == 16
	})
	for i := 5; i < len(admitted); i++ {
		if span := admitted[i].answered.Sub(admitted[i-5].asked); span < window {
			t.Errorf("12 was spent within %v", span)
		}
	}
}

func TestRedisOverTLSOutlastsARestart(t *testing.T) {
	valkey := startValkey(t, stack.ValkeyOptions{TLS: true})
	config := RedisConfig{URL: valkey.URL, RootCAs: valkey.RootCAs}
	listener, sender := openRedis(t, config), openRedis(t, config)
	const topics = 2*channelsAtOnce + 1
	var heard atomic.Int64
	for i := range topics {
		_, err := listener.Subscribe(t.Context(), fmt.Sprint(i), func([]byte) { heard.Add(1) })
		must(t, err)
	}
	successes(t, func() (bool, error) { return sender.Add(t.Context(), "k", nil, time.Hour) })

	_, err := sender.Subscribe(t.Context(), "k", func([]byte) {})
	must(t, err)

	valkey.Kill()
	_, subscribeErr := listener.Subscribe(t.Context(), "k", func([]byte) {})
	if _, _, err := listener.Get(t.Context(), "k"); err == nil || subscribeErr == nil {
		t.Errorf("with the server down: %v, %v", err, subscribeErr)
	}
	must(t, valkey.Start(t.Context()))
	eventually(t, "subscribing works", func() bool {
		_, err := listener.Subscribe(t.Context(), "k", func([]byte) {})
		_, senderErr := sender.Subscribe(t.Context(), "k", func([]byte) {})
		return err == nil && senderErr == nil
	})
	// The sender's connections died while they were idle, which must cost no operation.
	for i := range topics {
		if reached, err := sender.Publish(t.Context(), fmt.Sprint(i), nil); !reached {
			t.Fatalf("topic %d has no subscriber: %v", i, err)
		}
	}
	eventually(t, "every subscriber hears", func() bool { return heard.Load() == topics })
}

func TestRedisSaysWhyItIsRefused(t *testing.T) {
	secure := startValkey(t, stack.ValkeyOptions{TLS: true, Flags: []string{
		"--user", "deaf", "on", ">hunter2", "~*", "+@all", "resetchannels",
	}})
	for want, config := range map[string]RedisConfig{
		"unknown authority": {URL: secure.URL},
		"WRONGPASS":         {URL: "rediss://:hunter2@" + secure.Addr, RootCAs: secure.RootCAs},
		"NOAUTH":            {URL: "rediss://" + secure.Addr, RootCAs: secure.RootCAs},
		"NOPERM":            {URL: "rediss://deaf:hunter2@" + secure.Addr, RootCAs: secure.RootCAs},
	} {
		_, err := openRedis(t, config).Subscribe(t.Context(), "k", func([]byte) {})
		text := fmt.Sprint(err)
		if !strings.Contains(text, want) || strings.Contains(text, "hunter2") ||
			strings.Contains(text, secure.Password) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFullRedisRefusesNewKeys(t *testing.T) {
	r := openRedis(t, RedisConfig{URL: startValkey(t, stack.ValkeyOptions{Flags: []string{"--maxmemory", "1"}}).URL})
	_, addErr := r.Add(t.Context(), "k", nil, time.Hour)
	_, holdErr := r.Hold(t.Context(), "k", "m", 1, time.Hour)
	_, spendErr := r.Spend(t.Context(), "k", 1, 1, time.Hour)
	for i, err := range []error{r.Set(t.Context(), "k", nil, time.Hour), addErr, holdErr, spendErr} {
		if !errors.Is(err, ErrFull) {
			t.Errorf("operation %d: %v", i, err)
		}
	}
}

func TestABadRedisURLIsNotRepeated(t *testing.T) {
	for _, url := range []string{
		"", "127.0.0.1:6379", "http://:hunter2@host", "redis://",
		"redis://:hunter2@host/one", "redis://:hunter2@host/-1",
		"redis://:hunter2/x@host", "redis://:hunter2%@host",
		"redis://hunter2@host", "rediss://:hunter2@host?skip_verify=true",
		"redis://:hunter2@a,b", "redis+ring://:hunter2@a", "redis+sentinel://:hunter2@a", "redis+cluster://:hunter2@a,",
		"redis+sentinel://u:1/hunter2@a/0", "redis+sentinel://:hunter2@a/main/one", "redis+cluster://:hunter2@a/1",
	} {
		if err := (RedisConfig{URL: url}).Check(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestRedisURLsOfSeveralHosts(t *testing.T) {
	for url, want := range map[string]string{
		"redis+sentinel://a,b:1/main":            "[a:26379 b:1] main 0 ",
		"rediss+sentinel://u:p%2F,@[::1]/main/2": "[[::1]:26379] main 2 p/,",
		"redis+cluster://:p@a,[::1]:7000/":       "[a:6379 [::1]:7000]  0 p",
	} {
		d, err := RedisConfig{URL: url}.read()
		must(t, err)
		if got := fmt.Sprintf("%v %s %d %s", d.seeds, d.primaryName, d.options.DB, d.sentinelPassword); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func wantRisks(t *testing.T, r *Redis, want ...string) {
	t.Helper()
	risks, err := r.Risks(t.Context())
	must(t, err)
	var kinds []string
	for _, risk := range risks {
		kinds = append(kinds, risk.Kind)
	}
	if !slices.Equal(kinds, want) {
		t.Errorf("got the risks %+v, want %q", risks, want)
	}
}

func TestEvictionIsFoundWithoutCONFIG(t *testing.T) {
	valkey := startValkey(t, stack.ValkeyOptions{Flags: []string{
		"--user", "managed", "on", ">hunter2", "~*", "&*", "+@all", "-config",
		"--user", "narrow", "on", ">hunter2", "~*", "&*", "+@all", "-@dangerous",
	}})
	r := openRedis(t, RedisConfig{URL: "redis://managed:hunter2@" + valkey.Addr})
	wantRisks(t, r)
	_, err := valkey.Do(t.Context(), "config", "set", "maxmemory-policy", "volatile-lru", "maxmemory", "4mb")
	must(t, err)
	wantRisks(t, r, "evicts")
	for i := range 100 {
		must(t, r.Set(t.Context(), fmt.Sprint(i), make([]byte, 64<<10), time.Hour))
	}
	wantRisks(t, r, "evicted")

	narrow := openRedis(t, RedisConfig{URL: "redis://narrow:hunter2@" + valkey.Addr})
	wantRisks(t, narrow, "unknown")
	must(t, narrow.Set(t.Context(), "k", nil, time.Hour))
}
