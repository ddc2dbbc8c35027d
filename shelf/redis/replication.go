package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// maxReplicaLag is how long a replica may be silent and still be waited for.
	// A healthy replica reports every second.
	maxReplicaLag = 3 * time.Second
	// replicaGrace is how long durable writes are refused after a master has lost its last replica.
	// The replica may have left because it was promoted, and then the master's writes will be discarded.
	replicaGrace = 10 * time.Second
)

// replication says what a durable write to one master needs.
type replication struct {
	// wanted is how many of Redis's replicas must confirm the write.
	wanted int
	// refusal says why no write could be confirmed now. It is nil if a write could be.
	refusal error
	// lastOnline is when the master was last seen with a replica online.
	lastOnline time.Time
}

// planReplication decides, from a master's INFO and the plan before, which replicas to wait for.
func (s *Store) planReplication(ctx context.Context, info serverInfo, last replication) replication {
	replicas := countReplicas(info["Replication"])
	plan := replication{lastOnline: last.lastOnline}
	if replicas.online > 0 {
		plan.lastOnline = time.Now()
	}
	fixed := s.options.waitReplicas
	switch {
	case fixed != autoReplicas:
		plan.wanted = fixed
		if info != nil && replicas.online < fixed {
			plan.refusal = fmt.Errorf("%d of Redis's replicas are connected, and wait_replicas is %d",
				replicas.online, fixed)
		}
	case replicas.responsive > 0:
		// Any replica may be promoted, so all that keep up must confirm. A failover prefers the replica
		// that has the most data, so a replica that is still loading is waited for only if no other has loaded.
		plan.wanted = max(replicas.loaded, 1)
	case replicas.online > 0:
		plan.refusal = fmt.Errorf("no replica of %v has answered it for %v", s.options, maxReplicaLag)
	case time.Since(last.lastOnline) < replicaGrace:
		plan.refusal = fmt.Errorf("%v has lost its last replica, and a failover may be under way", s.options)
	case info != nil && len(s.sentinels) > 0:
		plan.refusal = s.confirmMaster(ctx, info["Server"]["run_id"])
	}
	return plan
}

// replicaCounts counts a master's replicas. Each count is part of the count before it.
type replicaCounts struct {
	// online counts the replicas that have been sent their first copy of the data.
	online int
	// responsive counts the online replicas that have reported within maxReplicaLag.
	responsive int
	// loaded counts the responsive replicas that have loaded their first copy, and so can confirm writes.
	loaded int
}

// countReplicas reads the replication section of INFO.
func countReplicas(section map[string]string) (counts replicaCounts) {
	listed, _ := strconv.Atoi(section["connected_slaves"])
	for i := range listed {
		fields := map[string]string{}
		for field := range strings.SplitSeq(section["slave"+strconv.Itoa(i)], ",") {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
		if fields["state"] != "online" {
			continue
		}
		counts.online++
		lag, _ := time.ParseDuration(fields["lag"] + "s")
		if lag > maxReplicaLag {
			continue
		}
		counts.responsive++
		if fields["offset"] != "0" {
			counts.loaded++
		}
	}
	return counts
}
