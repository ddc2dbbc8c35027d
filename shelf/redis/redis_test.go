package redis_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/redis"
	"github.com/simdc/deviceflow/shelf/shelftest"
)

func init() { redis.Silence() }

func tryOpen(t *testing.T, url string) (*redis.Store, error) { return tryOpenWith(t, url, "") }

func tryOpenWith(t *testing.T, url, bodies string) (*redis.Store, error) {
	options := expect.Must(redis.ParseURL(url))
	options.Bodies = bodies
	return redis.Open(t.Context(), options, slog.New(slog.DiscardHandler))
}

type rig struct {
	*redis.Store
	shelf    shelf.Shelf
	appender *shelf.Appender
}

func open(t *testing.T, url string) rig { return openFlow(t, url, "flow") }

func openFlow(t *testing.T, url, flow string) rig { return openWith(t, url, "").withFlow(t, flow) }

// openWith is open with a location for large bodies.
func openWith(t *testing.T, url, bodies string) rig {
	store := expect.Must(tryOpenWith(t, url, bodies))
	t.Cleanup(func() { _ = store.Close() })
	return rig{Store: store}.withFlow(t, "flow")
}

// withFlow returns a rig for another shelf of the same store.
func (r rig) withFlow(t *testing.T, flow string) rig {
	s := expect.Must(r.Shelf(t.Context(), flow))
	return rig{r.Store, s, expect.Must(shelf.NewAppender(t.Context(), s, 1<<40))}
}

func (r rig) add(body string) error {
	_, err := r.appender.Append(&shelf.Message{Body: []byte(body), Size: int64(len(body))})
	return err
}

// appendSignals returns a channel that has a value after each signal of an append, or after several.
func (r rig) appendSignals() <-chan struct{} {
	signals := notify.New()
	r.shelf.Watch(func(uint64) { signals.Wake() })
	return signals
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want %q in it", err, text)
		}
	}
}

func (r rig) awaitAccepted(t *testing.T) {
	t.Helper()
	expect.Eventually(t, func() error { return r.add("x") })
}

// awaitRefusal waits until the store says that it refuses messages for a reason, and checks that it does.
func (r rig) awaitRefusal(t *testing.T, reason string) {
	t.Helper()
	expect.Eventually(t, func() error {
		if got := fmt.Sprint(r.CheckDurable()); !strings.Contains(got, reason) {
			return fmt.Errorf("CheckDurable gives %s, want %q", got, reason)
		}
		return nil
	})
	if r.add("x") == nil {
		t.Fatalf("a message was accepted although %s", reason)
	}
}

// place gives a test a prefix of its own. The URL must end in ? or &.
func place(t *testing.T, url, bodies string) shelftest.Place {
	url += "prefix=deviceflow:" + rand.Text()
	return shelftest.Place{Lasts: true, Open: func() shelf.Store { return expect.Must(tryOpenWith(t, url, bodies)) }}
}

// runSuite checks every contract, and those that involve large bodies once more with a folder for them.
func runSuite(t *testing.T, url string) {
	shelftest.Run(t, func(t *testing.T) shelftest.Place { return place(t, url, "") })
	runBodiesSuite(t, url, t.TempDir())
}

func runBodiesSuite(t *testing.T, url, bodies string) {
	t.Run("with bodies", func(t *testing.T) {
		newPlace := func(t *testing.T) shelftest.Place { return place(t, url, bodies) }
		shelftest.Bodies(t, newPlace)
		shelftest.Shelves(t, newPlace)
	})
}

func TestContract(t *testing.T) {
	t.Parallel()
	runSuite(t, redisrig.Start(t).URL()+"/3?")
}

func TestContractOnACluster(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	nodes, url := redisrig.Cluster(t)
	t.Run("suite", func(t *testing.T) { runSuite(t, url+"?") })
	for _, node := range nodes {
		if node.Do("dbsize") == "0" {
			t.Errorf("the node on port %s got no keys", node.Port)
		}
	}
}

// The stores are opened before the master dies, and must follow Sentinel to the new one.
func TestContractThroughAFailover(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	master := redisrig.Start(t)
	replica := master.Replica()
	_, url := master.Sentinel()
	waiting, strict := open(t, url), open(t, url+"?wait_replicas=1")
	for i := range 20 {
		expect.Must(0, waiting.add(fmt.Sprint(i)))
	}

	var places []shelftest.Place
	t.Run("suite", func(t *testing.T) {
		// Run makes every place before any of its parallel tests goes on.
		shelftest.Run(t, func(t *testing.T) shelftest.Place {
			p := place(t, url+"?", "")
			early, reopen := p.Open(), p.Open
			p.Open = func() shelf.Store {
				store := early
				early = nil
				if store == nil {
					return reopen()
				}
				expect.Eventually(t, func() error {
					following := store.(*redis.Store)
					return errors.Join(following.Audit(t.Context()), following.Check(), following.CheckDurable())
				})
				return store
			}
			places = append(places, p)
			return p
		})
		master.Kill()
		replica.Await("role:master", "info", "replication")
	})
	if len(places) == 0 {
		t.Fatal("no store was open before the failover")
	}

	expect.Until(t, "the store has followed", func() bool { _, err := waiting.shelf.Tail(t.Context()); return err == nil })
	if kept := expect.Must(waiting.shelf.Read(t.Context(), 0, 1<<20)); len(kept) != 20 {
		t.Errorf("the new master has %d of 20 confirmed messages", len(kept))
	}
	waiting.awaitAccepted(t) // The promoted master has no replica to wait for.
	strict.awaitRefusal(t, "0 of Redis's replicas are connected")
}

// lossyLink forwards to a server, but hangs up in place of the first answer to each script call.
func lossyLink(t *testing.T, server string) (address string, lost *atomic.Int64) {
	l := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	lost = new(atomic.Int64)
	var seen lossyScripts
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			redis, err := net.Dial("tcp", server)
			if err != nil {
				return
			}
			var loseAnswer atomic.Bool
			go func() {
				defer redis.Close()
				_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
					if seen.isNew(p) {
						loseAnswer.Store(true)
					}
					return redis.Write(p)
				}), client)
			}()
			go func() {
				defer client.Close()
				_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
					if loseAnswer.Load() {
						lost.Add(1)
						return 0, io.ErrClosedPipe
					}
					return client.Write(p)
				}), redis)
			}()
		}
	}()
	return l.Addr().String(), lost
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

// lossyScripts tells a script call that is sent for the first time from its repeat.
type lossyScripts struct{ sync.Map }

func (s *lossyScripts) isNew(sent []byte) bool {
	start := sent[:min(len(sent), 1500)]
	if !bytes.Contains(start[:min(len(start), 24)], []byte("evalsha")) {
		return false
	}
	_, repeated := s.LoadOrStore(string(start), nil)
	return !repeated
}

func TestContractWhenEveryCommandIsRepeated(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	address, lost := lossyLink(t, redisrig.Start(t).Address())
	t.Run("suite", func(t *testing.T) { runSuite(t, "redis://"+address+"?") })
	if lost.Load() < 100 {
		t.Errorf("only %d answers were lost", lost.Load())
	}
}

func TestPasswordAndTLS(t *testing.T) {
	pki := certs.New(t)
	server := redisrig.Prepare(t, "port 0", "tls-port PORT", "tls-cert-file "+pki.Cert, "tls-key-file "+pki.Key,
		"tls-ca-cert-file "+pki.CA, "requirepass s3cret/@")
	server.CLI = []string{"--tls", "--cacert", pki.CA, "--cert", pki.Cert, "--key", pki.Key, "-a", "s3cret/@"}
	server.Restart()
	client := "cert_file=" + pki.Cert + "&key_file=" + pki.Key

	expect.Must(0, open(t, "rediss://:s3cret%2F%40@"+server.Address()+"?ca_file="+pki.CA+"&"+client).add("x"))
	for want, url := range map[string]string{
		"WRONGPASS":         "rediss://:hunter2@" + server.Address() + "?ca_file=" + pki.CA + "&" + client,
		"unknown authority": "rediss://:hunter2@" + server.Address() + "?" + client,
	} {
		if _, err := tryOpen(t, url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	t.Setenv(redis.PasswordVariable, "s3cret/@")
	expect.Must(0, open(t, "rediss://"+server.Address()+"?ca_file="+pki.CA+"&"+client).add("x"))
}

// A replica that lagged takes over, and gives out again a number that the dispatcher has seen.
func TestLostWritesAreNoticed(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	lagging := server.Replica()
	r := open(t, server.URL()+"?wait_replicas=0")
	fence := expect.Must(r.shelf.Acquire(t.Context(), 1, nil))
	expect.Must(0, r.add("kept"))
	lagging.Await("1", "xlen", "deviceflow:{flow}:log")
	lagging.Do("replicaof", "no", "one")
	expect.Must(0, r.add("lost"))
	expect.Must(r.shelf.Pages(t.Context(), 0, 9))

	server.Do("replicaof", "127.0.0.1", lagging.Port)
	server.Await("master_link_status:up", "info", "replication")
	server.Do("replicaof", "no", "one")
	expect.Until(t, "an append succeeds", func() bool { return r.add("takes the lost one's number") == nil })

	if _, err := r.shelf.Pages(t.Context(), 2, 9); !errors.Is(err, shelf.ErrStale) {
		t.Errorf("Pages gave %v", err)
	}
	if err := r.shelf.Commit(t.Context(), &shelf.Commit{Fence: fence, Version: 1}); !errors.Is(err, shelf.ErrStale) {
		t.Errorf("Commit gave %v", err)
	}
	expect.Must(r.shelf.Acquire(t.Context(), 1, nil))
	if pages := expect.Must(r.shelf.Pages(t.Context(), 0, 9)); len(pages) != 2 {
		t.Errorf("a new dispatcher sees %v", pages)
	}
}

func TestAnotherWriterWakesTheDispatcher(t *testing.T) {
	t.Parallel()
	url := redisrig.Start(t).URL()
	dispatching, accepting := open(t, url), open(t, url)
	expect.Must(dispatching.shelf.Acquire(t.Context(), 1, nil))
	signals := dispatching.appendSignals()
	for range 5 { // subscribing gives a signal too
		expect.Must(0, accepting.add("x"))
		select {
		case <-signals:
		case <-time.After(time.Minute):
			t.Fatal("no signal")
		}
	}
}

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redis://cache":                           "Redis at cache:6379",
		"REDISS://u:hunter2@[::1]:7000/2":         "Redis at [::1]:7000",
		"redis+cluster://a:1,b":                   "Redis at a:1,b:6379",
		"rediss+sentinel://:hunter2@a,b:5/main/1": "Redis at a:26379,b:5",
		"ftp://a":                        "not ftp://",
		"redis://":                       "name:port",
		"redis://a:hunter2":              "name:port",
		"redis://a,b":                    "several hosts",
		"redis://a/zero":                 "number of a database",
		"redis://:hunter2/x@a":           "percent-encode",
		"redis://:x?hunter2@a":           "percent-encode",
		"redis://:a@b?hunter2@c":         "percent-encode",
		"redis:/:hunter2@a":              "well-formed",
		"redis://:%hunter2@a":            "percent-encode",
		"redis+cluster://a/1":            "cannot name a database",
		"redis+sentinel://a":             "master's name",
		"redis://a?prefx=b":              `unknown option "prefx"`,
		"redis://a?prefix={b}":           "no braces",
		"redis://a?wait_replicas=-1":     "a count",
		"redis://a?accept_loss=sure":     "true or false",
		"redis://a?ca_file=ca.pem":       "must begin with rediss",
		"rediss://a?ca_file=missing.pem": "missing.pem",
	} {
		options, err := redis.ParseURL(url)
		got := fmt.Sprint(err)
		if err == nil {
			got = options.String()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave %q, want %q", url, got, want)
		}
	}
}
