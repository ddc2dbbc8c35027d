//go:build linux

package main

import (
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

func TestTheArchiveWorksOutsideTheClone(t *testing.T) {
	src := clone(t)
	if _, err := src.runGo(host, "version"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs the Go that go.mod names:", err)
	}
	var outs, sums [2]string
	for i := range outs {
		outs[i] = t.TempDir()
		output(t, ".", nil, "go", "run", ".", "-out", outs[i], "-targets", host.String(), "-phones", host.String())
		sums[i] = read(t, outs[i], "SHA256SUMS")
	}
	if sums[0] != sums[1] {
		t.Errorf("two releases differ:\n%s%s", sums[0], sums[1])
	}
	name := "deviceflow_" + src.version + "_linux_" + host.arch
	rig.Contains(t, output(t, outs[0], nil, program.Need(t, "sha256sum"), "-c", "SHA256SUMS"), name+".tar.gz: OK")
	output(t, outs[0], nil, program.Need(t, "tar"), "xzf", name+".tar.gz")
	dir := filepath.Join(outs[0], name)
	binary := filepath.Join(dir, "deviceflow")

	rig.Contains(t, output(t, dir, nil, binary, "version"), "deviceflow "+src.version+" ", src.toolchain)
	rig.Contains(t, read(t, dir, "LICENSE")+read(t, dir, "README.md")+read(t, dir, "completions/deviceflow.ps1"),
		"MIT", "# DeviceFlow", "Register-ArgumentCompleter")
	output(t, dir, nil, binary, "plan", "examples/curve.yaml")
	output(t, dir, nil, "./deviceflow-phone-"+host.arch, `{"use": "logistic-regression"}`)
	t.Run("runs", func(t *testing.T) { checkRuns(t, binary) })
	t.Run("licences", func(t *testing.T) { checkLicences(t, binary, read(t, dir, "THIRD_PARTY_LICENSES.txt")) })
	for shell, script := range completeInShell {
		t.Run(shell, func(t *testing.T) {
			variables := append(rig.Environment(t.TempDir()), "PATH="+dir+":"+os.Getenv("PATH"), "TERM=dumb")
			if _, err := os.Stat(bashCompletion); shell == "bash" && err != nil {
				program.Need(t, "bash-completion") // a library, so never on the PATH: this skips or fails
			}
			for line, want := range map[string]string{
				"deviceflow agg":             "aggregator",
				"deviceflow serve --round-m": "--round-messages",
				"deviceflow serve --reply h": "hold",
			} {
				rig.Contains(t, output(t, dir, append(variables, "LINE="+line), program.Need(t, shell), "-c", script), want)
			}
		})
	}
}

const bashCompletion = "/usr/share/bash-completion/bash_completion"

// completeInShell has scripts that print what a shell offers for $LINE. Zsh completes only on a terminal.
var completeInShell = map[string]string{
	"bash": `. ` + bashCompletion + `; . completions/deviceflow.bash
		read -ra COMP_WORDS <<<"$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_LINE=$LINE COMP_POINT=${#LINE}
		$(complete -p deviceflow | sed 's/.*-F \([^ ]*\).*/\1/'); echo "${COMPREPLY[@]}"`,
	"fish": `source completions/deviceflow.fish; complete -C $LINE`,
	"zsh": `zmodload zsh/zpty; zpty shell zsh -fi
		zpty -w shell 'fpath=($PWD/completions $fpath); autoload compinit; compinit -uD; ` +
		`stop() { zle -R; exit }; zle -N stop; bindkey ^X stop; echo READ""Y'
		zpty -r shell seen '*READY*'; zpty -wn shell "$LINE"$'\t\t\x18'; zpty -r shell`,
}

func TestACloneInstalls(t *testing.T) {
	src, dir, bin := clone(t), t.TempDir(), t.TempDir()
	output(t, dir, nil, "git", "clone", "--quiet", "file://"+src.root, ".")
	// With -trimpath it shares the archive's compiled packages.
	output(t, dir, []string{"CGO_ENABLED=0", "GOBIN=" + bin, "GOFLAGS=-trimpath -buildvcs=true"}, "go", "install", "./cmd/deviceflow")
	binary := filepath.Join(bin, "deviceflow")
	rig.Contains(t, output(t, bin, nil, binary, "version"), "deviceflow v")
	checkRuns(t, binary)
}

// checkRuns requires that a binary is static, and runs demo and serve with no file but itself.
func checkRuns(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is linked dynamically")
	}
	dir := t.TempDir()
	rig.Contains(t, output(t, dir, rig.Environment(dir), binary, "demo", "--devices", "50", "--over", "100ms"), "received 50 ")

	upstream := rig.NewUpstream(t)
	serve := exec.Command(binary, "serve", "--json", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0",
		"--upstream", upstream.URL, "--reply", "ack")
	serve.Dir = dir
	serve.Env = rig.Environment(dir)
	serve.Stderr = t.Output()
	stdout, _ := serve.StdoutPipe()
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = serve.Process.Kill()
		_ = serve.Wait()
	}()
	var addresses struct{ Listen, Admin string }
	if err := json.NewDecoder(stdout).Decode(&addresses); err != nil {
		t.Fatal(err)
	}
	rig.Contains(t, fetch(t, http.MethodPost, addresses.Listen, "hello"), `"id"`)
	upstream.Await(1)
	upstream.Want("hello")
	rig.Contains(t, fetch(t, http.MethodGet, addresses.Admin, ""), "<title>DeviceFlow")
}

// checkLicences goes by the linker's own list of modules.
func checkLicences(t *testing.T, binary, notices string) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil || len(info.Deps) == 0 {
		t.Fatalf("the binary names no modules (error: %v)", err)
	}
	headings := []string{"Go: LICENSE", ": LICENSE-SIL", ": licenses/ftl.txt", ": s2/LICENSE", ": NOTICE"}
	for _, module := range info.Deps {
		headings = append(headings, "==== "+module.Path+" "+module.Version+": ")
	}
	for _, heading := range headings {
		if !strings.Contains(notices, heading) {
			t.Errorf("the notices lack %q", heading)
		}
	}
}

// clone returns the source for a test that builds from it. Such a test is slow, and may be skipped.
func clone(t *testing.T) *source {
	t.Helper()
	program.Slow(t)
	if testing.Short() {
		t.Skip("this builds the whole program")
	}
	program.Need(t, "git")
	src, err := openSource()
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("this test needs a git clone:", err)
	}
	return src
}

func output(t *testing.T, dir string, variables []string, name string, args ...string) string {
	t.Helper()
	out, err := (&source{root: dir}).run(variables, name, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func fetch(t *testing.T, method, address, body string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, "http://"+address, strings.NewReader(body))
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return string(text)
}
