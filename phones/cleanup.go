package phones

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
)

// Each session keeps a control shell open on its phone, and has a folder that is named for that shell's PID.
// Whatever must be undone leaves a cleanup script in the folder. When its input ends, the shell runs those
// scripts, and kills any process that still works in the folder. So a phone cleans up even if it is unplugged
// or this process is killed. If the phone restarts, the next control shell removes the folder.
const (
	folderPrefix = "/data/local/tmp/deviceflow."

	// controlSetup removes the folders of shells that have gone, and defines three commands:
	// `undo NAME` runs one cleanup script, `tidy` cleans up everything, and `begin` makes the folder and prints the PID.
	controlSetup = `for d in ` + folderPrefix + `*; do [ -d "/proc/${d##*.}" ] || rm -rf "$d"; done; ` +
		`d=` + folderPrefix + `$$; rm -rf "$d"; ` +
		`undo() { [ -f "$d/$1" ] && . "$d/$1"; rm -f "$d/$1"; }; ` +
		`tidy() { for u in "$d"/*.undo; do undo "${u##*/}"; done; ` +
		`for p in /proc/[0-9]*; do [ $p/cwd -ef "$d" ] && kill -s KILL ${p##*/}; done; rm -rf "$d"; }; ` +
		`begin() { mkdir "$d" && echo $$; }`

	// controlExit runs when the shell's input ends. It removes the folder a second time, because
	// a push that was under way when the connection broke may make the folder again.
	controlExit = `[ -d "$d" ] && { tidy; sleep 2; rm -rf "$d"; } >/dev/null 2>&1`

	// tidyLimit leaves time to uninstall an app.
	tidyLimit = time.Minute
)

// nextCleanupName returns a new name for a cleanup script. The numbers count down, so later scripts run first.
func (s *session) nextCleanupName() string {
	s.cleanups++
	return fmt.Sprintf("%d.undo", 2_000_000_000-s.cleanups)
}

// addCleanup writes a cleanup script to the phone, and returns its name.
func (s *session) addCleanup(ctx context.Context, script string) (string, error) {
	name := s.nextCleanupName()
	_, err := s.run(ctx, 0, "printf '%s\\n' "+adb.Quote(script)+" >"+name)
	return name, err
}

// runCleanup runs a cleanup script now. If the control shell does not answer, it runs the script when its input ends.
func (s *session) runCleanup(name string) {
	if _, err := s.control.Ask(s.alive, s.timeout, "undo "+name); err != nil {
		_ = s.markLost(s.alive, err)
	}
}
