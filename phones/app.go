package phones

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// installLimit is long because a phone compiles an app as it installs it.
const installLimit = 5 * time.Minute

// An app is a package that is installed on a session's phone.
type app struct {
	*session
	name      string
	component string // PACKAGE/ACTIVITY
}

// app finds an app that is given as PACKAGE or PACKAGE/ACTIVITY, and stops it. With an APK, it
// installs that first, and the session uninstalls it unless the phone had the package before.
func (s *session) app(ctx context.Context, given, apk string) (*app, error) {
	name, _, hasActivity := strings.Cut(given, "/")
	a := &app{s, name, given}
	if name == "" || name[0] == '-' {
		return nil, fmt.Errorf("%q is not the name of a package", given)
	}
	installed, err := a.installed(ctx)
	if err == nil && apk != "" {
		if !installed {
			_, err = s.later(ctx, adb.Quote("pm", "uninstall", name))
		}
		if err == nil {
			installed, err = a.install(ctx, apk)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case !installed && apk != "":
		return nil, fmt.Errorf("%s was installed, but its package is not %q", apk, name)
	case !installed:
		return nil, fmt.Errorf("the package %q is not installed", name)
	}
	if !hasActivity {
		text, _ := s.run(ctx, 0, adb.Quote("cmd", "package", "resolve-activity", "--brief", "-c", "android.intent.category.LAUNCHER", name))
		if a.component = child.LastLine(text); !strings.HasPrefix(a.component, name+"/") {
			return nil, s.blame(ctx, fmt.Errorf("found no launcher activity in %q; give it as PACKAGE/ACTIVITY", name))
		}
	}
	_, err = s.run(ctx, 0, a.stopScript())
	return a, err
}

func (a *app) stopScript() string { return adb.Quote("am", "force-stop", a.name) }

func (a *app) installed(ctx context.Context) (bool, error) {
	text, err := a.run(ctx, 0, adb.Quote("pm", "path", a.name)+"; true")
	return strings.Contains(text, "package:"), err
}

func (a *app) install(ctx context.Context, apk string) (installed bool, err error) {
	const name = "deviceflow.apk"
	if err := a.copy(ctx, apk, name); err != nil {
		return false, err
	}
	// The exit status says nothing before Android 7.
	text, err := a.run(ctx, installLimit, adb.Quote("pm", "install", "-r", "-t", a.dir+"/"+name)+"; rm "+name)
	if err != nil {
		return false, err
	}
	if !strings.HasPrefix(child.LastLine(text), "Success") {
		return false, a.blame(ctx, fmt.Errorf("install %s: %s", apk, child.LastLine(text)))
	}
	return a.installed(ctx)
}

// launch starts the app, with more arguments for `am start`, and returns its process and how to stop it.
func (a *app) launch(ctx context.Context, extras ...string) (target meter.Target, stop func(), err error) {
	undo, err := a.later(ctx, a.stopScript())
	if err != nil {
		return target, nil, err
	}
	text, err := a.run(ctx, 0, adb.Quote(append([]string{"am", "start", "-W", "-n", a.component}, extras...)...))
	if err == nil && strings.Contains("\n"+text, "\nError") {
		err = fmt.Errorf("start %s: %s", a.component, child.LastLine(text))
	}
	for began := time.Now(); err == nil; err = sleep(ctx, 100*time.Millisecond) {
		if target, err = a.process(ctx); err != nil || target.App != 0 {
			break
		}
		if time.Since(began) > a.patience {
			return target, nil, fmt.Errorf("%s was started, and has no process; `adb logcat -b crash` may say why", a.name)
		}
	}
	return target, func() { a.undo(undo) }, err
}

// process returns the app's main process, or none. pidof may also match a name that is cut short.
func (a *app) process(ctx context.Context) (meter.Target, error) {
	text, err := a.run(ctx, 0, "for p in $("+adb.Quote("pidof", a.name)+"); do "+
		adb.Section("pid", "echo $p")+adb.Section("name", "cat /proc/$p/cmdline")+adb.Section("status", "cat /proc/$p/status")+"done; true")
	printed := adb.Sections(text)
	for i, status := range printed["status"] {
		if pids := android.PIDs(printed["pid"][i]); len(pids) == 1 && android.ProcessName(printed["name"][i]) == a.name {
			uid, _ := android.UID(status)
			return meter.Target{App: pids[0], UID: uid}, nil
		}
	}
	return meter.Target{}, err
}
