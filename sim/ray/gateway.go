package ray

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

// CallbackVariable names this machine as the cluster's nodes reach it, as HOST or HOST:PORT.
// Without it, they call the address from which this machine reaches the dashboard.
const CallbackVariable = "DEVICEFLOW_CALLBACK"

// A Gateway is the listener to which one task's workers connect. Each worker has a credential of its own,
// which is good for one connection.
type Gateway struct {
	cluster  Cluster
	task     string
	setup    setup
	log      *slog.Logger
	stderr   io.Writer
	listener net.Listener
	address  string // as workers dial it

	// open ends when the gateway is closed.
	open    context.Context
	close   context.CancelFunc
	working sync.WaitGroup
	// submitting is a semaphore that bounds the submissions under way, since the dashboard is slow at them.
	submitting chan struct{}

	mu sync.Mutex
	// expected has a channel for each worker that has yet to connect. Its key is the digest of the worker's
	// greeting, so that the time of a look-up tells nothing about a credential.
	expected map[[sha256.Size]byte]chan<- net.Conn
}

// Open starts a gateway, which must be closed. stderr gets the error output of programs, and may be nil.
func Open(cluster Cluster, work Work, log *slog.Logger, stderr io.Writer) (*Gateway, error) {
	description, err := json.Marshal(work)
	if err != nil {
		return nil, err
	}
	g, err := openGateway(cluster, work.Task, log)
	if err != nil {
		return nil, err
	}
	g.setup, g.stderr = setup{Work: description, Files: work.Files}, cmp.Or(stderr, io.Discard)
	return g, nil
}

// openGateway starts a gateway whose jobs have the given name in their ids.
func openGateway(cluster Cluster, name string, log *slog.Logger) (*Gateway, error) {
	g := &Gateway{
		cluster:    cluster,
		task:       name,
		log:        log,
		submitting: make(chan struct{}, 8),
		expected:   map[[sha256.Size]byte]chan<- net.Conn{},
	}
	if err := g.listen(); err != nil {
		return nil, fmt.Errorf("listen for Ray's workers: %w", err)
	}
	g.open, g.close = context.WithCancel(context.Background())
	g.working.Go(g.accept)
	return g, nil
}

// listen opens the listener, and finds the address at which workers can reach it.
func (g *Gateway) listen() (err error) {
	host, port := os.Getenv(CallbackVariable), "0"
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	}
	// A host that the user names need not be an address of this machine, so then the gateway listens on all of them.
	listenHost := ""
	if host == "" {
		if host, err = g.cluster.localAddress(); err != nil {
			return err
		}
		listenHost = host
	}
	if g.listener, err = net.Listen("tcp", net.JoinHostPort(listenHost, port)); err != nil {
		return err
	}
	_, port, err = net.SplitHostPort(g.listener.Addr().String())
	g.address = net.JoinHostPort(host, port)
	return err
}

// localAddress returns the address from which this machine reaches the dashboard.
func (c Cluster) localAddress() (string, error) {
	u, err := url.Parse(string(c))
	if err != nil {
		return "", err
	}
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)), httpClient.Timeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	host, _, err := net.SplitHostPort(conn.LocalAddr().String())
	return host, err
}

// Close stops every job, and waits until Ray has been told.
func (g *Gateway) Close() {
	g.close()
	_ = g.listener.Close() // it has nothing to flush
	g.working.Wait()
}

func (g *Gateway) accept() {
	for {
		conn, err := g.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of files, for now
			continue
		}
		g.working.Go(func() {
			if !g.admit(conn) {
				_ = conn.Close()
			}
		})
	}
}

// admit reads a greeting and, if a job expects it, passes the connection to that job. It reports whether it did.
// It reads no more than a greeting's length from a peer that it does not know yet.
func (g *Gateway) admit(conn net.Conn) bool {
	defer context.AfterFunc(g.open, func() { _ = conn.Close() })()
	line := make([]byte, len(greetingLine(rand.Text())))
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second)) // if it fails, so does the read
	if _, err := io.ReadFull(conn, line); err != nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	digest := sha256.Sum256(line)
	arrival, ok := g.expected[digest]
	if !ok {
		return false
	}
	delete(g.expected, digest)
	arrival <- conn
	return true
}

func greetingLine(credential string) []byte { return []byte(greeting + credential + "\n") }

// expect makes a credential, which is good until revoke is called. The connection that presents it arrives on call.
func (g *Gateway) expect() (credential string, call <-chan net.Conn, revoke func()) {
	credential, arrival := rand.Text(), make(chan net.Conn, 1)
	digest := sha256.Sum256(greetingLine(credential))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expected[digest] = arrival
	return credential, arrival, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.expected, digest)
		if len(arrival) > 0 {
			_ = (<-arrival).Close()
		}
	}
}

// entrypoint runs this very program on a node that has it at the same path, and otherwise the one on the
// node's PATH. It is a constant, so no user's text reaches the shell.
const entrypoint = `exec "$(command -v "$` + programVariable + `" || echo deviceflow)" worker`

// runJob runs a task's worker on any node that has what it needs.
func (g *Gateway) runJob(need Resources, work func(net.Conn) error) error {
	return g.run(jobSpec{command: entrypoint, need: need}, work)
}

// run submits a job, waits for its worker to connect, and calls work with the connection. Then it stops the job.
func (g *Gateway) run(spec jobSpec, work func(net.Conn) error) error {
	credential, call, revoke := g.expect()
	defer revoke()
	program, _ := os.Executable() // without it, the PATH decides
	id := "deviceflow-" + g.task + "-" + strings.ToLower(rand.Text()[:10])
	select {
	case g.submitting <- struct{}{}:
	case <-g.open.Done():
		return nil
	}
	// A submission that was broken off might still start a job, after the call to stop it.
	uncancelable := context.WithoutCancel(g.open)
	env := map[string]string{GatewayVariable: g.address, CredentialVariable: credential, programVariable: program}
	err := g.cluster.submit(uncancelable, id, spec, env)
	<-g.submitting
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(uncancelable, 5*time.Second)
		defer cancel()
		if err := g.cluster.stop(ctx, id); err != nil {
			g.log.Warn("cannot stop a Ray job; it will end by itself, without its connection", "job", id, "error", err)
		}
	}()
	conn, err := g.await(id, call)
	if conn == nil {
		return err
	}
	defer conn.Close()
	g.log.Info("a worker has joined", "job", id, "from", conn.RemoteAddr())
	if err := work(conn); err != nil {
		return fmt.Errorf("job %s: %w", id, err)
	}
	return nil
}

// await returns the connection of a job's worker, or why there will be none. Both are nil if the gateway is closed first.
// It sets no time limit, since Ray itself ends a job that it cannot place for long.
func (g *Gateway) await(id string, call <-chan net.Conn) (net.Conn, error) {
	const (
		warnAtPoll     = 30
		maxFailedPolls = 30 // in a row
	)
	tick := time.Tick(time.Second)
	failedPolls := 0
	for poll := 1; ; poll++ {
		select {
		case conn := <-call:
			return conn, nil
		case <-g.open.Done():
			return nil, nil
		case <-tick:
		}
		job, err := g.cluster.job(g.open, id)
		if err != nil {
			failedPolls++
			if failedPolls >= maxFailedPolls {
				return nil, err
			}
			continue
		}
		failedPolls = 0
		if job.ended() {
			return nil, fmt.Errorf("job %s ended before it called %s: %s", id, g.address, lastLines(job.Message, 2))
		}
		if poll == warnAtPoll {
			g.log.Warn("Ray has yet to start a worker", "job", id, "status", job.Status, "says", job.Message)
		}
	}
}
