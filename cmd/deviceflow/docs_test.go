//go:build unix

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

const repository = "../.."

// manual returns the text of every page, by its path. The pages beside the examples are part of it.
func manual(t *testing.T) map[string]string {
	docs, _ := filepath.Glob(repository + "/docs/*.md")
	examples, _ := filepath.Glob(repository + "/examples/*/*.md")
	pages := map[string]string{}
	for _, path := range slices.Concat(docs, examples, []string{repository + "/README.md", repository + "/CHANGELOG.md"}) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

// blocksOf returns a page's fenced blocks of a language.
func blocksOf(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// eachBlock calls test for every fenced block of a language in the manual.
func eachBlock(t *testing.T, language string, test func(t *testing.T, block string)) {
	found := 0
	for path, page := range manual(t) {
		// Several pages are called README.md, so a name has the folder too. A slash would begin another level of subtests.
		name := strings.ReplaceAll(strings.TrimPrefix(path, repository+"/"), "/", "_")
		for i, block := range blocksOf(page, language) {
			found++
			t.Run(fmt.Sprint(name, "#", i+1), func(t *testing.T) {
				t.Parallel()
				test(t, block)
			})
		}
	}
	if found == 0 {
		t.Fatalf("the manual has no %s", language)
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages := manual(t)
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`) // captures the file and the anchor
	heading := regexp.MustCompile(`(?m)^#+ (.+)`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for path, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(match[1], filepath.Base(path)))
			_, err := os.Stat(target)
			hasAnchor := slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			})
			if err != nil || match[2] != "" && !hasAnchor {
				t.Errorf("%s: %s leads nowhere", path, match[0])
			}
		}
	}
}

// These blocks name files that the reader has, so only their keys and types can be checked.
func TestSettingsInTheManualParse(t *testing.T) {
	eachBlock(t, "yaml settings", func(t *testing.T, block string) {
		if _, err := flow.Parse("block", []byte(block)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestFlowFilesInTheManualLoad(t *testing.T) {
	eachBlock(t, "yaml", func(t *testing.T, block string) {
		if strings.HasPrefix(block, "strategy:") {
			const flowStart = "upstream: http://127.0.0.1:9000\nflows:\n- id: example\n  round: {manual: true}\n  "
			block = flowStart + strings.ReplaceAll(block, "\n", "\n  ")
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
	program.Slow(t)
	program.Need(t, "bash")
	program.Need(t, "curl")
	binary := rig.Binary(t)
	root, _ := filepath.Abs(repository)
	eachBlock(t, "sh", func(t *testing.T, block string) {
		upstream := rig.NewUpstream(t).URL
		proxy := rig.Open(t, "upstream: "+upstream+"\nflows: [{id: updates, match: {path: /v1/update}, strategy: {batches: [1]}}]")
		dir := withExamples(t)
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

// withExamples returns a new folder that has a copy of the examples.
func withExamples(t *testing.T) string {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(repository+"/examples")); err != nil {
		t.Fatal(err)
	}
	return dir
}
