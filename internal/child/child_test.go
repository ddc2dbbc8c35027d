//go:build unix

package child_test

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shell(script string) child.Command {
	return child.Command{Args: []string{"sh", "-c", script}, MaxOutput: 1 << 20}
}

func start(t *testing.T, c child.Command) *child.Process {
	t.Helper()
	p, err := child.Start(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func TestAnswersOfAnySize(t *testing.T) {
	p := start(t, shell("cat"))
	for _, size := range []int{0, 5, 70_000, 1 << 20, 5} {
		question := bytes.Repeat([]byte{'a' + byte(size%26)}, size)
		answer, err := p.Ask(t.Context(), question, time.Minute)
		if err != nil || !bytes.Equal(answer, question) {
			t.Fatalf("asked %d bytes, got %d: %v", size, len(answer), err)
		}
	}
}

func TestFailuresAreNamedAndEndTheDescendants(t *testing.T) {
	for _, c := range []struct {
		script  string
		timeout time.Duration
		want    error
		says    string
	}{
		{"echo first >&2; echo broken >&2; exit 3", time.Minute, child.ErrEnded, "exit status 3; it last said: broken"},
		{"wait", 50 * time.Millisecond, child.ErrTimeout, "no answer within 50ms"},
		{"cat /dev/zero", time.Minute, child.ErrTooLong, "1048576 bytes"},
	} {
		p := start(t, shell("sleep 100 & echo $!; read line; "+c.script))
		descendant, err := p.ReadLine(t.Context(), time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		pid := string(descendant)
		if _, err = p.Ask(t.Context(), nil, c.timeout); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %q", c.script, err, c.says)
		}
		expect.Ended(t, pid)
	}
}

func TestRun(t *testing.T) {
	c := shell(`cat; echo "$WORD"; sleep 100 &`)
	c.Env = []string{"WORD=done"}
	if output, err := child.Run(t.Context(), c); err != nil || string(output) != "done\n" {
		t.Errorf("got %q, %v", output, err)
	}

	output, err := child.Run(t.Context(), shell("echo some; seq 100000 >&2; exit 7"))
	exit, _ := errors.AsType[*exec.ExitError](err)
	failure, _ := errors.AsType[*child.Error](err)
	if string(output) != "some\n" || exit == nil || exit.ExitCode() != 7 ||
		len(failure.Stderr) != 4096 || !strings.HasSuffix(failure.Stderr, "100000\n") {
		t.Errorf("got %q, %v", output, err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := child.Run(ctx, shell("sleep 100")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	if _, err := child.Run(t.Context(), child.Command{Args: []string{"no-such-program"}}); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a missing program: %v", err)
	}
}

func TestCloseLetsAProgramFinish(t *testing.T) {
	p := start(t, shell("cat; echo goodbye >&2"))
	p.Close()
	if p.Stderr() != "goodbye\n" {
		t.Errorf("its error output is %q", p.Stderr())
	}
}
