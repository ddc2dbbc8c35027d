package child_test

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestDescendantsEndWhenThisProcessIsKilled(t *testing.T) {
	const variable = "DEVICEFLOW_TEST_VICTIM"
	if os.Getenv(variable) != "" {
		p := start(t, shell("sleep 100 & echo $!; wait"))
		fmt.Println(string(expect.Must(p.ReadLine(t.Context(), 0))))
		time.Sleep(time.Minute)
		return
	}
	victim := start(t, child.Command{Args: []string{os.Args[0], "-test.run", t.Name()}, Env: []string{variable + "=1"}})
	descendant := strconv.Itoa(expect.Must(strconv.Atoi(string(expect.Must(victim.ReadLine(t.Context(), expect.Patience))))))
	if !expect.Running(t, descendant) {
		t.Fatal("the descendant ended too soon")
	}
	if err := syscall.Kill(victim.Pid(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	expect.Ended(t, descendant)
}
