package main

import (
	"fmt"
	"runtime"
	"strings"
)

// A platform is a GOOS and a GOARCH.
type platform struct{ os, arch string }

var host = platform{runtime.GOOS, runtime.GOARCH}

func (p platform) String() string { return p.os + "/" + p.arch }

// program returns the name of a program's file.
func (p platform) program(name string) string {
	if p.os == "windows" {
		return name + ".exe"
	}
	return name
}

// environment overrides those of the user's settings that would change a build, or narrow where it runs.
func (p platform) environment() []string {
	return []string{"GOOS=" + p.os, "GOARCH=" + p.arch, "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false", "GOWORK=off",
		"GOAMD64=v1", "GOARM64=v8.0", "GOARM=7", "GO386=sse2"}
}

// platforms is a list that implements flag.Value.
type platforms []platform

func (ps *platforms) String() string {
	var names []string
	for _, p := range *ps {
		names = append(names, p.String())
	}
	return strings.Join(names, ",")
}

func (ps *platforms) Set(list string) error {
	*ps = nil
	for name := range strings.SplitSeq(list, ",") {
		system, arch, _ := strings.Cut(strings.TrimSpace(name), "/")
		if system == "" || arch == "" {
			return fmt.Errorf("expected a system and a processor, such as linux/amd64, not %q", name)
		}
		*ps = append(*ps, platform{system, arch})
	}
	return nil
}
