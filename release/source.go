package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	mainPackage  = "./cmd/deviceflow"
	phonePackage = "./cmd/deviceflow-phone"
)

// shipped is what an archive takes from the repository. Git lists it, so what a run of the examples left behind stays out.
var shipped = []string{
	"LICENSE", "README.md", "CHANGELOG.md", "docs", "examples",
	"dashboards/grafana/*.json", "dashboards/prometheus/alerts.yaml",
}

// completions has the file for each shell, under the name by which that shell finds it.
var completions = map[string]string{
	"bash":       "deviceflow.bash",
	"zsh":        "_deviceflow",
	"fish":       "deviceflow.fish",
	"powershell": "deviceflow.ps1",
}

// A source is the clone that a release is made from.
type source struct {
	root string
	// version is the commit's tag, or else the name that `git describe` gives it.
	version string
	// time is the commit's time, which every file in an archive gets.
	time time.Time
	// scratch is a folder for programs, which exists while a release is being made.
	scratch string
	// toolchain is the version of Go that builds the programs.
	toolchain string
}

func openSource() (*source, error) {
	var s source
	root, err := s.run(nil, "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, err
	}
	s.root = strings.TrimSpace(root)
	version, err := s.run(nil, "git", "describe", "--tags", "--match=v[0-9]*", "--always", "--abbrev=12", "--dirty")
	if err != nil {
		return nil, err
	}
	stamp, err := s.run(nil, "git", "log", "-1", "--no-show-signature", "--format=%ct")
	if err != nil {
		return nil, err
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(stamp), 10, 64)
	if err != nil {
		return nil, err
	}
	s.version = strings.TrimSpace(version)
	s.time = time.Unix(seconds, 0).UTC()
	s.toolchain, err = s.readToolchain()
	return &s, err
}

// run runs a program in the clone, with some more environment variables, and returns what it prints.
func (s *source) run(variables []string, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir = s.root
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}

// build builds a program and returns its path. To build it again costs only Go's check that it is up to date.
func (s *source) build(pkg string, p platform) (string, error) {
	log.Printf("building %s for %s", pkg, p)
	path := filepath.Join(s.scratch, p.os, p.arch, p.program(filepath.Base(pkg)))
	if _, err := s.runGo(p, "build", "-ldflags=-s -w -X main.release="+s.version, "-o", path, pkg); err != nil {
		return "", err
	}
	return path, s.checkToolchain(path)
}

// program builds a program, and returns it as an archive's file with the given name.
func (s *source) program(name, pkg string, p platform) (file, error) {
	path, err := s.build(pkg, p)
	if err != nil {
		return file{}, err
	}
	data, err := os.ReadFile(path)
	return file{name, 0o755, data}, err
}

// filesFor returns the files that only one target's archive has.
func (s *source) filesFor(target platform, phones platforms) ([]file, error) {
	binary, err := s.program(target.program("deviceflow"), mainPackage, target)
	if err != nil {
		return nil, err
	}
	notices, err := s.notices(target, phones)
	return []file{binary, {"THIRD_PARTY_LICENSES.txt", 0o644, notices}}, err
}

// commonFiles returns the files that every archive has.
func (s *source) commonFiles(phones platforms) ([]file, error) {
	files, err := s.trackedFiles()
	if err != nil {
		return nil, err
	}
	for _, phone := range phones { // deviceflow looks for these beside itself
		program, err := s.program("deviceflow-phone-"+phone.arch, phonePackage, phone)
		if err != nil {
			return nil, err
		}
		files = append(files, program)
	}
	binary, err := s.build(mainPackage, host)
	if err != nil {
		return nil, err
	}
	for shell, name := range completions {
		script, err := s.run(nil, binary, "completion", shell)
		if err != nil {
			return nil, err
		}
		files = append(files, file{"completions/" + name, 0o644, []byte(script)})
	}
	return files, nil
}

// trackedFiles reads the shipped files. It takes their modes from git, since the user's umask and system change the modes on disk.
func (s *source) trackedFiles() (files []file, err error) {
	list, err := s.run(nil, "git", append([]string{"ls-files", "--stage", "-z", "--"}, shipped...)...)
	if err != nil {
		return nil, err
	}
	for entry := range strings.SplitSeq(strings.TrimSuffix(list, "\x00"), "\x00") {
		modeAndHash, name, _ := strings.Cut(entry, "\t")
		f := file{name: name, mode: 0o644}
		if strings.HasPrefix(modeAndHash, "100755") {
			f.mode = 0o755
		}
		if f.data, err = os.ReadFile(filepath.Join(s.root, name)); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}
