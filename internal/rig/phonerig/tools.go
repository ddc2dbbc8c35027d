package phonerig

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// runTool returns the output and the exit status of one of Android's tools.
func (p *Phone) runTool(args []string) (output string, status int) {
	if args[0] != "cat" && args[0] != "dumpsys" { // sampling would fill the memory with these
		p.update(func() { p.calls = append(p.calls, args) })
	}
	line := strings.Join(args, " ")
	last := args[len(args)-1]
	switch {
	case args[0] == "cat":
		return p.cat(args[1:])
	case args[0] == "dumpsys":
		return p.dumpsys(strings.TrimPrefix(line, "dumpsys ")), 0
	case args[0] == "getprop":
		return p.getprop(args[1:]), 0
	case args[0] == "top":
		return p.top(args)
	case args[0] == "getExternalFilesDir":
		return p.externalFilesDir(args[1], last)
	case args[0] == "kill":
		target, _ := strconv.Atoi(last)
		return "", p.kill(target)
	case line == "cmd battery get -f current_now" && p.Profile.Gauge == "cmd":
		return fmt.Sprintln(p.gauge()), 0
	case line == "cmd battery get -f current_now":
		return "Unknown get option: -f\n", 0
	default:
		return p.manageApps(args)
	}
}

// kill kills a process, or the group of a negative number, if that is one of the phone's own.
func (p *Phone) kill(target int) (status int) {
	status = 1
	p.update(func() {
		if p.groups[groupOf(target)] != nil {
			kill(target)
			status = 0
		}
	})
	return status
}

// Uptime returns the seconds that the phone has been on.
func (p *Phone) Uptime() float64 { return time.Since(p.booted).Seconds() }

func (p *Phone) gauge() int { return p.Profile.gauge(p.Uptime()) }

// abis has Android's names for the architectures on which phones can be simulated.
var abis = map[string]string{"amd64": "x86_64", "arm64": "arm64-v8a"}

func (p *Phone) getprop(names []string) (text string) {
	for name, value := range map[string]string{
		"ro.deviceflow.simulated":  "1",
		"ro.product.model":         p.Profile.Model,
		"ro.product.cpu.abilist":   abis[runtime.GOARCH],
		"ro.build.version.release": p.Profile.Release,
		"ro.build.version.sdk":     strconv.Itoa(p.Profile.SDK),
		"sys.boot_completed":       "1",
	} {
		if len(names) == 0 {
			text += fmt.Sprintf("[%s]: [%s]\n", name, value)
		} else if names[0] == name {
			text = value + "\n"
		}
	}
	return text
}

func (p *Phone) cat(paths []string) (output string, status int) {
	for _, path := range paths {
		if text := p.file(path); text != "" {
			output += text
			continue
		}
		status = 1
		if _, err := os.Stat(path); err != nil && processFile.MatchString(path) {
			output += "cat: " + path + ": No such file or directory\n"
		} else {
			output += "cat: " + path + ": Permission denied\n"
		}
	}
	return output, status
}

var processFile = regexp.MustCompile(`^/proc/(\d+)/(stat|status|cmdline|smaps_rollup)$`)

// file returns a file of /proc or /sys, or "".
func (p *Phone) file(path string) string {
	gauge := "/sys/class/power_supply/" + p.Profile.Gauge
	switch match := processFile.FindStringSubmatch(path); {
	case match != nil:
		pid, _ := strconv.Atoi(match[1])
		return p.processFile(pid, match[2])
	case path == gauge+"/current_now":
		return fmt.Sprintln(p.gauge())
	case path == gauge+"/voltage_now":
		return fmt.Sprintln(millivolts * 1000)
	case path == "/proc/uptime":
		return fmt.Sprintf("%.2f 0.00\n", p.origin+p.Uptime())
	case path == "/proc/meminfo":
		return fmt.Sprintf("MemTotal:       %.0f kB\n", p.Profile.MemoryGB*(1<<20))
	case path == "/proc/sys/kernel/random/boot_id":
		return p.bootID + "\n"
	case path == "/sys/devices/system/cpu/present":
		return fmt.Sprintf("0-%d\n", p.Profile.Cores-1)
	case strings.HasSuffix(path, "/cpuinfo_max_freq"):
		return fmt.Sprintf("%.0f\n", p.Profile.Gigahertz*1e6)
	case path == "/proc/net/dev":
		received, sent := p.traffic(WiFiRate)
		return fmt.Sprintf("Inter-|   Receive |  Transmit\n"+
			"    lo: 9 1 0 0 0 0 0 0 9 1 0 0 0 0 0 0\n"+
			" wlan0:%d 1 0 0 0 0 0 0 %d 1 0 0 0 0 0 0\n", 918273645+received, sent)
	case path == "/proc/net/xt_qtaguid/stats" && p.Profile.SDK <= 28:
		received, sent := p.traffic(AppRate)
		return fmt.Sprintf("idx iface acct_tag_hex uid_tag_int cnt_set rx_bytes rx_packets tx_bytes tx_packets\n"+
			"2 wlan0 0x0 %d 1 %d 1 %d 1\n", appUID, received, sent)
	}
	return ""
}

// The bytes a second that the whole phone, and apps, receive. They send half as many.
const (
	WiFiRate = 3000
	AppRate  = 1000
)

func (p *Phone) traffic(rate float64) (received, sent int) {
	received = int(p.Uptime() * rate)
	return received, received / 2
}

// processFile returns /proc/PID/NAME as the phone's shell would see it, or "" if the shell may not read it.
func (p *Phone) processFile(pid int, name string) string {
	app := p.appWith(pid)
	switch {
	case name == "stat" && p.Profile.HiddenStat, name == "smaps_rollup" && (app != "" || p.Profile.old()):
		return ""
	case name == "cmdline" && app != "":
		return app + "\x00"
	case name == "status" && app != "":
		return fmt.Sprintf("Uid:\t%d\t%[1]d\t%[1]d\t%[1]d\n", appUID)
	default:
		return realProcFile(pid, name)
	}
}

func realProcFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

// TopPercent is the share of the whole phone that top shows for any process.
const TopPercent = 5

func (p *Phone) top(args []string) (output string, status int) {
	switch {
	case p.Profile.SDK >= 26:
		for pid := range strings.SplitSeq(args[len(args)-1], ",") {
			output += fmt.Sprintf(" %s shell 20 0 10G 9M 4M R %d 0.1 0:01.00 program\n", pid, TopPercent*p.Profile.Cores)
		}
		return "  PID USER PR NI VIRT RES SHR S[%CPU] %MEM TIME+ ARGS\n" + output, 0
	case slices.Contains(args, "-b"):
		return "Invalid argument \"-b\".\n", 1
	}
	p.update(func() {
		for pid := range p.groups {
			output += fmt.Sprintf(" %d 2 %d%% R 1 9000K 900K fg shell program\n", pid, TopPercent)
		}
	})
	return "  PID PR CPU% S #THR VSS RSS PCY UID Name\n" + output, 0
}
