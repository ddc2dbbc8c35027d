// Package offload simulates moving devices that run their tasks themselves, at an edge site or in
// the cloud. It has EdgeCloudSim's model, and the deadlines, policies and power of the offloading
// design for CloudSim Plus.
package offload

import "github.com/simdc/deviceflow/sim/edge/engine"

// Spec is the `offload` part of a scenario. Every combination of Architectures, Policies and
// Devices is a case.
type Spec struct {
	Devices       []int        `json:"devices"`
	Architectures []string     `json:"architectures,omitempty"` // default two_tier, or single_tier without a cloud
	Policies      []PolicySpec `json:"policies,omitempty"`      // default next_fit

	// ArchitectureNames gives architectures names of the user's own, for Architectures and the results.
	ArchitectureNames map[string]string `json:"architecture_names,omitempty"`
	// ChooseVM says when a policy chooses a task's VM: "on_arrival" at its tier (default), or "on_creation".
	ChooseVM string `json:"choose_vm,omitempty"`

	// Start is when the devices begin to make tasks and to move.
	Start        engine.Duration `json:"start,omitempty"`
	Applications []Application   `json:"applications"`

	// Device describes the devices' own processor. Without it, devices run no tasks themselves.
	Device  *engine.Machine `json:"device,omitempty"`
	Sites   []Site          `json:"sites"`
	Cloud   []Host          `json:"cloud,omitempty"`
	Network Network         `json:"network,omitzero"`

	// AsPublished restores EdgeCloudSim's defects, for comparison with results that it produced.
	AsPublished bool `json:"as_published,omitempty"`
}

// An Application is a kind of load. Each device draws one, by Share, and keeps it.
type Application struct {
	Name string `json:"name"`
	// Share is the part of the devices that run the application. The default is an equal part of what the others leave.
	Share *engine.Share `json:"share,omitempty"`
	// CloudShare is the part of the tasks that go to the cloud under the node rule `share`.
	CloudShare engine.Share `json:"cloud_share,omitempty"`

	// Gap is the mean time between a device's tasks while it is active.
	Gap engine.Duration `json:"gap"`
	// Active and Idle are the lengths of the periods that alternate. By default a device is always active.
	Active engine.Duration `json:"active,omitempty"`
	Idle   engine.Duration `json:"idle,omitempty"`

	// Length, Upload and Download are the means of exponential draws, unless Fixed.
	Length   float64     `json:"length"` // MI on each core
	Upload   engine.Size `json:"upload,omitempty"`
	Download engine.Size `json:"download,omitempty"`
	Fixed    bool        `json:"fixed,omitempty"`

	Cores    int             `json:"cores,omitempty"` // default 1
	Deadline engine.Duration `json:"deadline,omitempty"`
	Load     Load            `json:"load,omitzero"`
}

// Load is how much of a VM one task books in each tier. It decides admission, not speed.
type Load struct {
	Device engine.Share `json:"device,omitempty"`
	Edge   engine.Share `json:"edge,omitempty"`
	Cloud  engine.Share `json:"cloud,omitempty"`
}

// A Site is a place with an access point, its own WAN link, and any number of hosts.
type Site struct {
	// Count is the number of such sites. The default is 1.
	Count *int `json:"count,omitempty"`
	// Stay is the mean time for which a device stays. By default it stays for ever.
	Stay  engine.Duration `json:"stay,omitempty"`
	Hosts []Host          `json:"hosts,omitempty"`
}

// A Host is a machine that runs VMs. Without VMs it is one VM of its whole size. Without MIPS it is as large as its VMs together.
type Host struct {
	Count *int `json:"count,omitempty"`
	engine.Machine
	VMs []VMSpec `json:"vms,omitempty"`
}

// VMSpec describes some VMs of one size.
type VMSpec struct {
	Count *int `json:"count,omitempty"`
	engine.CPU
}

// Network describes the links, which are alike at every site.
type Network struct {
	// Model is "sized" (default), where each task's own bytes queue for the link; "mm1" or "mm2", EdgeCloudSim's
	// formulas of the number of devices at a site; or "measured", where a transfer's speed comes from a table.
	Model string      `json:"model,omitempty"`
	WLAN  engine.Link `json:"wlan,omitzero"`
	WAN   engine.Link `json:"wan,omitzero"`
	// LAN is the time, each way, to a host at another site.
	LAN engine.Duration `json:"lan,omitempty"`
	// MAN is one link that all sites share, which takes the place of LAN.
	MAN engine.Link `json:"man,omitzero"`
	// MaxWait is the longest queue that a transfer joins, or the longest delay that a formula allows. Default 5s.
	MaxWait engine.Duration `json:"max_wait,omitempty"`
	// EvenSpread makes mm1 and mm2 take every site to have an equal part of the devices.
	EvenSpread bool `json:"even_spread,omitempty"`
	// Throughput is for the measured model.
	Throughput Throughput `json:"throughput,omitzero"`
}

// Throughput has the tables of the measured model. A table that is left out is EdgeCloudSim's.
type Throughput struct {
	WLAN []Measurement `json:"wlan,omitempty"`
	// WAN is measured from the device to the cloud, so a task that takes it does not also take the WLAN.
	WAN []Measurement `json:"wan,omitempty"`
	// UploadsOnly keeps downloads from slowing other transfers.
	UploadsOnly bool `json:"uploads_only,omitempty"`
}

// A Measurement is the speed of each of some transfers that share a link. A table begins with one transfer, and is
// interpolated. The link refuses more transfers than the table's last row has.
type Measurement struct {
	Transfers int              `json:"transfers"`
	Each      engine.Bandwidth `json:"each"`
}

// A Tier is where a task runs.
type Tier int8

// The tiers, and the answer of a policy that refuses a task.
const (
	Device Tier = iota
	Edge
	Cloud
	Nowhere Tier = -1
)

var tierNames = [...]string{"device", "edge", "cloud"}

func (t Tier) String() string {
	if t == Nowhere {
		return "nowhere"
	}
	return tierNames[t]
}

// MarshalText implements encoding.TextMarshaler.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// Architectures are the names that Spec.Architectures takes: edge only; edge and cloud; and the latter and
// the former with an edge orchestrator, which may use the hosts of every site.
var Architectures = []string{"single_tier", "two_tier", "two_tier_with_eo", "single_tier_with_eo"}

// An architecture says which machines a task may use, beside its own device.
type architecture struct{ cloud, orchestrated bool }

// architectures are in the order of their names.
var architectures = []architecture{{}, {cloud: true}, {cloud: true, orchestrated: true}, {orchestrated: true}}
