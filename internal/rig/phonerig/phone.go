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

	lab *Lab
	// root is the folder that stands for / in the paths under /data and /sdcard.
	root   string
	bootID string
	booted time.Time
	// origin is this machine's uptime when the phone booted. The phone's uptime starts from it,
	// because real processes give their start times by that clock.
	origin   float64
	listener net.Listener
	work     sync.WaitGroup

	// mu guards the fields below, and changed is signalled after update has changed them.
	mu           sync.Mutex
	changed      *sync.Cond
	off          bool
	unplugged    bool
	hung         bool
	conns        []net.Conn
	pendingFault *pendingFault
	// groups has the phone's process groups, by leader. Each function stops answering that group's tools.
	groups map[int]func()
	apps   map[string]*app
	calls  [][]string
}

func (l *Lab) newPhone(profile Profile) (*Phone, error) {
	p := &Phone{Profile: profile, lab: l, bootID: rand.Text(), booted: time.Now(), groups: map[int]func(){}, apps: map[string]*app{}}
	uptime, _ := os.ReadFile("/proc/uptime")
	p.origin = float64(android.Uptime(string(uptime)))
	p.changed = sync.NewCond(&p.mu)
	p.root = filepath.Join(l.dir, p.bootID)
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

// accept serves connections from the adb server. It keeps listening while the phone is unplugged,
// since adb's retries might otherwise reach the port's next owner.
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
			p.work.Go((&transport{phone: p, conn: conn, streams: map[uint32]*stream{}}).serve)
		}
		p.mu.Unlock()
	}
}

// update calls f with p.mu held, and wakes whatever waits for the phone to stop hanging.
func (p *Phone) update(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

// Unplug breaks the connection. The phone's programs go on.
func (p *Phone) Unplug() {
	p.update(func() {
		for _, conn := range p.conns {
			_ = conn.Close()
		}
		p.unplugged = true
		p.conns = nil
	})
}

// Hang leaves the connection open, and lets nothing pass.
func (p *Phone) Hang() { p.update(func() { p.hung = true }) }

// Recover undoes Unplug and Hang. adb reconnects within ten seconds.
func (p *Phone) Recover() { p.update(func() { p.unplugged, p.hung = false, false }) }

func (p *Phone) waitWhileHung() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.hung {
		p.changed.Wait()
	}
}

// A pendingFault is a fault that happens when a service has been sent some more bytes.
type pendingFault struct {
	service string
	bytes   int
	fault   func()
}

// After calls fault, such as Unplug or Hang, once the phone has been sent so many bytes in streams
// whose service holds a text: "sync:" for pushes, or a part of a shell's command.
func (p *Phone) After(service string, bytes int, fault func()) {
	p.update(func() { p.pendingFault = &pendingFault{service, bytes, fault} })
}

// countReceived counts bytes towards the pending fault, and causes the fault when it is due.
func (p *Phone) countReceived(service string, bytes int) {
	fault := func() {}
	p.update(func() {
		if p.pendingFault == nil || !strings.Contains(service, p.pendingFault.service) {
			return
		}
		p.pendingFault.bytes -= bytes
		if p.pendingFault.bytes <= 0 {
			fault = p.pendingFault.fault
			p.pendingFault = nil
		}
	})
	fault()
}

// Calls returns the arguments with which a tool has been run, its name first.
func (p *Phone) Calls(tool string) (calls [][]string) {
	p.update(func() {
		calls = slices.DeleteFunc(slices.Clone(p.calls), func(call []string) bool { return call[0] != tool })
	})
	return calls
}

// leftovers lists the phone's files, processes and apps.
func (p *Phone) leftovers() (left []string) {
	for _, dir := range []string{"/data/local/tmp", "/sdcard/Android/data"} {
		names, _ := fs.Glob(os.DirFS(p.local(dir)), "*")
		left = append(left, names...)
	}
	p.update(func() {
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
	p.update(func() {
		p.off, p.hung = true, false
		for leader, stopAnswering := range p.groups {
			kill(-leader)
			stopAnswering()
		}
	})
	p.work.Wait()
}
