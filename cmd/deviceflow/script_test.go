package main_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/simdc/deviceflow/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// scripts runs the scripts that match a pattern in testdata/script. They have one command more:
//
//	exits STATUS ARGS...
//
// runs deviceflow with ARGS, and requires that exit status.
func scripts(t *testing.T, pattern string, variables ...string) {
	t.Helper()
	binary := rig.Binary(t)
	files, err := filepath.Glob(filepath.Join("testdata", "script", pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("no script matches %s (error: %v)", pattern, err)
	}
	testscript.Run(t, testscript.Params{
		Files: files,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, rig.Environment(env.WorkDir)...), variables...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				err := ts.Exec(binary, args[1:]...)
				if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Exec does not wrap it
					status = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
		},
	})
}

func TestCommands(t *testing.T) {
	t.Parallel()
	scripts(t, "*.txtar", "DEVICEFLOW_TOKEN="+rig.Token,
		"REFUSING="+rig.Refusing(t), "TAKEN="+strings.TrimPrefix(rig.NewUpstream(t).URL, "http://"))
}

func TestFlowsCommand(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusTeapot, "")))
	p := rig.Open(t, "upstream: "+up.URL+`
flows:
  - {id: refused, match: {path: /refused}, reply: ack, strategy: {batches: [1]}}
  - {id: updates, reply: ack, round: {manual: true}, strategy: {points: [{at: 1h, send: 100%, dropout: 1}]}}`)
	p.Shelve("/refused", "zero", "one", "two")
	p.Shelve("/", "a", "b")
	p.Await("refused", rig.Counts{Received: 3, Failed: 3})
	up.Handle(rig.Echo)
	scripts(t, "live/flows.txtar", "DEVICEFLOW_TOKEN="+rig.Token, "DEVICEFLOW_ADMIN="+p.Admin,
		"REFUSING="+rig.Refusing(t), "UPSTREAM="+up.URL)
}

// output runs the binary with dir as its home and working folder, and returns what it prints.
// The binary has no token, unless it finds one in dir.
func output(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Binary(t), args...)
	cmd.Env = append(append(os.Environ(), rig.Environment(dir)...), "DEVICEFLOW_TOKEN=")
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("deviceflow %q: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	t.Parallel()
	listed, dir := regexp.MustCompile(`(?m)^  (\S+)`), t.TempDir()
	commands := []string{""}
	for i := 0; i < len(commands); i++ {
		help := output(t, dir, append(strings.Fields(commands[i]), "--help")...)
		rig.Contains(t, help, "Examples:\n  deviceflow"+commands[i])

		_, list, _ := strings.Cut(help, "Examples:\n")
		_, list, _ = strings.Cut(list, "\n\n")
		list, _, _ = strings.Cut(list, "Flags:\n")
		for _, match := range listed.FindAllStringSubmatch(list, -1) {
			if name := match[1]; name != "help" && name != "completion" { // cobra's own
				commands = append(commands, commands[i]+" "+name)
			}
		}
	}
	rig.Contains(t, strings.Join(commands, ","), " demo", " serve", " plan", " load", " edge", " version", " flows failed")
}
