package phonerig

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/simdc/deviceflow/phones/android"
)

// outputGrace is how long a shell's children may keep its output open.
const outputGrace = time.Second

// A Phone is a simulated phone. Its programs are real processes of this machine, with no sandbox.
type Phone struct {
	Profile Profile
	// Serial is its address, which is what adb calls it.
	Serial string

	lab      *Lab
	root     string // stands for / in the paths under /data and /sdcard
	bootID   string
	booted   time.Time
	origin   float64 // this machine's uptime then, by which processes tell their start
	listener net.Listener
	work     sync.WaitGroup

	mu        sync.Mutex
	awake     *sync.Cond
	off       bool
	unplugged bool
	hung      bool
	conns     []net.Conn
	trip      *trip
	groups    map[int]func() // by leader; each stops answering that group's tools
	apps      map[string]*app
	calls     [][]string
}

func (l *Lab) newPhone(profile Profile) (*Phone, error) {
	p := &Phone{Profile: profile, lab: l, bootID: rand.Text(), booted: time.Now(), groups: map[int]func(){}, apps: map[string]*app{}}
	uptime, _ := os.ReadFile("/proc/uptime")
	p.origin = float64(android.Uptime(string(uptime)))
	p.awake, p.root = sync.NewCond(&p.mu), filepath.Join(l.dir, p.bootID)
	err := errors.Join(os.MkdirAll(p.local("/data/local/tmp"), 0o700), os.MkdirAll(p.local("/sdcard/Android/data"), 0o700))
	if err == nil {
		p.listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, err
	}
	p.Serial = p.listener.Addr().String()
	p.work.Go(p.accept)
	return p, nil
}

// local turns the phone's paths in a text into this machine's.
func (p *Phone) local(text string) string {
	return strings.NewReplacer("/data/local/", p.root+"/data/local/", "/sdcard/", p.root+"/sdcard/").Replace(text)
}

// accept keeps the port while the phone is unplugged, or adb's retries might reach its next owner.
func (p *Phone) accept() {
	for {
		conn, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		if p.unplugged {
			_ = conn.Close()
		} else {
			p.conns = append(p.conns, conn)
			p.work.Go((&link{phone: p, conn: conn, streams: map[uint32]*stream{}}).serve)
		}
		p.mu.Unlock()
	}
}

func (p *Phone) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.awake.Broadcast()
}

// Unplug breaks the connection. The phone's programs go on.
func (p *Phone) Unplug() {
	p.change(func() {
		for _, conn := range p.conns {
			_ = conn.Close()
		}
		p.unplugged, p.conns = true, nil
	})
}

// Hang leaves the connection open, and lets nothing pass.
func (p *Phone) Hang() { p.change(func() { p.hung = true }) }

// Recover undoes Unplug and Hang. adb reconnects within ten seconds.
func (p *Phone) Recover() { p.change(func() { p.unplugged, p.hung = false, false }) }

func (p *Phone) waitWhileHung() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.hung {
		p.awake.Wait()
	}
}

type trip struct {
	service string
	bytes   int
	fault   func()
}

// After calls fault, such as Unplug or Hang, once the phone has been sent so many bytes in streams
// whose service holds a text: "sync:" for pushes, or a part of a shell's command.
func (p *Phone) After(service string, bytes int, fault func()) {
	p.change(func() { p.trip = &trip{service, bytes, fault} })
}

func (p *Phone) count(service string, bytes int) {
	fault := func() {}
	p.change(func() {
		if p.trip == nil || !strings.Contains(service, p.trip.service) {
			return
		}
		if p.trip.bytes -= bytes; p.trip.bytes <= 0 {
			fault, p.trip = p.trip.fault, nil
		}
	})
	fault()
}

// Calls returns the arguments with which a tool has been run, its name first.
func (p *Phone) Calls(tool string) (calls [][]string) {
	p.change(func() {
		calls = slices.DeleteFunc(slices.Clone(p.calls), func(call []string) bool { return call[0] != tool })
	})
	return calls
}

func (p *Phone) leftovers() (left []string) {
	for _, dir := range []string{"/data/local/tmp", "/sdcard/Android/data"} {
		names, _ := fs.Glob(os.DirFS(p.local(dir)), "*")
		left = append(left, names...)
	}
	p.change(func() {
		for leader := range p.groups {
			left = append(left, "a process in the group of: "+realProcFile(leader, "stat"))
		}
		left = slices.AppendSeq(left, maps.Keys(p.apps))
	})
	return left
}

func (p *Phone) close() {
	_ = p.listener.Close()
	p.Unplug()
	p.change(func() {
		p.off, p.hung = true, false
		for leader, stopAnswering := range p.groups {
			kill(-leader)
			stopAnswering()
		}
	})
	p.work.Wait()
}
