package store

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// errorReply is a server's own error.
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

func TestARefusalIsToldFromAPassingState(t *testing.T) {
	for reply, want := range map[errorReply]bool{
		"NOPERM User app has no permissions to run the 'wait' command": true,
		"ERR unknown command 'info', with args beginning with:":        true,
		"ERR Command is not available: 'WAIT'":                         true,
		"ERR invalid section":                                          true,
		"unsupported command 'info'":                                   true,
		"LOADING Redis is loading the dataset in memory":               false,
		"BUSY Redis is busy running a script":                          false,
		"UNBLOCKED force unblock from blocking operation":              false,
		"ERR max number of clients reached":                            false,
		"ERR WAIT cannot be used with replica instances":               false,
	} {
		if isWithheld(reply) != want {
			t.Errorf("%s: got %t", reply, !want)
		}
	}
	if isWithheld(io.EOF) || isWithheld(nil) {
		t.Error("a broken connection, or none, passed for a refusal")
	}
}

func TestReplicasThatINFODoesNotDescribeAreLeftToWAIT(t *testing.T) {
	for text, want := range map[string]bool{
		"role:master":                                                   false,
		"role:master\nconnected_slaves:1":                               false,
		"role:master\nconnected_slaves:0":                               true,
		"role:master\nconnected_slaves:1\nslave0:state=online,lag=1":    false,
		"role:master\nconnected_slaves:1\nslave0:state=online,lag=3":    true,
		"role:master\nconnected_slaves:1\nslave0:state=send_bulk,lag=0": true,
	} {
		if parseInfo(text).lacksReplicas(1) != want {
			t.Errorf("%q: got %t", text, !want)
		}
	}
}

func TestFieldsThatINFOLeavesOutAreRisks(t *testing.T) {
	server := parseInfo("role:master\nconnected_slaves:1")
	ofReplicas, err := new(deployment).replicaRisks(t.Context(), nil, server)
	must(t, err)
	risks := append(unknownRisks(server), ofReplicas...)
	if len(risks) != 2 || risks[0].Kind != "unknown policy" || risks[1].Kind != "no epoch" {
		t.Errorf("got %+v", risks)
	}
}

func TestAPrimaryThatHasSteppedDownGivesNoEpoch(t *testing.T) {
	valkey := startValkey(t, stack.ValkeyOptions{})
	r := openRedis(t, RedisConfig{URL: valkey.URL})
	_, err := r.Epoch(t.Context())
	must(t, err)
	// It lacks its successor's password, so it never gets as far as a new id.
	host, port, _ := strings.Cut(startValkey(t, stack.ValkeyOptions{}).Addr, ":")
	_, err = valkey.Do(t.Context(), "replicaof", host, port)
	must(t, err)
	if epoch, err := r.Epoch(t.Context()); !strings.Contains(fmt.Sprint(err), errNoPrimary.Error()) {
		t.Errorf("got %q, %v", epoch, err)
	}
}

func TestAServerThatRepeatsThePasswordIsNotQuoted(t *testing.T) {
	// HELLO fails for an unknown user, and the client then tries AUTH.
	flags := []string{"--requirepass", "", "--rename-command", "auth", "hidden"}
	address := startValkey(t, stack.ValkeyOptions{Flags: flags}).Addr
	for _, config := range []RedisConfig{
		{URL: "redis://app:hunter2@" + address},
		{URL: "redis+sentinel://:hunter2@" + address + "/main", SentinelUsername: "app"},
	} {
		r := openRedis(t, config)
		_, _, readErr := r.Get(t.Context(), "k")
		for _, err := range []error{readErr, r.Set(t.Context(), "k", nil, time.Hour)} {
			text := fmt.Sprint(err)
			if !strings.Contains(text, "unknown command 'auth'") || strings.Contains(text, "hunter2") {
				t.Errorf("%s: got %v", config.URL, err)
			}
		}
	}
}

func TestAQuickServerThatIsCutOffDoesNotLeadBackToTheOldPrimary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leads := make(chan lead, 3)
		leads <- lead{address: "old", epoch: 1}
		time.AfterFunc(2*stragglerTimeout, func() { leads <- lead{address: "new", epoch: 2} })
		if got := bestLead(leads, 3, 2); got.address != "new" {
			t.Errorf("got %+v", got)
		}

		// Sentinels that are set up afresh count from zero again.
		leads <- lead{address: "rebuilt"}
		leads <- lead{err: errors.New("no answer")}
		if got := bestLead(leads, 2, 2); got.address != "rebuilt" {
			t.Errorf("got %+v", got)
		}
	})
}
