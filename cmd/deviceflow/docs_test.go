//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

const repository = "../.."

// eachBlock calls test for every fenced block of a language in the manual.
func eachBlock(t *testing.T, language string, test func(t *testing.T, block string)) {
	pages, _ := filepath.Glob(repository + "/docs/*.md")
	fence, found := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```"), 0
	for _, page := range append(pages, repository+"/README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for i, match := range fence.FindAllSubmatch(text, -1) {
			found++
			t.Run(fmt.Sprint(filepath.Base(page), "#", i+1), func(t *testing.T) {
				t.Parallel()
				test(t, string(match[1]))
			})
		}
	}
	if found == 0 {
		t.Fatalf("the manual has no %s", language)
	}
}

func TestFlowFilesInTheManualLoad(t *testing.T) {
	eachBlock(t, "yaml", func(t *testing.T, block string) {
		if strings.HasPrefix(block, "strategy:") {
			block = "upstream: http://127.0.0.1:9000\nflows:\n- id: example\n  round: {manual: true}\n  " + strings.ReplaceAll(block, "\n", "\n  ")
		}
		block = strings.ReplaceAll(block, " examples/", " "+repository+"/examples/")
		config, err := flow.Parse("block", []byte(block))
		if err == nil {
			err = config.Check()
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestExamplesLoad(t *testing.T) {
	files, _ := filepath.Glob(repository + "/examples/*.yaml")
	if len(files) == 0 {
		t.Fatal("there are no examples")
	}
	for _, file := range files {
		config, err := flow.Load(file, flow.DefaultMaxFile)
		if err == nil {
			err = config.Check()
		}
		if err != nil {
			t.Error(err)
		}
	}
}

// prelude runs the manual's commands as written, but on free ports, and stops those that would run
// for ever once they have checked their arguments. Other tests run those, and Go's own commands.
const prelude = `set -euo pipefail
deviceflow() {
	case "$1 ${2-}" in
	"serve "* | "demo cloud") "$BINARY" "$@" $([ "$1" = serve ] && echo --check || echo --help) ;;
	"demo devices") "$BINARY" "$@" --devices 5 ;;
	"demo "*) "$BINARY" "$@" --devices 50 --over 100ms ;;
	"load "*) "$BINARY" "${@/#http:\/\/127.0.0.1:9000/$UPSTREAM}" --max-lateness 1m ;;
	*) "$BINARY" "$@" ;;
	esac
}
go() {
	case "$1 $2" in
	"run ./cmd/deviceflow") deviceflow "${@:3}" ;;
	*) test -d "$REPOSITORY/${2%...}" ;;
	esac
}
`

func TestCommandsInTheManualRun(t *testing.T) {
	program.Need(t, "bash")
	program.Need(t, "curl")
	binary := rig.Binary(t)
	root, _ := filepath.Abs(repository)
	eachBlock(t, "sh", func(t *testing.T, block string) {
		upstream := rig.NewUpstream(t).URL
		proxy := rig.Open(t, "upstream: "+upstream+"\nflows: [{id: updates, match: {path: /v1/update}, strategy: {batches: [1]}}]")
		dir := t.TempDir()
		if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(repository+"/examples")); err != nil {
			t.Fatal(err)
		}
		script := strings.NewReplacer(flow.DefaultListen, proxy.Listen, flow.DefaultAdmin, proxy.Admin).Replace(block)
		shell := exec.CommandContext(t.Context(), "bash", "-c", prelude+script)
		shell.Dir = dir
		shell.Env = append(rig.Environment(dir), "PATH="+os.Getenv("PATH"), "BINARY="+binary, "REPOSITORY="+root, "UPSTREAM="+upstream,
			"DEVICEFLOW_TOKEN="+rig.Token, "DEVICEFLOW_ADMIN="+proxy.Admin)
		if out, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%s\n%s\n%v", block, out, err)
		}
	})
}
