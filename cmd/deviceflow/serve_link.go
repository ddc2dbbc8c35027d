package main

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/simdc/deviceflow/server"
)

// signInAdvice is what `serve` says on standard error about its web page. A link gives its reader all of the API,
// so the advice includes the link only where no log would keep it.
func signInAdvice(info server.Info, jsonLog bool) string {
	command := "deviceflow web --admin " + info.Admin.String()
	if jsonLog || !isUnloggedTerminal(os.Stderr) {
		return fmt.Sprintf("For a link that signs you in to the web page, run `%s`.", command)
	}
	return fmt.Sprintf("This link signs you in to the web page, once and within an hour; `%s` prints another:\n\n  %s\n",
		command, info.SignInLink)
}

// isUnloggedTerminal reports whether f is a terminal, other than those that are known to be recorded: a CI job's,
// and that of a container's first process, which is what `docker logs` shows.
func isUnloggedTerminal(f *os.File) bool {
	if !term.IsTerminal(int(f.Fd())) || os.Getenv("CI") != "" {
		return false
	}
	// The first process may be another user's, whose files cannot be seen.
	if os.Getpid() == 1 || os.Getppid() == 1 {
		return false
	}
	terminal, err := f.Stat()
	if err != nil {
		return false
	}
	containerLog, err := os.Stat("/proc/1/fd/1")
	return err != nil || !os.SameFile(terminal, containerLog)
}
