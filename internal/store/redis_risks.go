package store

import (
	"context"
	"fmt"
	"time"
)

// A Risk is a way in which a store that works may lose or refuse something.
type Risk struct {
	// Kind stays the same while the figures in Problem change.
	Kind         string
	Problem, Fix string
}

// Risks reads the server's INFO, since managed services refuse CONFIG.
func (r *Redis) Risks(ctx context.Context) ([]Risk, error) {
	server, err := r.info(ctx, "memory", "stats", "replication")
	if err != nil {
		return nil, err
	}
	if len(server) == 0 {
		return []Risk{{
			Kind:    "unknown",
			Problem: "The store refuses INFO, so it cannot be told whether it evicts keys, or has failed over.",
			Fix:     "Allow its user the command info, and see that maxmemory-policy is noeviction.",
		}}, nil
	}
	ofReplicas, err := r.replicaRisks(ctx, server)
	return append(evictionRisks(server), ofReplicas...), err
}

// evictionRisks takes the volatile policies for as bad as any, since every key of ours expires.
func evictionRisks(server info) []Risk {
	const harm = "which signs users out, and forgets idempotency keys, undo records and limits."
	const fix = "Set maxmemory-policy to noeviction (in a managed service, in its parameters), " +
		"on a server that is no one's cache."
	policy, evicted := server["maxmemory_policy"], server.number("evicted_keys")
	switch {
	case policy == "noeviction":
		return nil
	case evicted > 0:
		problem := fmt.Sprintf("The store has evicted %d keys under its maxmemory-policy %s, %s", evicted, policy, harm)
		return []Risk{{Kind: "evicted", Problem: problem, Fix: fix}}
	case policy != "":
		problem := fmt.Sprintf("The store's maxmemory-policy is %s: when it is full it evicts keys, %s", policy, harm)
		return []Risk{{Kind: "evicts", Problem: problem, Fix: fix}}
	}
	return nil
}

func (r *Redis) replicaRisks(ctx context.Context, server info) ([]Risk, error) {
	needed := r.deployment.replicasNeeded(server)
	attached, current := server.replicas()
	switch {
	case current < needed:
		return []Risk{{
			Kind: "behind",
			Problem: fmt.Sprintf("%d of the store's %d replicas keep up, so approvals, sign-ins and journalled "+
				"changes are refused: a failover could undo them.", current, needed),
			Fix: "Bring the replicas back, or set wait_replicas in the store's block.",
		}}, nil
	case attached == 0 && r.deployment.topology != oneAddress:
		return []Risk{{
			Kind: "alone", Problem: "The store's primary has no replica, so it cannot fail over.", Fix: "Give it one.",
		}}, nil
	case needed == 0:
		return nil, nil
	}
	return r.waitRisks(ctx)
}

func (r *Redis) waitRisks(ctx context.Context) (risks []Risk, err error) {
	err = r.do(ctx, func(ctx context.Context) error {
		err := r.client.Load().Wait(ctx, 0, time.Millisecond).Err()
		if !isWithheld(err) {
			return err
		}
		risks = []Risk{{
			Kind:    "cannot wait",
			Problem: "The store refuses WAIT, so no write can be shown to outlast a failover.",
			Fix:     "Allow its user the command wait, or accept that with wait_replicas 0.",
		}}
		return nil
	})
	return risks, err
}
