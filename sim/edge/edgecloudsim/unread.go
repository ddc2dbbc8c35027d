package edgecloudsim

import (
	"strings"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// withoutBearing are the keys that change no figure in any sample that runs, here or in EdgeCloudSim.
var withoutBearing = []string{
	"file_log_enabled", "deep_file_log_enabled", "location_check_interval", "vm_location_check_interval", "ap_delay_check_interval",
	"ram_for_cloud_vm", "storage_for_cloud_vm", "ram_for_mobile_vm", "storage_for_mobile_vm",
	"attractiveness_L1_mean_waiting_time", "attractiveness_L2_mean_waiting_time", "attractiveness_L3_mean_waiting_time",
	"x_pos", "y_pos", "costPerMem", "costPerStorage",
}

// notAlwaysUsed are the keys of EdgeCloudSim that only some samples or versions use.
var notAlwaysUsed = []string{
	"wlan_bandwidth", "wan_bandwidth", "man_bandwidth", "gsm_bandwidth", "lan_internal_delay",
	wanDelayKey, oldWANDelayKey, "gsm_propagation_delay", "gsm_propogation_delay",
	"wlan_range", "northern_bound", "southern_bound", "eastern_bound", "western_bound",
	firstCloudKey, "number_of_host_on_cloud_datacenter", "number_of_vm_on_cloud_host", "core_for_cloud_vm", "mips_for_cloud_vm",
	"core_for_mobile_vm", "mips_for_mobile_vm",
	"prob_cloud_selection", "delay_sensitivity", "max_delay_requirement",
	firstLoadKey, "vm_utilization_on_cloud", "vm_utilization_on_mobile",
}

// noteUnread names the values that the files set and that the scenario does not have.
func (in *importer) noteUnread() {
	var unused engine.Names
	for _, root := range []*element{in.p, in.devices, in.applications} {
		var unknown engine.Names
		root.visitUnread(func(e *element) {
			switch {
			case contains(withoutBearing, e.tag):
			case !contains(notAlwaysUsed, e.tag):
				_ = unknown.Declare(e.tag) // A name is listed once.
			case !e.isZero():
				_ = unused.Declare(e.tag)
			}
		})
		if len(unknown.List) > 0 {
			in.note("%s: EdgeCloudSim's samples have no %s; whatever a fork does with such keys is not in these results",
				root.file.path, quoted(unknown.List))
		}
	}
	if len(unused.List) > 0 {
		in.note("set, but not used by this sample: %s", strings.Join(unused.List, ", "))
	}
}

// visitUnread calls visit for the outermost elements below e that have not been read.
func (e *element) visitUnread(visit func(*element)) {
	for _, child := range e.children {
		if child.used {
			child.visitUnread(visit)
		} else {
			visit(child)
		}
	}
}
