// Command release builds DeviceFlow's archives and their checksums. It needs Go and git, and runs in a clone:
//
//	go run ./release
//
// It builds with the Go that go.mod's toolchain line names, which the go command downloads if need be.
// With the same commit and the same version of Go, it writes the same bytes.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const (
	allTargets = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"
	// Go needs Android's NDK for every kind of phone but arm64, while a static program for Linux runs as it is.
	allPhones = "android/arm64,linux/arm,linux/amd64,linux/386"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("release: ")
	var targets, phones platforms
	_ = targets.Set(allTargets) // The defaults are valid.
	_ = phones.Set(allPhones)
	out := flag.String("out", "dist", "the `folder` for the archives")
	onlyCheck := flag.Bool("check", false, "build nothing; only check that the code compiles for every platform")
	flag.Var(&targets, "targets", "the `platforms` that get an archive")
	flag.Var(&phones, "phones", "the `platforms` of the phones' program, which every archive has")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	src, err := openSource()
	if err != nil {
		log.Fatal(err)
	}
	if *onlyCheck {
		err = src.check(targets, phones)
	} else {
		err = src.release(*out, targets, phones)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// release writes an archive for each target into the folder out, and prints their paths.
func (s *source) release(out string, targets, phones platforms) (err error) {
	if s.scratch, err = os.MkdirTemp("", "deviceflow-release-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.scratch)
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	common, err := s.commonFiles(phones)
	if err != nil {
		return err
	}
	var sums strings.Builder
	for _, target := range targets {
		files, err := s.filesFor(target, phones)
		if err != nil {
			return err
		}
		folder := fmt.Sprintf("deviceflow_%s_%s_%s", s.version, target.os, target.arch)
		name, pack := folder+".tar.gz", packTar
		if target.os == "windows" {
			name, pack = folder+".zip", packZip
		}
		archive, err := pack(under(folder, files, common), s.time)
		if err != nil {
			return fmt.Errorf("pack %s: %w", name, err)
		}
		if err := publish(filepath.Join(out, name), archive); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return publish(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()))
}

// publish writes a file, and prints its path.
func publish(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	_, err := fmt.Println(path)
	return err
}
