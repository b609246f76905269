package store

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// replicaTimeout is how long a write waits for replicas that it needs, within redisTimeout.
	replicaTimeout = time.Second
	// optionalReplicaTimeout is short, since a replica that is always behind adds it to every write.
	optionalReplicaTimeout = 100 * time.Millisecond
)

type expendableKey struct{}

// Expendable returns a context whose writes a failover may undo, so that they wait for no replica.
func Expendable(ctx context.Context) context.Context {
	return context.WithValue(ctx, expendableKey{}, true)
}

func isExpendable(ctx context.Context) bool { return ctx.Value(expendableKey{}) != nil }

// replicasAreOptional is true where the operator has said nothing of replicas, or of a failover. A replica
// may then be a distant copy or a backup tool, and must not stop a write.
func (d *deployment) replicasAreOptional() bool {
	return d.topology == oneAddress && d.waitReplicas == nil
}

// replicasWanted returns how many replicas should have a write. Any that is attached could be promoted, and
// so could one that has lost its link. A primary that has had none since it started stands alone.
func (d *deployment) replicasWanted(server info) int {
	if d.waitReplicas != nil {
		return *d.waitReplicas
	}
	attached, _ := server.replicas()
	if d.topology == oneAddress {
		return attached
	}
	hasHadOne := server.number("sync_full")+server.number("sync_partial_ok") > 0
	if hasHadOne || !server.countsReplicas() {
		return max(attached, 1)
	}
	return attached
}

// writeDurably runs a write and waits for the replicas, on one connection since WAIT covers no other.
// If those that it needs are known to be missing, nothing is written.
func (d *deployment) writeDurably(ctx context.Context, client *redis.Client, q request, isMigrating bool) (any, error) {
	if d.waitReplicas != nil && *d.waitReplicas == 0 {
		return q.run(ctx, client, isMigrating)
	}
	conn := client.Conn()
	defer conn.Close()
	server, err := readInfo(ctx, conn.Pipeline(), "replication", "stats")
	if err != nil {
		return nil, err
	}
	wanted := d.replicasWanted(server)
	_, current := server.replicas()
	await := requireReplicas
	switch {
	case d.replicasAreOptional():
		await, wanted = awaitOptionalReplicas, current
	case server.lacksReplicas(wanted):
		return nil, errTooFewReplicas(current, wanted)
	}
	reply, err := q.run(ctx, conn, isMigrating)
	if err != nil || wanted == 0 || reply == int64(0) {
		return reply, err
	}
	if err := await(ctx, conn, wanted); err != nil {
		return nil, err
	}
	return reply, nil
}

func requireReplicas(ctx context.Context, conn *redis.Conn, wanted int) error {
	confirmed, err := conn.Wait(ctx, wanted, replicaTimeout).Result()
	switch {
	case isWithheld(err):
		return fmt.Errorf("it refuses WAIT (%s); allow that command, or set wait_replicas 0", errorText(err))
	case err != nil:
		return err
	case int(confirmed) < wanted:
		return errTooFewReplicas(int(confirmed), wanted)
	}
	return nil
}

// awaitOptionalReplicas fails only if the primary does.
func awaitOptionalReplicas(ctx context.Context, conn *redis.Conn, wanted int) error {
	err := conn.Wait(ctx, wanted, optionalReplicaTimeout).Err()
	if isWithheld(err) {
		return nil
	}
	return err
}

func errTooFewReplicas(current, wanted int) error {
	return fmt.Errorf("%d of %d replicas keep up, so a failover could undo a write; "+
		"bring them back, or set wait_replicas", current, wanted)
}
