package redis_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// documentedACL returns the commands in the block of docs/redis.md that has a tag.
func documentedACL(t *testing.T, tag string) (commands [][]string) {
	page := expect.Must(os.ReadFile("../../docs/redis.md"))
	block := regexp.MustCompile("(?s)```text " + tag + "\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/redis.md has no block tagged %s", tag)
	}
	for line := range strings.Lines(string(block[1])) {
		commands = append(commands, strings.Fields(line))
	}
	return commands
}

// restrict makes the documented user on each server, and checks at the end that nothing was denied to it.
func restrict(t *testing.T, tag string, servers ...*redisrig.Server) {
	for _, server := range servers {
		for _, command := range documentedACL(t, tag) {
			if answer := server.Do(command...); answer != "OK" {
				t.Fatalf("%v gave %s", command, answer)
			}
		}
		t.Cleanup(func() {
			if denied := server.Do("acl", "log"); denied != "" {
				t.Errorf("the documented ACL denied:\n%s", denied)
			}
		})
	}
}

func asDocumentedUser(url string) string {
	return strings.Replace(url, "://", "://deviceflow:PASSWORD@", 1)
}

func runSuiteAsDocumentedUser(t *testing.T, url string) {
	t.Run("suite", func(t *testing.T) { runSuite(t, asDocumentedUser(url)) })
}

func TestTheDocumentedACLServesAClusterWithAReplica(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	nodes, url := redisrig.Cluster(t)
	restrict(t, "acl", append(slices.Clone(nodes), nodes[0].Replica())...)
	runSuiteAsDocumentedUser(t, url+"?")
}

func TestTheDocumentedACLServesSentinel(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	master := redisrig.Start(t)
	replica := master.Replica()
	sentinel, url := master.Sentinel()
	replica.Kill() // The store asks the Sentinels most when there is no replica.
	master.Await("connected_slaves:0", "info", "replication")
	restrict(t, "acl", master)
	restrict(t, "sentinel-acl", sentinel)
	runSuiteAsDocumentedUser(t, url+"/3?sentinel_username=deviceflow&sentinel_password=PASSWORD&")
}

func TestTheDocumentedACLServesAFullRedis(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	restrict(t, "acl", server)
	filler, r := open(t, asDocumentedUser(server.URL())), open(t, asDocumentedUser(server.URL()))
	overfill(t, server, filler)
	expect.Must(r.Heartbeat(t.Context(), 1, time.Minute))
	wantPayloadArrives(t, filler, r, "while full")
	drain(t, r)
}

// Some branches of the scripts are rare, so their commands are checked in the source.
func TestTheDocumentedACLHasEveryCommandOfTheScripts(t *testing.T) {
	allowed := slices.Concat(documentedACL(t, "acl")...)
	scripts := expect.Must(filepath.Glob("lua/*.lua"))
	if len(scripts) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, name := range scripts {
		source := string(expect.Must(os.ReadFile(name)))
		for _, call := range regexp.MustCompile(`redis\.p?call\('(\w+)'`).FindAllStringSubmatch(source, -1) {
			if !slices.Contains(allowed, "+"+strings.ToLower(call[1])) {
				t.Errorf("%s calls %s, which the documented ACL lacks", name, call[1])
			}
		}
	}
}
