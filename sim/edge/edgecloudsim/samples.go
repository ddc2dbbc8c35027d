package edgecloudsim

import (
	"slices"

	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// A sample is one of the programs that come with EdgeCloudSim. All read the same three files, and each has its own network,
// scenarios and policies in its Java code.
type sample struct {
	name string
	// about ends the sentence that tells the user how the files were read.
	about string
	// scenarios has the architecture for each name that simulation_scenarios may have.
	scenarios map[string]string
	policies  []offload.PolicySpec
	// otherPolicies are those of the original that DeviceFlow lacks.
	otherPolicies []string
	// lacks says what DeviceFlow would need to run the sample. It is empty if the sample runs.
	lacks string

	// measured says that the network's speeds come from tables, and that a task's VM is chosen when the task is made.
	measured bool
	// onDevice says that tasks may run on the devices.
	onDevice bool
	// byShare says that prob_cloud_selection sends tasks to the cloud.
	byShare bool
	network func(*importer) offload.Network
}

var fits = []offload.PolicySpec{{Name: "FIRST_FIT"}, {Name: "NEXT_FIT"}, {Name: "BEST_FIT"}, {Name: "WORST_FIT"}, {Name: "RANDOM_FIT"}}

// samples are in the order of EdgeCloudSim's folders. Its policies count 1,024 kilobits to the megabit, so that their
// thresholds of 6 and 5 are 6.144 and 5.12 here.
var samples = []*sample{
	{
		name:      "sample_app1",
		about:     "M/M/1 links, and the cloud for a share of the tasks",
		scenarios: map[string]string{"SINGLE_TIER": "single_tier", "TWO_TIER": "two_tier", "TWO_TIER_WITH_EO": "two_tier_with_eo"},
		policies:  fits,
		byShare:   true,
		network:   (*importer).mm1Network,
	},
	{
		name:      "sample_app2",
		about:     "measured WLAN and WAN, a shared MAN, and the cloud above 6 Mbit/s or 80% load",
		scenarios: map[string]string{"SINGLE_TIER": "single_tier_with_eo", "TWO_TIER_WITH_EO": "two_tier_with_eo"},
		policies: []offload.PolicySpec{
			{Name: "NETWORK_BASED", Node: "edge", CloudIf: "wan_mbps > 6.144"},
			{Name: "UTILIZATION_BASED", Node: "edge", CloudIf: "edge_load > 0.8"},
			{Name: "HYBRID", Node: "edge", CloudIf: "wan_mbps > 6.144 and edge_load > 0.8"},
		},
		otherPolicies: []string{"FUZZY_BASED", "FUZZY_COMPETITOR"}, // sample_app4 is sample_app2 with these added.
		measured:      true,
		network:       (*importer).sharedMANNetwork,
	},
	{
		name:      "sample_app3",
		about:     "a measured WLAN, tasks on the devices or at any site, and no cloud",
		scenarios: map[string]string{"MOBILE_PROCESSING_SCENARIO": "single_tier_with_eo"},
		policies: []offload.PolicySpec{
			{Name: "ONLY_EDGE", Node: "edge"},
			{Name: "ONLY_MOBILE", Node: "local"},
			{Name: "HYBRID", Node: "edge", LocalIf: "device_fits"},
		},
		measured: true,
		onDevice: true,
		network:  (*importer).measuredNetwork,
	},
	{
		name:          "sample_app5",
		scenarios:     map[string]string{"ITS_SCENARIO": ""},
		otherPolicies: []string{"RANDOM", "PREDICTIVE", "GAME_THEORY", "MAB", "AI_BASED"},
		lacks:         "vehicles on a road, a cellular link and its learning policies",
	},
	{
		name:      "tutorial1",
		about:     "a measured WLAN, tasks at any site, and no cloud",
		scenarios: map[string]string{"DEFAULT_SCENARIO": "single_tier_with_eo"},
		policies:  fits,
		measured:  true,
		network:   (*importer).fixedMANNetwork,
	},
	{
		name:      "tutorial2",
		about:     "a measured WLAN, tasks on the devices or at their own site, and no cloud",
		scenarios: map[string]string{"DEFAULT_SCENARIO": "single_tier"},
		policies: []offload.PolicySpec{
			{Name: "RANDOM", Node: "edge", LocalIf: "chance < 0.5"},
			{Name: "MOBILE_UTIL_HEURISTIC", Node: "edge", LocalIf: "device_load < 0.75"},
			{Name: "EDGE_UTIL_HEURISTIC", Node: "edge", LocalIf: "edge_load >= 0.9"},
		},
		measured: true,
		onDevice: true,
		network:  (*importer).measuredNetwork,
	},
	{
		name:      "tutorial3",
		about:     "measured WLAN and WAN that only uploads slow, a shared MAN, and the cloud above 5 Mbit/s or 75% load",
		scenarios: map[string]string{"DEFAULT_SCENARIO": "two_tier_with_eo"},
		policies: []offload.PolicySpec{
			{Name: "NETWORK_BASED", Node: "edge", CloudIf: "wan_mbps > 5.12"},
			{Name: "UTILIZATION_BASED", Node: "edge", CloudIf: "edge_load > 0.75"},
			{Name: "RANDOM", Node: "edge", CloudIf: "chance < 0.5"},
		},
		measured: true,
		network:  (*importer).uploadsOnlyNetwork,
	},
	{
		name:          "tutorial4",
		scenarios:     map[string]string{"RANDOM_CAPACITY": "", "EQUAL_CAPACITY": "", "TRAFFIC_HEURISTIC": ""},
		otherPolicies: []string{"DEFAULT_POLICY"},
		lacks:         "vehicles on a road, and hosts that its Java code sizes",
	},
	{
		name:      "tutorial5",
		about:     "an M/M/1 WLAN, or M/M/2 for SCENARIO2, with the devices spread evenly, and no cloud",
		scenarios: map[string]string{"SCENARIO1": "single_tier", twoChannels: "single_tier", "SCENARIO3": "single_tier"},
		policies:  []offload.PolicySpec{{Name: "EDGE_ONLY", Node: "edge", VM: "random_fit"}},
		network:   (*importer).evenNetwork,
	},
}

// twoChannels is the scenario of tutorial5 whose WLAN has two channels.
const twoChannels = "SCENARIO2"

// Samples returns the names that [Choices.Sample] takes.
func Samples() (names []string) {
	for _, s := range samples {
		if s.lacks == "" {
			names = append(names, s.name)
		}
	}
	return names
}

// architecture returns the architecture of one of the sample's scenarios.
func (s *sample) architecture(scenario string) (string, bool) {
	for name, architecture := range s.scenarios {
		if engine.SameName(name, scenario) {
			return architecture, true
		}
	}
	return "", false
}

// policy returns one of the sample's policies, spelt as the user spells it.
func (s *sample) policy(name string) (offload.PolicySpec, bool) {
	for _, p := range s.policies {
		if engine.SameName(p.Name, name) {
			p.Name = name
			return p, true
		}
	}
	return offload.PolicySpec{}, false
}

func (s *sample) policyNames() (names []string) {
	for _, p := range s.policies {
		names = append(names, p.Name)
	}
	return names
}

func contains(names []string, name string) bool {
	return slices.ContainsFunc(names, func(known string) bool { return engine.SameName(known, name) })
}
