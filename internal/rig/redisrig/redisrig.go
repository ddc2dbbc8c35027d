// Package redisrig starts real Redis servers for tests, on loopback. They end with their test.
// They are the first redis-server on the PATH, which is how .ci/run tries other versions and Valkey.
package redisrig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/program"
)

// A Server is one redis-server.
type Server struct {
	*program.Process
	Port string
	// CLI has the flags that redis-cli needs to be let in.
	CLI []string

	t       testing.TB
	args    []string
	busPort string // empty unless the server is a node of a cluster
}

// Start starts a server that is safe for acknowledged messages, unless the lines of redis.conf
// given say otherwise. In them, PORT stands for the server's port.
func Start(t testing.TB, lines ...string) *Server {
	t.Helper()
	s := Prepare(t, lines...)
	s.Restart()
	return s
}

// Prepare is like Start, but does not start the server. Restart does that.
func Prepare(t testing.TB, lines ...string) *Server {
	t.Helper()
	return prepare(t, append([]string{`save ""`, "appendonly yes", "appendfsync always", "repl-diskless-sync-delay 0"}, lines...))
}

func prepare(t testing.TB, lines []string) *Server {
	t.Helper()
	program.Need(t, "redis-server")
	s := &Server{t: t, Port: program.FreePort(t)}
	dir := t.TempDir()
	s.args = []string{filepath.Join(dir, "redis.conf")}
	text := fmt.Sprintf("bind 127.0.0.1\nport PORT\ndir %q\n%s\n", dir, strings.Join(lines, "\n"))
	if err := os.WriteFile(s.args[0], []byte(strings.ReplaceAll(text, " PORT\n", " "+s.Port+"\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return s
}

// Restart starts the server again on what it had stored, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Process = program.Start(s.t, exec.Command("redis-server", s.args...))
	s.Await("PONG", "ping")
}

// Reconfigure adds lines to the server's redis.conf, for its next Restart.
func (s *Server) Reconfigure(lines ...string) {
	s.t.Helper()
	text, err := os.ReadFile(s.args[0])
	if err == nil {
		err = os.WriteFile(s.args[0], fmt.Appendln(text, strings.Join(lines, "\n")), 0o600)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// Address is the server's host and port.
func (s *Server) Address() string { return "127.0.0.1:" + s.Port }

// URL is the address of a shelf on this server alone.
func (s *Server) URL() string { return "redis://" + s.Address() }

// Do runs a command, and returns what redis-cli prints, errors included.
func (s *Server) Do(command ...string) string {
	s.t.Helper()
	args := append(append([]string{"-h", "127.0.0.1", "-p", s.Port}, s.CLI...), command...)
	out, _ := exec.Command(program.Need(s.t, "redis-cli"), args...).CombinedOutput()
	return strings.TrimSpace(string(out))
}

// Await repeats a command until its answer contains want.
func (s *Server) Await(want string, command ...string) {
	s.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for {
		got := s.Do(command...)
		if strings.Contains(got, want) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%v never gave %q; last it gave:\n%s", command, want, got)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Replica starts a replica of s, in its cluster if it has one, and waits until it is in step.
func (s *Server) Replica() *Server {
	s.t.Helper()
	var replica *Server
	if s.busPort == "" {
		replica = Start(s.t, "replicaof 127.0.0.1 "+s.Port)
	} else {
		replica = startNode(s.t)
		replica.meet(s)
		replica.Await("OK", "cluster", "replicate", s.Do("cluster", "myid"))
	}
	replica.Await("master_link_status:up", "info", "replication")
	s.Await("port="+replica.Port+",state=online", "info", "replication")
	return replica
}

// Sentinel starts a Sentinel that watches s under the name "shelf", and waits until it has found a
// replica to fail over to. It returns the address of a shelf that follows the master.
func (s *Server) Sentinel() (sentinel *Server, url string) {
	s.t.Helper()
	sentinel = prepare(s.t, []string{
		"sentinel monitor shelf 127.0.0.1 " + s.Port + " 1",
		"sentinel down-after-milliseconds shelf 2000",
		"sentinel failover-timeout shelf 5000",
	})
	sentinel.args = append(sentinel.args, "--sentinel")
	sentinel.Restart()
	sentinel.Await("master-link-status\nok", "sentinel", "replicas", "shelf")
	return sentinel, "redis+sentinel://" + sentinel.Address() + "/shelf"
}

// Cluster starts three masters that share the slots, and returns them with a shelf's address.
func Cluster(t testing.TB) (nodes []*Server, url string) {
	t.Helper()
	for i, slots := range [][]string{{"0", "5460"}, {"5461", "10922"}, {"10923", "16383"}} {
		node := startNode(t)
		node.Do("cluster", "addslotsrange", slots[0], slots[1])
		nodes = append(nodes, node)
		if i > 0 {
			node.meet(nodes[0])
		}
	}
	for _, node := range nodes {
		node.Await("cluster_state:ok", "cluster", "info")
	}
	return nodes, "redis+cluster://" + nodes[0].Address() + "," + nodes[1].Address()
}

func startNode(t testing.TB) *Server {
	t.Helper()
	busPort := program.FreePort(t)
	node := Start(t, "cluster-enabled yes", "cluster-port "+busPort)
	node.busPort = busPort
	return node
}

func (s *Server) meet(other *Server) { s.Do("cluster", "meet", "127.0.0.1", other.Port, other.busPort) }
