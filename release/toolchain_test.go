package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

func TestTheDockerfileAndTheDocsNameTheToolchain(t *testing.T) {
	toolchain, err := new(source).readToolchain()
	if err != nil {
		t.Fatal(err)
	}
	number := strings.TrimPrefix(toolchain, "go")
	for file, want := range map[string]string{
		"../Dockerfile": "FROM golang:" + number + "-", "../README.md": number, "../docs/install.md": number,
	} {
		text, err := os.ReadFile(file)
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (error: %v)", file, want, err)
		}
	}
}

func TestAProgramFromAnOlderGoIsRefused(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	rig.Contains(t, fmt.Sprint((&source{toolchain: "go1.999.0"}).checkToolchain(self)), "a release needs go1.999.0")
}
