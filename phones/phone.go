package phones

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// The states of a [Phone]. A phone that adb cannot use has adb's own state, such as "offline".
const (
	Free        = "free"
	Busy        = "busy"
	Booting     = "booting"
	Faulty      = "faulty"
	Duplicate   = "duplicate"
	Unreachable = "unreachable"
)

// A Phone describes one phone of a cluster.
type Phone struct {
	// ID is the serial, after "SERVER/" for a phone of any server but the first.
	ID     string `json:"id"`
	Serial string `json:"serial"`
	Server string `json:"server"`
	State  string `json:"state"`
	// Remedy says what keeps the phone from tasks, and what to do about it.
	Remedy string   `json:"remedy,omitempty"`
	Grade  string   `json:"grade"`
	Labels []string `json:"labels,omitempty"`
	// Task is the task that is using the phone.
	Task string `json:"task,omitempty"`
	// Reading is the phone's latest sample, while it is measured.
	Reading *meter.Sample `json:"reading,omitempty"`

	Model string `json:"model"`
	// Simulated is also true for an emulator.
	Simulated bool           `json:"simulated"`
	Android   string         `json:"android"`
	SDK       android.Value  `json:"sdk"`
	ABIs      []string       `json:"abis"`
	Cores     android.Value  `json:"cores"`
	Gigahertz android.Value  `json:"ghz"`
	Memory    android.Value  `json:"memory_gb"`
	Battery   android.Value  `json:"battery_percent"`
	Supply    android.Supply `json:"supply"`

	adb        adb.Phone
	convention android.Convention
	// transport changes each time that the phone is plugged in.
	transport string
	// bootID is the kernel's boot id, which is the same over every connection to one phone.
	bootID string
	// inspected is the time of the last inspection. If it is zero, the next refresh inspects the phone.
	inspected time.Time
}

// firstRawShellSDK is the SDK of Android 7. Before it, `adb shell` is a terminal, which alters the bytes that pass.
const firstRawShellSDK = 24

// usableByTasks reports whether tasks can use the phone, now or when it is given back.
func (p Phone) usableByTasks() bool { return (p.State == Free || p.State == Busy) && p.Remedy == "" }

// remedy returns advice for a phone that adb lists in a state in which it cannot be used.
func remedy(state string) string {
	switch state {
	case adb.Unauthorized:
		return "unlock the phone and accept its prompt to allow debugging; " +
			"if there is none, revoke the authorisations in its developer options and plug it in again"
	case adb.Offline:
		return "check its cable or network, and run `adb reconnect offline`"
	case adb.NoPermissions:
		return "add a udev rule for it (on Debian, the package android-sdk-platform-tools-common), " +
			"join the group plugdev, and plug it in again"
	case "authorizing":
		return "wait, and accept the prompt on the phone"
	case "connecting":
		return "wait"
	default:
		return "start Android on it"
	}
}

// fromEntry returns a Phone with only what the server's list and the configuration say of it.
func (c *Cluster) fromEntry(server string, entry adb.Entry) Phone {
	missing := android.Missing()
	p := Phone{
		ID: entry.Serial, Serial: entry.Serial, Server: server, State: entry.State, Remedy: remedy(entry.State), Model: entry.Model,
		SDK: missing, Cores: missing, Gigahertz: missing, Memory: missing, Battery: missing, Supply: android.UnknownSupply,
		adb: adb.Phone{Server: c.server(server), Serial: entry.Serial}, transport: entry.Transport,
	}
	if server != c.config.Servers[0] {
		p.ID = server + "/" + p.Serial
	}
	settings, ok := c.config.Phones[p.ID]
	if !ok {
		settings = c.config.Phones[p.Serial]
	}
	p.Labels, p.convention = settings.Labels, settings.Current
	return p
}

var inspection = adb.Section("properties", "getprop") +
	adb.Section("memory", "cat /proc/meminfo") +
	adb.Section("cores", "cat /sys/devices/system/cpu/present") +
	adb.Section("frequencies", "cat /sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq") +
	adb.Section("boot", "cat /proc/sys/kernel/random/boot_id 2>/dev/null") +
	adb.Section("battery", "dumpsys battery") + "true"

// inspect asks a usable phone about itself, and sets its hardware, grade and state.
func (c *Cluster) inspect(ctx context.Context, p *Phone) {
	text, err := p.adb.Run(ctx, time.Duration(c.config.Patience), inspection)
	p.inspected = time.Now()
	if err != nil {
		p.State = Faulty
		p.Remedy = err.Error() + "; plug it in again, or restart it"
		return
	}
	printed := adb.Sections(text)
	properties := android.ParseProperties(printed.Get("properties"))
	battery := android.ParseBattery(printed.Get("battery"))
	emulated := properties["ro.kernel.qemu"] == "1" || properties["ro.boot.qemu"] == "1"

	p.Model = cmp.Or(properties["ro.product.model"], p.Model)
	p.Simulated = emulated || properties["ro.deviceflow.simulated"] == "1"
	p.Android = properties["ro.build.version.release"]
	p.SDK = android.Number(properties["ro.build.version.sdk"])
	p.ABIs = properties.ABIs()
	p.Cores = android.Cores(printed.Get("cores"))
	p.Gigahertz = android.Gigahertz(printed.Get("frequencies"))
	p.Memory = android.Memory(printed.Get("memory"))
	p.Battery = battery.Percent
	p.Supply = battery.Supply
	p.bootID = strings.TrimSpace(printed.Get("boot"))
	p.Grade = c.Grade(*p)

	p.State = Free
	p.Remedy = ""
	switch {
	case properties["sys.boot_completed"] != "1":
		p.State = Booting
		p.Remedy = "wait until it has started"
		p.inspected = time.Time{}
	case p.SDK < firstRawShellSDK:
		p.Remedy = "tasks need Android 7 or later; `phones measure` can use it"
	case p.Grade == "":
		p.Remedy = "no rule in `grades` fits it, so no task can ask for it"
	}
}
