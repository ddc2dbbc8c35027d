//go:build unix

package redis_test

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
)

// calls returns how often a server has run each command.
func calls(server *redisrig.Server) map[string]int {
	counts := map[string]int{}
	stats := server.Do("info", "commandstats")
	for _, match := range regexp.MustCompile(`cmdstat_(\S+):calls=(\d+)`).FindAllStringSubmatch(stats, -1) {
		counts[match[1]] = expect.Must(strconv.Atoi(match[2]))
	}
	return counts
}

// wantWaitFor checks that the store refuses a message while a replica is frozen.
func (r rig) wantWaitFor(t *testing.T, replica *redisrig.Server) {
	t.Helper()
	expect.Must(0, replica.Signal(syscall.SIGSTOP))
	if r.add("x") == nil {
		t.Fatal("a message was accepted that a replica does not have")
	}
}

func TestALoneRedisGetsOneCommandForEachAppend(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	expect.Must(0, r.add("x"))
	server.Do("config", "resetstat")
	for range 200 {
		expect.Must(0, r.add("x"))
	}
	// Each probe runs TIME and INFO. Each new connection runs HELLO, and is followed by an INFO.
	got := calls(server)
	if got["wait"] > 0 || got["info"] > got["time"]+got["hello"]+2 || got["evalsha"] > 200+got["time"]+1 {
		t.Errorf("200 appends took %v", got)
	}
}

func TestAConfirmedLargeBodyIsOnTheReplica(t *testing.T) {
	t.Parallel()
	master := redisrig.Start(t)
	replica := master.Replica()
	r := open(t, master.URL())
	message := &shelf.Message{Kind: shelf.Large, Origin: shelf.Origin{Replica: 1, Serial: 1}}
	body := bytes.Repeat([]byte("body"), 1<<20)
	expect.Eventually(t, func() error { return r.appender.AppendLarge(message, bytes.NewReader(body)) })
	master.Kill()
	replica.Do("replicaof", "no", "one")

	kept := expect.Must(message.OpenBody(t.Context(), open(t, replica.URL()).shelf.Bodies()))
	if got := expect.Must(io.ReadAll(kept)); !bytes.Equal(got, body) {
		t.Errorf("the promoted replica has %d bytes of %d", len(got), len(body))
	}
}

func TestTheOnlyReplicaFreezesAndThenLeaves(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	master := redisrig.Start(t)
	r, careless := open(t, master.URL()), open(t, master.URL()+"?wait_replicas=0")
	replica := master.Replica()
	expect.Must(0, r.Audit(t.Context())) // The next probe would find the replica too.
	r.awaitAccepted(t)

	r.wantWaitFor(t, replica)
	r.awaitRefusal(t, "no replica")
	_, ticketErr := r.appender.Append(&shelf.Message{Kind: shelf.Ticket})
	if err := errors.Join(r.Check(), ticketErr, careless.add("x")); err != nil {
		t.Errorf("what needs no replica was refused: %v", err)
	}
	expect.Must(0, replica.Signal(syscall.SIGCONT))
	r.awaitAccepted(t)

	replica.Do("replicaof", "no", "one") // The master cannot tell a promotion from a crash.
	if r.add("x") == nil {
		t.Error("the old master accepted a message just after its replica was promoted")
	}
	r.awaitRefusal(t, "lost its last replica")
	r.awaitAccepted(t)
}

func TestOneOfTwoReplicasFreezes(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	master := redisrig.Start(t)
	frozen, other := master.Replica(), master.Replica()
	r := open(t, master.URL())
	r.awaitAccepted(t)
	expect.Until(t, "both replicas have reported", func() bool {
		return !strings.Contains(master.Do("info", "replication"), ",offset=0,")
	})
	expect.Must(0, r.Audit(t.Context()))

	r.wantWaitFor(t, frozen)
	r.awaitAccepted(t)
	master.Await("connected_slaves:2", "info", "replication")
	r.wantWaitFor(t, other)
}

func TestAReplicaThatIsStillSyncingIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	master := redisrig.Start(t, "repl-diskless-sync yes", "repl-diskless-sync-delay 600")
	redisrig.Start(t, "replicaof 127.0.0.1 "+master.Port)
	master.Await("state=wait_bgsave", "info", "replication")
	expect.Must(0, open(t, master.URL()).add("x"))
}

func TestAMasterWithoutReplicasNeedsTheSentinelsWord(t *testing.T) {
	t.Parallel()
	master := redisrig.Start(t)
	replica := master.Replica()
	sentinel, url := master.Sentinel()
	replica.Kill()
	master.Await("connected_slaves:0", "info", "replication")
	r := open(t, url)
	r.awaitAccepted(t)

	sentinel.Do("sentinel", "set", "shelf", "quorum", "2") // It is as if the Sentinel were cut off from a second one.
	r.awaitRefusal(t, "NOQUORUM")
	sentinel.Do("sentinel", "set", "shelf", "quorum", "1")
	r.awaitAccepted(t)
}

func TestEachMasterOfAClusterWaitsForItsOwnReplicas(t *testing.T) {
	t.Parallel()
	nodes, url := redisrig.Cluster(t)
	replica := nodes[0].Replica()
	replicated, alone := openFlow(t, url, "b"), openFlow(t, url, "a") // Their slots are 3300 and 15495.
	replicated.awaitAccepted(t)

	replicated.wantWaitFor(t, replica)
	expect.Must(0, alone.add("x"))
	expect.Must(0, replica.Signal(syscall.SIGCONT))
	replicated.awaitAccepted(t)

	// Until gossip has spread, the survivors know of each other only through the master that is to die.
	replica.Await("cluster_state:ok", "cluster", "info")
	for _, node := range nodes[1:] {
		node.Await("slave "+strings.TrimSpace(nodes[0].Do("cluster", "myid")), "cluster", "nodes")
	}
	confirmed := expect.Must(replicated.shelf.Tail(t.Context()))
	nodes[0].Kill()
	replica.Do("cluster", "failover", "takeover")
	replicated.awaitAccepted(t)
	if tail := expect.Must(replicated.shelf.Tail(t.Context())); tail.Next <= confirmed.Next {
		t.Errorf("the promoted master has %d messages, and the old one had %d", tail.Next, confirmed.Next)
	}
}
