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

// The states of a [Phone], beside those that adb gives one which it cannot use.
const (
	Free        = "free"
	Busy        = "busy"
	Booting     = "booting"
	Faulty      = "faulty"
	Duplicate   = "duplicate"
	Unreachable = "unreachable"
)

// A Phone is what is known of a phone.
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
	Task   string   `json:"task,omitempty"` // that has it
	// Reading is its latest sample, while it is measured.
	Reading *meter.Sample `json:"reading,omitempty"`

	Model     string         `json:"model"`
	Simulated bool           `json:"simulated"` // or emulated
	Android   string         `json:"android"`
	SDK       android.Value  `json:"sdk"`
	ABIs      []string       `json:"abis"`
	Cores     android.Value  `json:"cores"`
	Gigahertz android.Value  `json:"ghz"`
	Memory    android.Value  `json:"memory_gb"`
	Battery   android.Value  `json:"battery_percent"`
	Supply    android.Supply `json:"supply"`

	link       adb.Phone
	convention android.Convention
	transport  string
	boot       string    // is the same by every way to one phone
	inspected  time.Time // zero if it never was
}

// firstExactShell is the SDK of Android 7, before which a shell is a terminal that alters what passes.
const firstExactShell = 24

// pooled reports whether tasks can use the phone, now or when it is given back.
func (p Phone) pooled() bool { return (p.State == Free || p.State == Busy) && p.Remedy == "" }

func remedy(state string) string {
	return cmp.Or(map[string]string{
		adb.Unauthorized:  "unlock the phone and accept its prompt to allow debugging; if there is none, revoke the authorisations in its developer options and plug it in again",
		adb.Offline:       "check its cable or network, and run `adb reconnect offline`",
		adb.NoPermissions: "add a udev rule for it (on Debian, the package android-sdk-platform-tools-common), join the group plugdev, and plug it in again",
		"authorizing":     "wait, and accept the prompt on the phone",
		"connecting":      "wait",
	}[state], "start Android on it")
}

// listed returns a phone as far as its server's list tells.
func (c *Cluster) listed(server string, entry adb.Entry) Phone {
	missing := android.Missing()
	p := Phone{
		ID: entry.Serial, Serial: entry.Serial, Server: server, State: entry.State, Remedy: remedy(entry.State), Model: entry.Model,
		SDK: missing, Cores: missing, Gigahertz: missing, Memory: missing, Battery: missing, Supply: android.UnknownSupply,
		link: adb.Phone{Server: c.server(server), Serial: entry.Serial}, transport: entry.Transport,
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

// inspect asks a usable phone about itself.
func (c *Cluster) inspect(ctx context.Context, p *Phone) {
	text, err := p.link.Run(ctx, time.Duration(c.config.Patience), inspection)
	if p.inspected = time.Now(); err != nil {
		p.State, p.Remedy = Faulty, err.Error()+"; plug it in again, or restart it"
		return
	}
	printed := adb.Sections(text)
	properties, battery := android.ParseProperties(printed.Get("properties")), android.ParseBattery(printed.Get("battery"))
	p.Model = cmp.Or(properties["ro.product.model"], p.Model)
	p.Simulated = properties["ro.deviceflow.simulated"] == "1" || properties["ro.kernel.qemu"] == "1" || properties["ro.boot.qemu"] == "1"
	p.Android, p.SDK, p.ABIs = properties["ro.build.version.release"], android.Number(properties["ro.build.version.sdk"]), properties.ABIs()
	p.Cores, p.Gigahertz = android.Cores(printed.Get("cores")), android.Gigahertz(printed.Get("frequencies"))
	p.Memory, p.Battery, p.Supply = android.Memory(printed.Get("memory")), battery.Percent, battery.Supply
	p.boot, p.Grade = strings.TrimSpace(printed.Get("boot")), c.Grade(*p)

	switch p.State, p.Remedy = Free, ""; {
	case properties["sys.boot_completed"] != "1":
		p.State, p.Remedy, p.inspected = Booting, "wait until it has started", time.Time{}
	case p.SDK < firstExactShell:
		p.Remedy = "tasks need Android 7 or later; `phones measure` can use it"
	case p.Grade == "":
		p.Remedy = "no rule in `grades` fits it, so no task can ask for it"
	}
}
