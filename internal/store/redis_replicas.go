package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// replicaTimeout is how long a write waits for replicas, within redisTimeout.
	replicaTimeout = time.Second
	// maxReplicaLag is in seconds. A replica reports once a second, even when it has nothing to do.
	maxReplicaLag = 2
	epochLength   = 16
)

type expendableKey struct{}

// Expendable returns a context whose writes a failover may undo, so that they wait for no replica.
func Expendable(ctx context.Context) context.Context {
	return context.WithValue(ctx, expendableKey{}, true)
}

func isExpendable(ctx context.Context) bool { return ctx.Value(expendableKey{}) != nil }

// info holds the fields of a server's INFO. It is empty if the server refuses that command.
type info map[string]string

// readInfo asks for each section apart, since Redis 6 takes only one.
func readInfo(ctx context.Context, pipeline redis.Pipeliner, sections ...string) (info, error) {
	var replies []*redis.StringCmd
	for _, section := range sections {
		replies = append(replies, pipeline.Info(ctx, section))
	}
	_, err := pipeline.Exec(ctx)
	if err != nil && !isWithheld(err) {
		return nil, err
	}
	fields := info{}
	for _, reply := range replies {
		maps.Copy(fields, parseInfo(reply.Val()))
	}
	return fields, nil
}

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, isField := strings.Cut(strings.TrimSpace(line), ":"); isField {
			fields[name] = value
		}
	}
	return fields
}

// refusals are how servers and their proxies start to say that a command is not for us.
var refusals = []string{"NOPERM", "unknown command", "unsupported command", "command is not allowed"}

// isWithheld reports whether an ACL or a managed service keeps a command from us.
func isWithheld(err error) bool {
	return slices.ContainsFunc(refusals, func(start string) bool { return redis.HasErrorPrefix(err, start) })
}

func (i info) number(name string) int {
	n, _ := strconv.Atoi(i[name]) // A field that is missing counts as zero.
	return n
}

// replicas counts those that have finished their first copy, and of them those that still report.
func (i info) replicas() (attached, current int) {
	for n := range i.number("connected_slaves") {
		replica := info{}
		for field := range strings.SplitSeq(i["slave"+strconv.Itoa(n)], ",") {
			name, value, _ := strings.Cut(field, "=")
			replica[name] = value
		}
		if replica["state"] != "online" {
			continue
		}
		attached++
		if replica.number("lag") <= maxReplicaLag {
			current++
		}
	}
	return attached, current
}

// replicasNeeded returns how many replicas must have a write. Any that is attached could be promoted, and
// so could one that has lost its link. A primary that has had none, as after a promotion, stands alone.
func (d *deployment) replicasNeeded(server info) int {
	if d.waitReplicas != nil {
		return *d.waitReplicas
	}
	attached, _ := server.replicas()
	if d.topology == oneAddress {
		return attached
	}
	hasHadOne := server.number("sync_full")+server.number("sync_partial_ok") > 0
	if hasHadOne || len(server) == 0 {
		return max(attached, 1)
	}
	return attached
}

// writeToLast runs a write and waits for the replicas, on one connection since WAIT covers no other.
// If they are known to be missing, nothing is written.
func (d *deployment) writeToLast(ctx context.Context, client *redis.Client, q request, isMigrating bool) (any, error) {
	if d.waitReplicas != nil && *d.waitReplicas == 0 {
		return q.run(ctx, client, isMigrating)
	}
	conn := client.Conn()
	defer conn.Close()
	server, err := readInfo(ctx, conn.Pipeline(), "replication", "stats")
	if err != nil {
		return nil, err
	}
	needed := d.replicasNeeded(server)
	// A server that is no primary refuses or redirects the write by itself.
	if _, current := server.replicas(); server["role"] == "master" && current < needed {
		return nil, errTooFewReplicas(current, needed)
	}
	reply, err := q.run(ctx, conn, isMigrating)
	if err != nil || needed == 0 || reply == int64(0) {
		return reply, err
	}
	if err := d.awaitReplicas(ctx, conn, needed); err != nil {
		return nil, err
	}
	return reply, nil
}

func (d *deployment) awaitReplicas(ctx context.Context, conn *redis.Conn, needed int) error {
	confirmed, err := conn.Wait(ctx, needed, replicaTimeout).Result()
	switch {
	case isWithheld(err) && d.canDoWithoutWait():
		return nil
	case err != nil:
		return err
	case int(confirmed) < needed:
		return errTooFewReplicas(int(confirmed), needed)
	}
	return nil
}

// canDoWithoutWait is true where the operator has said nothing of replicas, or of a failover.
func (d *deployment) canDoWithoutWait() bool {
	return d.topology == oneAddress && d.waitReplicas == nil
}

func errTooFewReplicas(current, needed int) error {
	return fmt.Errorf("%d of %d replicas keep up, so a failover could undo a write; "+
		"bring them back, or set wait_replicas", current, needed)
}

// Epoch implements [Store] with the replication id, which every promotion and restart replaces.
func (r *Redis) Epoch(ctx context.Context) (string, error) {
	server, err := r.info(ctx, "replication")
	id := server["master_replid"]
	return id[:min(len(id), epochLength)], err
}

func (r *Redis) info(ctx context.Context, sections ...string) (server info, err error) {
	err = r.do(ctx, func(ctx context.Context) (err error) {
		server, err = readInfo(ctx, r.client.Load().Pipeline(), sections...)
		return err
	})
	return server, err
}
