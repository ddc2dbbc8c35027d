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

// prepareApp finds the app that is given as PACKAGE or PACKAGE/ACTIVITY, and stops it. If apk is not
// empty, that file is installed first.
func (s *session) prepareApp(ctx context.Context, given, apk string) (*app, error) {
	name, _, hasActivity := strings.Cut(given, "/")
	if name == "" || name[0] == '-' {
		return nil, fmt.Errorf("%q is not the name of a package", given)
	}
	a := &app{session: s, name: name, component: given}
	if err := a.ensureInstalled(ctx, apk); err != nil {
		return nil, err
	}
	if !hasActivity {
		resolve := adb.Quote("cmd", "package", "resolve-activity", "--brief", "-c", "android.intent.category.LAUNCHER", name)
		text, _ := s.run(ctx, 0, resolve)
		a.component = child.LastLine(text)
		if !strings.HasPrefix(a.component, name+"/") {
			return nil, s.diagnose(ctx, fmt.Errorf("found no launcher activity in %q; give it as PACKAGE/ACTIVITY", name))
		}
	}
	_, err := s.run(ctx, 0, a.stopScript())
	return a, err
}

// ensureInstalled installs the APK, if there is one, and checks that the phone has the package.
// The session uninstalls the package when it ends, unless the phone had it before.
func (a *app) ensureInstalled(ctx context.Context, apk string) error {
	installed, err := a.installed(ctx)
	if err != nil {
		return err
	}
	if apk == "" {
		if !installed {
			return fmt.Errorf("the package %q is not installed", a.name)
		}
		return nil
	}
	if !installed {
		if _, err := a.addCleanup(ctx, adb.Quote("pm", "uninstall", a.name)); err != nil {
			return err
		}
	}
	if installed, err = a.install(ctx, apk); err != nil {
		return err
	}
	if !installed {
		return fmt.Errorf("%s was installed, but its package is not %q", apk, a.name)
	}
	return nil
}

func (a *app) stopScript() string { return adb.Quote("am", "force-stop", a.name) }

func (a *app) installed(ctx context.Context) (bool, error) {
	text, err := a.run(ctx, 0, adb.Quote("pm", "path", a.name)+"; true")
	return strings.Contains(text, "package:"), err
}

// install installs an APK, and reports whether the phone then has the app's package.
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
		return false, a.diagnose(ctx, fmt.Errorf("install %s: %s", apk, child.LastLine(text)))
	}
	return a.installed(ctx)
}

// launch starts the app and waits until it has a process. The extras are more arguments for `am start`.
func (a *app) launch(ctx context.Context, extras ...string) (target meter.Target, stop func(), err error) {
	cleanup, err := a.addCleanup(ctx, a.stopScript())
	if err != nil {
		return target, nil, err
	}
	text, err := a.run(ctx, 0, adb.Quote(append([]string{"am", "start", "-W", "-n", a.component}, extras...)...))
	if err != nil {
		return target, nil, err
	}
	if strings.Contains("\n"+text, "\nError") {
		return target, nil, fmt.Errorf("start %s: %s", a.component, child.LastLine(text))
	}
	if target, err = a.awaitProcess(ctx); err != nil {
		return target, nil, err
	}
	return target, func() { a.runCleanup(cleanup) }, nil
}

func (a *app) awaitProcess(ctx context.Context) (meter.Target, error) {
	began := time.Now()
	for {
		target, err := a.findProcess(ctx)
		if err != nil || target.App != 0 {
			return target, err
		}
		if time.Since(began) > a.timeout {
			return target, fmt.Errorf("%s was started, and has no process; `adb logcat -b crash` may say why", a.name)
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return target, err
		}
	}
}

// findProcess returns the app's main process, or the zero Target if the app does not run.
// It checks each process's whole name, because pidof also matches names that are cut short.
func (a *app) findProcess(ctx context.Context) (meter.Target, error) {
	describe := adb.Section("pid", "echo $p") +
		adb.Section("name", "cat /proc/$p/cmdline") +
		adb.Section("status", "cat /proc/$p/status")
	text, err := a.run(ctx, 0, "for p in $("+adb.Quote("pidof", a.name)+"); do "+describe+"done; true")
	printed := adb.Sections(text)
	for i, status := range printed["status"] {
		pids := android.PIDs(printed["pid"][i])
		if len(pids) == 1 && android.ProcessName(printed["name"][i]) == a.name {
			uid, _ := android.UID(status)
			return meter.Target{App: pids[0], UID: uid}, nil
		}
	}
	return meter.Target{}, err
}
