package child

import (
	"cmp"
	"io"
)

// Stream returns the program's standard output and input as one connection, for a protocol other than lines.
// Its owner must not also call [Process.Ask] or [Process.ReadLine]. Closing it closes the program's input.
func (p *Process) Stream() io.ReadWriteCloser {
	return struct {
		io.Reader
		io.WriteCloser
	}{p.lines, p.stdin}
}

// ExitStatus waits for the program to end, and says how it did, as in "exit status 2" or "signal: killed".
func (p *Process) ExitStatus() string {
	<-p.exited
	return cmp.Or(p.exit, errExitZero).Error()
}
