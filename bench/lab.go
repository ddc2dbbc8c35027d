//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/simdc/deviceflow/server/api"
)

// A lab is what scenarios share: two cores, a folder, the tools and the report.
type lab struct {
	options
	conditions
	proxyCore int // the proxy under test has this one to itself
	loadCore  int // for all else, this process included
	root      string
	paths     map[*tool]string
	report    *report

	redis    *child // where shelves are kept; nil for a folder
	bodies   string // the folder for that Redis's large bodies, if it has one
	replicas int    // proxies that share it, beside the first
}

func newLab(o options) (*lab, error) {
	l := &lab{options: o, paths: map[*tool]string{}, report: &report{out: os.Stdout, smoke: o.quick}}
	cores, err := allowedCores()
	if err != nil {
		return nil, err
	}
	if len(cores) < 2 {
		return nil, errors.New("two cores are needed: one for the proxy and one for its load")
	}
	// Of all pairs, the first and the last are the least likely to be threads of one core.
	l.loadCore, l.proxyCore = cores[0], cores[len(cores)-1]

	dir, err := filepath.Abs(o.dir)
	if err = errors.Join(err, checkDisk(dir), shareFileLimit(), os.Setenv(api.TokenVariable, rand.Text())); err != nil {
		return nil, err
	}
	l.root, err = os.MkdirTemp(dir, "deviceflow-bench-")
	return l, err
}

func (l *lab) close() error { return os.RemoveAll(l.root) }

// prepare gets every tool before anything is measured, and moves this process off the proxy's core.
func (l *lab) prepare(ctx context.Context, chosen []scenario) (err error) {
	if l.paths[taskset], err = taskset.obtain(ctx, l); err != nil {
		return err
	}
	if l.paths[self], err = os.Executable(); err != nil {
		return err
	}
	versions := []string{runtime.Version()}
	for _, s := range chosen {
		for _, t := range s.tools() {
			if _, sought := l.paths[t]; sought {
				continue
			}
			l.paths[t], err = t.obtain(ctx, l)
			switch {
			case errors.Is(err, errSkipped):
				l.report.paragraph("Note: %v.", err)
			case err != nil:
				return err
			default:
				versions = append(versions, t.describe(ctx, l.paths[t]))
			}
		}
	}

	pin := exec.CommandContext(ctx, l.paths[taskset], "--all-tasks", "--cpu-list", "--pid",
		strconv.Itoa(l.loadCore), strconv.Itoa(os.Getpid()))
	if out, err := pin.CombinedOutput(); err != nil {
		return fmt.Errorf("taskset: %w: %s", err, out)
	}
	runtime.GOMAXPROCS(1)
	l.report.paragraph("%s; %s. The proxy under test has one core. Senders and receivers share another.",
		describeMachine(), strings.Join(versions, ", "))
	return nil
}

// lacksTools reports whether a contender needs a tool that prepare could not get.
func (l *lab) lacksTools(c contender) bool {
	return slices.ContainsFunc(c.needs, func(t *tool) bool { return l.paths[t] == "" })
}

// folder makes a folder that holds the given files. Any that is not discarded goes when the lab closes.
func (l *lab) folder(files map[string]string) (string, error) {
	dir, err := os.MkdirTemp(l.root, "")
	if err != nil {
		return "", err
	}
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir, err
}

// discard removes a folder and waits for the disk, so that the next trial does not pay for this one.
func discard(dir string) {
	_ = os.RemoveAll(dir) // lab.close tries again, and reports
	if parent, err := os.Open(filepath.Dir(dir)); err == nil {
		_ = unix.Syncfs(int(parent.Fd()))
		_ = parent.Close()
	}
}

func checkDisk(dir string) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return fmt.Errorf("-dir %s: %w", dir, err)
	}
	if kind := uint32(fs.Type); kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC {
		return fmt.Errorf("%s is in memory, where a sync costs nothing; give -dir a folder on a real disk", dir)
	}
	return nil
}

// shareFileLimit lets the peers open as many files as a Go program can. The runtime raises its own
// limit, but passes that on to children only once it has been set explicitly.
func shareFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
