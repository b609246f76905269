package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Risk is a way in which a store that works may lose or refuse something.
type Risk struct {
	// Kind stays the same while the figures in Problem change.
	Kind         string
	Problem, Fix string
}

// Risks reads the server's INFO, since managed services refuse CONFIG.
func (r *Redis) Risks(ctx context.Context) (risks []Risk, err error) {
	err = r.do(ctx, func(ctx context.Context) error {
		client := r.client.Load()
		server, err := readInfo(ctx, client.Pipeline(), "memory", "stats", "replication")
		if err != nil {
			return err
		}
		ofReplicas, err := r.deployment.replicaRisks(ctx, client, server)
		risks = slices.Concat(unknownRisks(server), evictionRisks(server), ofReplicas)
		return err
	})
	return risks, err
}

// unknownRisks are for a server that keeps back what the others are read from.
func unknownRisks(server info) []Risk {
	switch {
	case len(server) == 0:
		return []Risk{{
			Kind:    "unknown",
			Problem: "The store refuses INFO, so it cannot be told whether it evicts keys, or has failed over.",
			Fix:     "Allow its user the command info, and see that maxmemory-policy is noeviction.",
		}}
	case server["maxmemory_policy"] == "":
		return []Risk{{
			Kind:    "unknown policy",
			Problem: "The store does not give its maxmemory-policy, so it cannot be told whether it evicts keys.",
			Fix:     "See in the service's settings that eviction is off.",
		}}
	}
	return nil
}

// evictionRisks takes the volatile policies for as bad as any, since every key of ours expires.
func evictionRisks(server info) []Risk {
	const harm = "which signs users out, and forgets idempotency keys, undo records and limits."
	const fix = "Set maxmemory-policy to noeviction (in a managed service, in its parameters), " +
		"on a server that is no one's cache."
	policy, evicted := server["maxmemory_policy"], server.number("evicted_keys")
	switch {
	case policy == "noeviction" || policy == "":
		return nil
	case evicted > 0:
		problem := fmt.Sprintf("The store has evicted %d keys under its maxmemory-policy %s, %s", evicted, policy, harm)
		return []Risk{{Kind: "evicted", Problem: problem, Fix: fix}}
	}
	problem := fmt.Sprintf("The store's maxmemory-policy is %s: when it is full it evicts keys, %s", policy, harm)
	return []Risk{{Kind: "evicts", Problem: problem, Fix: fix}}
}

func (d *deployment) replicaRisks(ctx context.Context, client *redis.Client, server info) ([]Risk, error) {
	wanted := d.replicasWanted(server)
	attached, current := server.replicas()
	behind := fmt.Sprintf("%d of the store's %d replicas keep up, so ", current, wanted)
	switch {
	case server.lacksReplicas(wanted) && d.replicasAreOptional():
		return []Risk{{
			Kind:    "behind",
			Problem: behind + "a failover could undo sign-outs and journalled changes.",
			Fix:     "Bring the replicas back, or set wait_replicas in the store's block to refuse those meanwhile.",
		}}, nil
	case server.lacksReplicas(wanted):
		return []Risk{{
			Kind:    "behind",
			Problem: behind + "approvals, sign-ins and journalled changes are refused: a failover could undo them.",
			Fix:     "Bring the replicas back, or set wait_replicas in the store's block.",
		}}, nil
	case server.countsReplicas() && attached == 0 && d.topology != oneAddress:
		return []Risk{{
			Kind: "alone", Problem: "The store's primary has no replica, so it cannot fail over.", Fix: "Give it one.",
		}}, nil
	case attached > 0 && server["master_replid"] == "" && d.replicasAreOptional():
		return []Risk{{
			Kind:    "no epoch",
			Problem: "The store gives no replication id, so a failover could bring back an approval that was used.",
			Fix:     "Set wait_replicas in the store's block to the number of its replicas.",
		}}, nil
	case wanted == 0:
		return nil, nil
	}
	return waitRisks(ctx, client)
}

func waitRisks(ctx context.Context, client *redis.Client) ([]Risk, error) {
	err := client.Wait(ctx, 0, time.Millisecond).Err()
	if !isWithheld(err) {
		return nil, err
	}
	return []Risk{{
		Kind:    "cannot wait",
		Problem: "The store refuses WAIT, so no write can be shown to outlast a failover.",
		Fix:     "Allow its user the command wait, or accept that with wait_replicas 0.",
	}}, nil
}
