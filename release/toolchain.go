package main

import (
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
)

// readToolchain returns the Go that go.mod names, such as go1.27.3.
func (s *source) readToolchain() (string, error) {
	text, err := s.run(nil, "go", "mod", "edit", "-json")
	if err != nil {
		return "", err
	}
	var mod struct{ Toolchain string }
	if err := json.Unmarshal([]byte(text), &mod); err != nil {
		return "", fmt.Errorf("read go.mod: %w", err)
	}
	if !version.IsValid(mod.Toolchain) {
		return "", errors.New("go.mod has no toolchain line to say which Go builds a release")
	}
	return mod.Toolchain, nil
}

// runGo runs the Go that go.mod names, for a platform. It overrides GOTOOLCHAIN=local, which ignores that line.
func (s *source) runGo(p platform, args ...string) (string, error) {
	return s.run(append(p.environment(), "GOTOOLCHAIN="+s.toolchain), "go", args...)
}

// checkToolchain refuses a program that an older Go has built, as a wrapper around the go command could cause.
func (s *source) checkToolchain(path string) error {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return err
	}
	if version.Compare(info.GoVersion, s.toolchain) < 0 {
		return fmt.Errorf("%s was built by %s, and a release needs %s", info.Path, info.GoVersion, s.toolchain)
	}
	return nil
}
