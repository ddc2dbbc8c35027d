//go:build unix

package redis_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
)

// A dyingLink forwards to a server until a given script call, whose answer it loses, and nothing after that.
// To Redis and to a folder of bodies, that is a crash of the proxy.
type dyingLink struct {
	address string
	// callsLeft counts down to that call. Probes do not count.
	callsLeft atomic.Int64
}

func (l *dyingLink) dead() bool { return l.callsLeft.Load() <= 0 }

func startDyingLink(t *testing.T, server string) *dyingLink {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	link := &dyingLink{address: listener.Addr().String()}
	link.callsLeft.Store(math.MaxInt64)
	forward := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if link.dead() {
				return 0, io.ErrClosedPipe
			}
			if bytes.Contains(p, []byte("evalsha")) && !bytes.Contains(p, []byte("probe")) {
				link.callsLeft.Add(-1)
			}
			return to.Write(p)
		}), from)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			redis, err := net.Dial("tcp", server)
			if err != nil {
				return
			}
			go forward(redis, client)
			go forward(client, redis)
		}
	}()
	return link
}

// liveUntilCrash uploads two bodies, frees one, and removes the flow. It returns the body that must have outlasted the crash, if any.
func liveUntilCrash(t *testing.T, r rig, link *dyingLink, folder string) *shelf.Message {
	kept, err := r.addLarge(600_000)
	if err != nil {
		return nil
	}
	freed, err := r.addLarge(300_000)
	if err != nil || r.free(t, freed) != nil {
		return kept
	}
	awaitSweep := func(files int) {
		expect.Until(t, "the files are swept", func() bool { return link.dead() || len(bodyFiles(folder)) == files })
	}
	awaitSweep(1)
	if link.dead() {
		return kept
	}
	if r.Remove(t.Context(), "flow", math.MaxInt64) == nil {
		awaitSweep(0)
	}
	return nil
}

func TestACrashAtAnyCallOrphansNoFileAndLosesNoBody(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	server := redisrig.Start(t)
	for crashAt, crashed := int64(1), true; crashed; crashAt++ {
		prefix, folder := fmt.Sprint("p", crashAt), t.TempDir()
		link := startDyingLink(t, server.Address())
		dying := openWith(t, "redis://"+link.address+"?prefix="+prefix, folder)
		link.callsLeft.Store(crashAt)
		kept := liveUntilCrash(t, dying, link, folder)
		crashed = link.dead()
		_ = dying.Close()

		expireReservations(server)
		next := openWith(t, server.URL()+"?prefix="+prefix, folder)
		server.Await("0", "exists", prefix+":{flow}:garbage", prefix+":{flow}:removed")
		claimed := server.Do("scard", prefix+":{flow}:bodies")
		if files := bodyFiles(folder); fmt.Sprint(len(files)) != claimed {
			t.Errorf("after a crash at call %d, messages have %s bodies, and the folder %q", crashAt, claimed, files)
		}
		if kept != nil {
			expect.Must(next.readBody(t, kept))
		}
		_ = next.Close()
		if !crashed && crashAt < 15 {
			t.Errorf("the whole life took only %d calls", crashAt)
		}
	}
}

func TestASweepSparesAnUploadUnderWay(t *testing.T) {
	t.Parallel()
	url, folder := redisrig.Start(t).URL(), t.TempDir()
	r := openWith(t, url, folder)
	freed := expect.Must(r.addLarge(300_000))
	sweep := action(func() {
		awaitFiles(t, folder, 2)
		expect.Must(0, openWith(t, url, folder).free(t, freed))
		awaitFiles(t, folder, 1)
	})
	m := newLarge()
	body := noise(m, 2<<20)
	expect.Must(0, r.appender.AppendLarge(m, io.MultiReader(bytes.NewReader(body[:1<<20]), sweep, bytes.NewReader(body[1<<20:]))))
	expect.Must(r.readBody(t, m))
}

func TestAFullRedisRefusesUploadsAndStillFreesFiles(t *testing.T) {
	t.Parallel()
	server, folder := redisrig.Start(t), t.TempDir()
	restrict(t, "acl", server)
	r := openWith(t, asDocumentedUser(server.URL()), folder)
	m := expect.Must(r.addLarge(300_000))
	expect.Must(r.addLarge(300_000))
	server.Do("config", "set", "maxmemory", "1")

	_, err := r.addLarge(300_000)
	wantError(t, err, "full")
	expect.Must(0, r.free(t, m))
	awaitFiles(t, folder, 1)
	expect.Must(0, openWith(t, asDocumentedUser(server.URL()), folder).Remove(t.Context(), "flow", math.MaxInt64))
	awaitFiles(t, folder, 0)
}

// If the replica were promoted, it would still have the message.
func TestAFileStaysUntilRedissReplicaKnowsThatItIsFree(t *testing.T) {
	t.Parallel()
	master, folder := redisrig.Start(t), t.TempDir()
	replica := master.Replica()
	r := openWith(t, master.URL(), folder)
	r.awaitAccepted(t)
	m := expect.Must(r.addLarge(300_000))

	expect.Must(0, replica.Signal(syscall.SIGSTOP))
	expect.Must(0, r.free(t, m))
	master.Await("blocked_clients:1", "info", "clients")
	time.Sleep(100 * time.Millisecond)
	if len(bodyFiles(folder)) != 1 {
		t.Error("the file has gone")
	}
	expect.Must(0, replica.Signal(syscall.SIGCONT))
	openWith(t, master.URL(), folder)
	awaitFiles(t, folder, 0)
}
