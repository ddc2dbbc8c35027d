package phonerig

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
)

const appUID = 10213

// An app is a shell script that stands for an APK. It starts with each string extra as a variable,
// and can call `getExternalFilesDir NAME`, which prints a folder's path like Android's method of that name.
type app struct {
	script string
	pid    int // 0 while it is not running
	ended  chan struct{}
}

var packageLine = regexp.MustCompile(`(?m)^# package: (.+)$`)

// Install puts an app on the phone, as its owner might have. The script stands for its code.
func (p *Phone) Install(name, script string) {
	p.update(func() { p.apps[name] = &app{script: script} })
}

// appWith returns the name of the app that runs as pid, or "".
func (p *Phone) appWith(pid int) (found string) {
	p.update(func() {
		for name, a := range p.apps {
			if a.pid == pid {
				found = name
			}
		}
	})
	return found
}

// manageApps emulates pm, am, pidof and `cmd package`.
func (p *Phone) manageApps(args []string) (output string, status int) {
	name := args[len(args)-1]
	verb := strings.Join(args[:min(2, len(args))], " ")
	if verb == "am start" {
		name = strings.TrimSuffix(args[slices.Index(args, "-n")+1], "/.Main")
	}
	var a app
	p.update(func() {
		if p.apps[name] != nil {
			a = *p.apps[name]
		}
	})
	switch {
	case verb == "pm install":
		return p.install(name), 0 // old releases exit with 0 whatever happened
	case a.script == "" && verb == "am start":
		return "Error type 3\nError: Activity class does not exist.\n", 0
	case a.script == "":
		return "", 1
	case verb == "pm path":
		return "package:/data/app/base.apk\n", 0
	case verb == "cmd package":
		return "priority=0 preferredOrder=0 match=0x108000\n" + name + "/.Main\n", 0
	case verb == "am start":
		return p.launch(name, a.script, args), 0
	case verb == "am force-stop":
		if p.kill(-a.pid) == 0 {
			<-a.ended
		}
		return "", 0
	case verb == "pm uninstall":
		p.kill(-a.pid)
		p.update(func() { delete(p.apps, name) })
		_ = os.RemoveAll(p.appData(name))
		return "Success\n", 0
	case args[0] == "pidof" && a.pid != 0:
		return fmt.Sprintln(a.pid), 0
	default:
		return "", 1
	}
}

// install installs an APK, which here is a script with the line `# package: NAME`.
func (p *Phone) install(path string) string {
	script, _ := os.ReadFile(path)
	match := packageLine.FindSubmatch(script)
	if match == nil {
		return "Failure [INSTALL_PARSE_FAILED_NOT_APK]\n"
	}
	p.Install(string(match[1]), string(script))
	return "Success\n"
}

func (p *Phone) launch(name, script string, args []string) string {
	p.resetAppView(name)
	library := prelude + "getExternalFilesDir() { ask getExternalFilesDir " + adb.Quote(name) + ` "$1"; }` + "\n"
	cmd := exec.Command("sh", "-c", library+script)
	for i, arg := range args {
		if arg == "--es" && i+2 < len(args) {
			cmd.Env = append(cmd.Env, args[i+1]+"="+p.appView(args[i+2]))
		}
	}
	if err := p.start(cmd); err != nil {
		return "Error: " + err.Error() + "\n"
	}
	var a *app
	ended := make(chan struct{})
	p.update(func() {
		a = p.apps[name]
		a.pid = cmd.Process.Pid
		a.ended = ended
	})
	p.work.Go(func() {
		_ = cmd.Wait()
		p.update(func() { a.pid = 0 })
		close(ended)
	})
	time.Sleep(p.Profile.SlowLaunch)
	return "Status: ok\nComplete\n"
}
