package store

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	// maxReplicaLag is in seconds. A replica reports once a second, even when it has nothing to do.
	maxReplicaLag = 2
	epochLength   = 16
)

var errNoPrimary = errors.New("this server is a replica that has lost its primary")

// info holds the fields of a server's INFO. A managed service may leave any out, or refuse them all.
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

// isWithheld reports whether an ACL, a proxy or a managed service keeps a command from us. Each has its own
// words for that, while a passing state, such as LOADING or BUSY, has a code of its own.
func isWithheld(err error) bool {
	reply, isReply := errors.AsType[redis.Error](err)
	if !isReply {
		return false
	}
	// These two states have only the general code.
	if redis.HasErrorPrefix(err, "max number of clients") || redis.HasErrorPrefix(err, "WAIT cannot be used") {
		return false
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	hasCode := code == strings.ToUpper(code)
	return code == "NOPERM" || code == "ERR" || !hasCode
}

func (i info) number(name string) int {
	n, _ := strconv.Atoi(i[name]) // A field that is missing counts as zero.
	return n
}

// countsReplicas reports whether the server is a primary that says how many replicas it has.
func (i info) countsReplicas() bool { return i["role"] == "master" && i["connected_slaves"] != "" }

// replicas counts those that have finished their first copy, and of them those that still report.
// One whose state is not given counts as both, which leaves it to WAIT.
func (i info) replicas() (attached, current int) {
	for n := range i.number("connected_slaves") {
		replica := info{"state": "online"}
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

// lacksReplicas reports whether fewer than needed are known to keep up.
func (i info) lacksReplicas(needed int) bool {
	_, current := i.replicas()
	return i.countsReplicas() && current < needed
}

// Epoch implements [Store] with the replication id, which every promotion and restart replaces.
func (r *Redis) Epoch(ctx context.Context) (epoch string, err error) {
	err = r.do(ctx, func(ctx context.Context) error {
		server, err := readInfo(ctx, r.client.Load().Pipeline(), "replication")
		if err != nil {
			return err
		}
		// A primary that has stepped down keeps its old id until it has reached its successor.
		if server["master_link_status"] == "down" {
			return errNoPrimary
		}
		id := server["master_replid"]
		epoch = id[:min(len(id), epochLength)]
		return nil
	})
	return epoch, err
}
