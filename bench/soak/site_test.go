//go:build linux

package soak

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/pki"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// A site is the proxies on one shelf, and their operator. Its methods are for the test's goroutine.
type site struct {
	t        *testing.T
	ledger   *ledger
	redis    *redisrig.Server // nil for a folder
	tls      *tls.Config      // of the devices; nil if they use no TLS
	dir      string           // has the folder shelf, and the proxies' temporary files
	replicas []atomic.Pointer[replica]
	series   *series
	balanced int // samples at which the counts were checked
	outages  int // of Redis
}

func startSite(t *testing.T, ledger *ledger, setup setup, to upstreams) *site {
	s := &site{t: t, ledger: ledger, dir: t.TempDir(), replicas: make([]atomic.Pointer[replica], setup.replicas), series: newSeries(t)}
	temporary := filepath.Join(s.dir, "tmp")
	if err := os.Mkdir(temporary, 0o700); err != nil {
		t.Fatal(err)
	}
	command := rig.Command{
		Binary: *binaryPath, File: flowFile(to) + setup.link.settings(), Dir: s.dir, Env: []string{"TMPDIR=" + temporary, "GOGC=100"},
	}
	if setup.redis {
		s.redis = redisrig.Start(t)
		command.Args = []string{"--shelf", s.redis.URL()}
		command.Retries = 3 // on a starved machine, Redis may not answer in time
	}
	if setup.tls {
		files := certs.New(t)
		authorities, _, err := pki.Load("ca", files.CA, "", "")
		if err != nil {
			t.Fatal(err)
		}
		s.tls = &tls.Config{RootCAs: authorities, ServerName: "localhost"}
		command.File += fmt.Sprintf("tls: {cert: %q, key: %q}\n", files.Cert, files.Key)
	}
	for i := range s.replicas {
		s.start(i, command)
	}
	return s
}

func (s *site) start(i int, command rig.Command) {
	p := rig.Start(s.t, command)
	s.replicas[i].Store(&replica{Process: p, tls: s.tls, grpc: grpcrig.Dial(s.t, p.Listen, s.tls), idle: make(chan *connection, 8)})
}

func (s *site) replica(turn int) *replica { return s.replicas[turn%len(s.replicas)].Load() }

func (s *site) restart(i int, crash bool) {
	r := s.replica(i)
	r.leaving.Store(true)
	s.ledger.disturb()
	if crash {
		r.Kill()
	} else {
		r.Stop()
	}
	s.ledger.disturb()
	s.start(i, r.Command)
	s.ledger.disturb()
}

// failRedis kills Redis and starts it again on its append-only file, or every other time stalls it. The proxies must resume by themselves.
func (s *site) failRedis() {
	span := rand.N(min(5*time.Second, *duration/3)) // on both sides of the 2 s for which leases and held requests last
	s.ledger.disturb()
	if s.outages%2 == 0 {
		s.redis.Kill()
		time.Sleep(span)
		s.redis.Restart()
	} else {
		s.signalRedis(syscall.SIGSTOP)
		time.Sleep(span)
		s.signalRedis(syscall.SIGCONT)
	}
	s.outages++
	s.ledger.disturb()
	for i := range s.replicas {
		s.replica(i).AwaitMetric("deviceflow_ready", 1)
	}
	s.ledger.disturb()
}

func (s *site) signalRedis(signal os.Signal) {
	if err := s.redis.Signal(signal); err != nil {
		s.t.Fatalf("send Redis %v: %v", signal, err)
	}
}

func (s *site) stop() {
	for i := range s.replicas {
		s.replica(i).Stop()
	}
}

// live watches one life of the proxies. Any Redis fails about once a minute, each time right after a call of burst.
func (s *site) live(span time.Duration, burst func()) (samples []sample) {
	if s.redis == nil {
		return s.watch(span)
	}
	outages := max(1, span/time.Minute)
	for range outages {
		end := time.Now().Add(span / outages)
		samples = append(samples, s.watch(time.Until(end)/2)...)
		burst()
		s.failRedis()
		samples = append(samples, s.watch(time.Until(end))...)
	}
	return samples
}

// watch samples the site for a while. Now and then it purges failed messages, which would rightly pile up.
func (s *site) watch(span time.Duration) (samples []sample) {
	tick := time.Tick(min(time.Second, *duration/30))
	for end, turn := time.Now().Add(span), 0; time.Now().Before(end); turn++ {
		<-tick
		samples = append(samples, s.sample())
		_, _ = s.flows(turn) // a flow that is changing hands has no counts to check
		if turn%10 == 9 {
			_ = s.purge() // likewise
		}
	}
	return samples
}

// flows asks a replica for all flows, and checks that they balance and count all that has been acknowledged.
func (s *site) flows(turn int) (map[string]flow.Status, error) {
	acknowledged := s.ledger.acknowledged()
	status, text, err := s.replica(turn).Try("GET /v1/flows", "")
	if status == http.StatusServiceUnavailable {
		return nil, fmt.Errorf("list the flows: %s", text)
	}
	var list struct{ Flows []flow.Status }
	if err != nil || json.Unmarshal([]byte(text), &list) != nil || len(list.Flows) != len(kinds)-1 {
		s.t.Fatalf("list the flows: got %d %.500s (error: %v)", status, text, err)
	}
	flows := map[string]flow.Status{}
	for _, f := range list.Flows {
		largest := max(f.Shelved, f.InFlight, f.Delivered, f.Dropped, f.Failed, f.Abandoned) // shows one that has wrapped
		if largest > f.Received || f.Received != f.Shelved+f.InFlight+f.Delivered+f.Dropped+f.Failed+f.Abandoned {
			s.ledger.fault("the counts of %s do not balance: %+v", f.ID, f.Counts)
		}
		if f.Received < acknowledged[f.ID] {
			s.ledger.fault("%s has acknowledged %d messages, and counts %d", f.ID, acknowledged[f.ID], f.Received)
		}
		flows[f.ID] = f
	}
	s.balanced++
	return flows, nil
}

func (s *site) purge() error {
	for _, k := range kinds {
		if k.reply != ack {
			continue
		}
		if status, text, err := s.replica(0).Try("DELETE /v1/flows/"+k.id+"/failed", ""); status != http.StatusOK {
			return fmt.Errorf("purge %s: got %d %s (error: %w)", k.id, status, text, err)
		}
	}
	return nil
}

// drain waits until the shelves have emptied by themselves, and returns the last counts.
func (s *site) drain() (flows map[string]flow.Status) {
	rig.Eventually(s.t, func() (err error) {
		if err := s.purge(); err != nil {
			return err
		}
		flows, err = s.flows(0)
		for _, f := range flows {
			if !f.Empty() || f.ShelvedBytes != 0 {
				time.Sleep(100 * time.Millisecond)
				return fmt.Errorf("%s is not empty: %+v", f.ID, f.Status)
			}
		}
		return err
	})
	for i := range s.replicas {
		for id := range flows {
			s.replica(i).AwaitMetric(fmt.Sprintf("deviceflow_held_requests{flow=%q}", id), 0)
		}
		s.replica(i).AwaitMetric("deviceflow_stream_buffered_bytes", 0)
		s.replica(i).AwaitMetric("deviceflow_mqtt_connections", 0)
		if s.ledger.link.exists() {
			s.replica(i).AwaitMetric("deviceflow_links", 0)
		}
	}
	s.sample()
	return flows
}
