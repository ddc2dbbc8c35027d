//go:build unix

package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// A step is a command of a console block, and the lines that the block shows it printing.
type step struct {
	command string
	shown   []string
}

func stepsOf(blocks ...string) (steps []step) {
	for line := range strings.Lines(strings.ReplaceAll(strings.Join(blocks, ""), "\\\n", "")) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			command, _, _ = strings.Cut(command, " # ")
			steps = append(steps, step{command: strings.TrimSpace(command)})
		} else {
			steps[len(steps)-1].shown = append(steps[len(steps)-1].shown, line)
		}
	}
	return steps
}

// shell returns a command that runs a line in dir, with the built binary on the PATH.
func shell(t *testing.T, dir, line string, variables ...string) *exec.Cmd {
	cmd := exec.Command(program.Need(t, "bash"), "-c", line)
	cmd.Dir = dir
	cmd.Env = append(append(rig.Environment(dir), "PATH="+filepath.Dir(rig.Binary(t))+":"+os.Getenv("PATH")), variables...)
	return cmd
}

// Most console blocks need Flower, phones or a cluster. With --help, a command checks its flags and does nothing.
func TestConsoleCommandsInTheManualHaveRealFlags(t *testing.T) {
	ours := regexp.MustCompile(`^(?:go run \S+ )?(deviceflow (?:[a-z]+(?: |$))+)(.*)`)
	eachBlock(t, "console", func(t *testing.T, block string) {
		for _, s := range stepsOf(block) {
			if match := ours.FindStringSubmatch(s.command); match != nil {
				line := match[1] + " --help " + match[2]
				if out, err := shell(t, t.TempDir(), line).CombinedOutput(); err != nil {
					t.Errorf("%s: %v\n%s", line, err, out)
				}
			}
		}
	})
}

// These pages run from top to bottom, with real servers on free ports, and must print what they show.
func TestWalkthroughsRunAsWritten(t *testing.T) {
	program.Slow(t)
	for _, name := range []string{"fl-server.md", "load-testing.md", "cloud.md"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			steps := stepsOf(blocksOf(manual(t)[repository+"/docs/"+name], "console")...)
			if len(steps) < 2 {
				t.Fatal("the page has no steps")
			}
			walk(t, steps)
		})
	}
}

// walk runs a page's steps in order. It starts servers in the background, and checks what the other commands print.
func walk(t *testing.T, steps []step) {
	cloud, proxy, admin := "127.0.0.1:"+program.FreePort(t), "127.0.0.1:"+program.FreePort(t), "127.0.0.1:"+program.FreePort(t)
	addresses := strings.NewReplacer("127.0.0.1:9000", cloud, "127.0.0.1:8080", proxy)
	dir, servers := withExamples(t), map[string]*program.Process{}
	start := func(line, address string) {
		if earlier := servers[address]; earlier != nil {
			earlier.Kill()
		}
		servers[address] = program.Start(t, shell(t, dir, "exec "+line+" --listen "+address))
		expect.Eventually(t, func() error {
			conn, err := net.Dial("tcp", address)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	for _, s := range steps {
		line := addresses.Replace(s.command)
		switch {
		case strings.HasPrefix(line, "deviceflow serve"):
			start(line+" --admin "+admin, proxy)
		case strings.HasPrefix(line, "deviceflow demo cloud"), strings.HasPrefix(line, "deviceflow aggregator"):
			start(line, cloud)
		default:
			if strings.HasPrefix(line, "deviceflow load") {
				line = strings.Replace(line, "p99_ms < 200", "p99_ms < 60000", 1) + " --max-lateness 1m" // no test asserts a speed
			}
			run := func() string {
				out, err := shell(t, dir, line, "DEVICEFLOW_ADMIN="+admin).CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v\n%s", line, err, out)
				}
				return words(string(out))
			}
			shown := words(strings.Join(s.shown, ""))
			if strings.HasPrefix(line, "deviceflow flows list") {
				// The counts settle just after the devices have their answers.
				expect.Until(t, shown, func() bool { return strings.Contains(run(), shown) })
			} else {
				rig.Contains(t, run(), shown)
			}
		}
	}
}

// words reduces each run of white space to one space.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }
