//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// A tool is a program that the benchmark runs.
type tool struct {
	name        string
	versionFlag string
	obtain      func(context.Context, *lab) (path string, err error)
}

// errSkipped marks the absence of a tool that a run can do without. The contenders that need it are left out.
var errSkipped = errors.New("a contender and its targets are skipped")

// Toxiproxy is installed by version, so that it stays out of go.mod.
const (
	toxiproxyVersion = "v2.11.0"
	toxiproxyPackage = "github.com/Shopify/toxiproxy/v2/cmd/server@" + toxiproxyVersion
	toxiproxyStamp   = "-ldflags=-X github.com/Shopify/toxiproxy/v2.Version=" + toxiproxyVersion
)

var (
	taskset = debian("taskset", "util-linux")
	wrk     = debian("wrk", "wrk")
	nginx   = debian("nginx", "nginx")
	haproxy = debian("haproxy", "haproxy")
	h2load  = &tool{"h2load", "--version", debian("h2load", "nghttp2-client").obtain}

	toxiproxy = &tool{"toxiproxy", "-version", func(ctx context.Context, l *lab) (string, error) {
		return l.goInstall(ctx, "server", toxiproxyStamp, toxiproxyPackage)
	}}
	deviceflow = &tool{"deviceflow", "version", func(ctx context.Context, l *lab) (string, error) {
		if l.binary == "" {
			return l.goInstall(ctx, "deviceflow", "github.com/simdc/deviceflow/cmd/deviceflow")
		}
		path, err := filepath.Abs(l.binary)
		if err != nil {
			return "", err
		}
		return exec.LookPath(path)
	}}
)

func debian(name, pkg string) *tool {
	return &tool{name, "-v", func(context.Context, *lab) (string, error) {
		// Servers live in /usr/sbin, which is not on an ordinary user's PATH.
		for _, candidate := range []string{name, "/usr/sbin/" + name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return filepath.Abs(path)
			}
		}
		return "", fmt.Errorf("%s is not installed; on Debian or Ubuntu, run `sudo apt-get install %s`", name, pkg)
	}}
}

// goInstall builds a program as its users would, and returns the path of the binary, which go calls name.
func (l *lab) goInstall(ctx context.Context, name string, args ...string) (string, error) {
	log.Print("building ", args[len(args)-1])
	dir, err := l.folder(nil)
	if err != nil {
		return "", err
	}
	cmd := command(ctx, "go", append([]string{"install"}, args...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+dir, "GOTMPDIR="+dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return filepath.Join(dir, name), nil
}

// describe returns the tool's name and version.
func (t *tool) describe(ctx context.Context, path string) string {
	out, _ := command(ctx, path, t.versionFlag).CombinedOutput() // wrk exits with 1 after printing it
	return t.name + " " + parseVersion(string(out))
}

var versionPattern = regexp.MustCompile(`\(devel\)|\d+\.\d+\.\d+\S*`)

func parseVersion(text string) string {
	if version := versionPattern.FindString(text); version != "" {
		return version
	}
	return "(unknown)"
}
