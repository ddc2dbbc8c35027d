// Package phonerig simulates Android phones behind a real adb server.
//
// A phone speaks the daemon's side of ADB on loopback, runs commands in a real shell, and really
// runs what is pushed to it. Android's own tools and gauges are emulated, as a [Profile] says.
// So it tests how phones are driven, and says nothing of how a physical one behaves.
package phonerig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/phones/adb"
)

// A Lab is an adb server of its own, and the phones that are connected to it.
type Lab struct {
	Server adb.Server
	Phones []*Phone

	dir, tools string
	server     *child.Process
}

// New starts a lab that ends with the test.
func New(t testing.TB, profiles ...Profile) *Lab {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip(errNotLinux)
	}
	program.Need(t, "adb")
	program.Need(t, "pgrep")
	lab, err := Start(t.Context(), program.FreePort(t), profiles...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(lab.Close)
	return lab
}

var errNotLinux = errors.New("simulated phones need Linux, whose /proc they share")

// Start starts a lab whose server listens on a loopback port. The caller must close it.
func Start(ctx context.Context, port string, profiles ...Profile) (*Lab, error) {
	if runtime.GOOS != "linux" {
		return nil, errNotLinux
	}
	dir, err := os.MkdirTemp("", "deviceflow-phones-")
	if err != nil {
		return nil, err
	}
	// adb starts no server of its own accord for an address that is written as a number.
	l := &Lab{Server: adb.Server{Address: "127.0.0.1:" + port}, dir: dir, tools: filepath.Join(dir, "tools")}
	if err := l.start(ctx, port, profiles); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, port string, profiles []Profile) error {
	if err := installTools(l.tools); err != nil {
		return err
	}
	if err := l.startServer(ctx, port); err != nil {
		return err
	}
	for _, profile := range profiles {
		if _, err := l.Add(ctx, profile); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) startServer(ctx context.Context, port string) (err error) {
	// By default the server would take every phone on USB, and look for more by mDNS and on emulators' ports.
	l.server, err = child.Start(child.Command{
		Args: []string{"adb", "-L", "tcp:" + port, "server", "nodaemon"},
		Env: []string{"ADB_USB=0", "ADB_MDNS=0", "ADB_EMU=0", "ADB_VENDOR_KEYS=",
			"HOME=" + l.dir, "ANDROID_USER_HOME=" + l.dir, "ANDROID_SDK_HOME=" + l.dir, "TMPDIR=" + l.dir},
	})
	if err != nil {
		return err
	}
	deadline := time.Now().Add(30 * time.Second)
	for {
		if conn, err := net.Dial("tcp", l.Server.Address); err == nil {
			return conn.Close()
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the adb server did not start: %s", l.server.Stderr())
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Make switches a phone on, and leaves it to the caller to connect to it.
func (l *Lab) Make(profile Profile) (*Phone, error) {
	p, err := l.newPhone(profile)
	if err == nil {
		l.Phones = append(l.Phones, p)
	}
	return p, err
}

// Add connects one more phone.
func (l *Lab) Add(ctx context.Context, profile Profile) (*Phone, error) {
	p, err := l.Make(profile)
	if err != nil {
		return nil, err
	}
	if err := l.Server.Connect(ctx, p.Serial); err != nil && !profile.Unauthorized {
		return nil, err
	}
	return p, nil
}

// ADB returns a client that reaches the phone through the lab's server.
func (p *Phone) ADB() adb.Phone { return adb.Phone{Server: p.lab.Server, Serial: p.Serial} }

// WriteFile writes a phones file that names the lab's server, beside other settings, and returns its path.
func (l *Lab) WriteFile(settings map[string]any) (string, error) {
	settings["servers"] = []string{l.Server.Address}
	text, err := json.Marshal(settings)
	path := filepath.Join(l.dir, "phones.json")
	return path, errors.Join(err, os.WriteFile(path, text, 0o600))
}

// BuildProgram builds the program that runs built-in operators into dir, for simulated phones.
func BuildProgram(ctx context.Context, dir string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-o", filepath.Join(dir, "deviceflow-phone-"+runtime.GOARCH), "github.com/simdc/deviceflow/cmd/deviceflow-phone")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build deviceflow-phone: %w\n%s", err, output)
	}
	return nil
}

// Tidy returns an error if any phone has a file, an app or a process.
func (l *Lab) Tidy() error {
	for _, p := range l.Phones {
		if left := p.leftovers(); len(left) > 0 {
			return fmt.Errorf("phone %s still has %q", p.Serial, left)
		}
	}
	return nil
}

// ServerPID returns the process id of the adb server.
func (l *Lab) ServerPID() int { return l.server.Pid() }

// Close ends the server, the phones and all their programs, and removes their files.
func (l *Lab) Close() {
	if l.server != nil {
		l.server.Stop()
	}
	for _, p := range l.Phones {
		p.close()
	}
	_ = os.RemoveAll(l.dir)
}
