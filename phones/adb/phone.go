package adb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/child"
)

// A Phone is one phone of a server.
type Phone struct {
	Server Server
	Serial string
}

// Quote joins words into a command for the phone's shell, in which each stays one argument.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// An ExitError says that a script ran, and failed.
type ExitError struct {
	Status string
	Output string
}

func (e *ExitError) Error() string { return cmp.Or(child.LastLine(e.Output), "exit status "+e.Status) }

// statusMark precedes a script's exit status, which adb does not pass on before Android 7.
const statusMark = "deviceflow-status="

// Run runs a script in the phone's shell, and returns both of its outputs as one.
// A limit of zero is half a minute.
func (p Phone) Run(ctx context.Context, limit time.Duration, script string) (string, error) {
	wrapped := "(" + script + "\n) 2>&1 </dev/null; echo " + statusMark + "$?"
	text, err := p.Server.call(ctx, cmp.Or(limit, defaultTimeout), "-s", p.Serial, "shell", wrapped)
	mark := strings.LastIndex(text, statusMark)
	if mark < 0 {
		if err == nil {
			err = errors.New("the connection to the phone broke")
		}
		return "", err
	}
	output := text[:mark]
	status := strings.TrimSpace(text[mark+len(statusMark):])
	if status != "0" {
		return output, &ExitError{status, output}
	}
	return output, nil
}

// minPushRate is the slowest transfer that is tolerated, in bytes a second. It sets how long a push may take.
const minPushRate = 64 << 10

// Push copies a file to the phone.
func (p Phone) Push(ctx context.Context, local, remote string) error {
	local, err := filepath.Abs(local) // so that it cannot be read as a flag
	if err != nil {
		return err
	}
	info, err := os.Stat(local)
	if err != nil {
		return err
	}
	limit := defaultTimeout + time.Duration(info.Size()/minPushRate)*time.Second
	if _, err := p.Server.call(ctx, limit, "-s", p.Serial, "push", local, remote); err != nil {
		reason := err.Error()
		if _, fromPhone, ok := strings.Cut(reason, "': remote "); ok {
			reason = fromPhone
		}
		return fmt.Errorf("push %s: %s", filepath.Base(local), reason)
	}
	return nil
}

// Command returns a local command that runs a script on the phone, with the script's standard streams as its own.
// The streams are exact from Android 7; before it they pass through a terminal. Ending the local
// process does not reliably end the script.
func (p Phone) Command(script string) child.Command {
	return p.Server.command("-s", p.Serial, "shell", script)
}

// Environment returns the variables that aim a plain `adb` at the phone.
func (p Phone) Environment() []string {
	variables := []string{"ANDROID_SERIAL=" + p.Serial, "ADB=" + p.Server.command().Args[0]}
	if p.Server.Address != "" {
		variables = append(variables, "ADB_SERVER_SOCKET=tcp:"+p.Server.Address)
	}
	return variables
}
