package edgecloudsim_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/edgecloudsim"
)

// load reads the three files, with pairs of old and new text replaced in them.
func load(t *testing.T, pairs ...string) (*edge.Scenario, error) {
	t.Helper()
	return loadWith(t, edgecloudsim.Choices{}, pairs...)
}

func loadWith(t *testing.T, choices edgecloudsim.Choices, pairs ...string) (*edge.Scenario, error) {
	t.Helper()
	dir := t.TempDir()
	var paths []string
	for _, name := range []string{"campus.properties", "devices.xml", "applications.xml"} {
		text, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(strings.NewReplacer(pairs...).Replace(string(text))), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return edgecloudsim.Load(paths[0], paths[1], paths[2], choices)
}

func printed(t *testing.T) func(*edge.Scenario, error) string {
	return func(s *edge.Scenario, err error) string {
		t.Helper()
		var text []byte
		if err == nil {
			text, err = s.YAML()
		}
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
}

const campus = `
duration: 5m
warm_up: 30s
sample: 6s
offload:
  devices: [10, 30]
  architectures: [SINGLE_TIER, TWO_TIER_WITH_EO]
  policies: [WORST_FIT, NEXT_FIT]
  start: 10s
  applications:
    - {name: MAPS, share: 75%, cloud_share: 10%, gap: 4s, active: 30s, idle: 10s,
       upload: 20KB, download: 600KB, length: 900, cores: 1, load: {edge: 12.5%, cloud: 1%}}
    - {name: SCANNER, share: 25%, cloud_share: 50%, gap: 12s, active: 20s,
       upload: 900KB, download: 1500B, length: 4000, cores: 2, load: {edge: 40%, cloud: 4%}}
  sites:
    - stay: 400s
      hosts:
        - {cores: 4, mips: 2000, price: &price {per_second: 2, per_mb: 0.01}, vms: [{count: 2, cores: 2, mips: 1500}]}
        - {cores: 1, mips: 3000, price: *price, vms: [{cores: 1, mips: 3000}]}
    - {stay: 90s, hosts: [{cores: 1, mips: 1000, vms: [{cores: 1, mips: 1000}]}]}
  cloud: [{count: 2, vms: [{count: 3, cores: 4, mips: 8000}]}]
  network: {model: mm1, wlan: {bandwidth: 100Mbit/s}, wan: {bandwidth: 20Mbit/s, latency: 80ms}, lan: 2ms}`

func TestTheFilesMakeTheScenarioThatTheyDescribe(t *testing.T) {
	want := printed(t)(edge.Parse("campus.yaml", []byte(campus)))
	for name, pairs := range map[string][]string{
		"as they are":       nil,
		"from Windows":      {"\n", "\r\n", "# A campus with two places\n", "\ufeff", "<?xml", "\ufeff<?xml"},
		"in Latin-1":        {`"1.0"?>`, "\"1.0\" encoding=\"ISO-8859-1\"?><!-- caf\xe9 -->", "A campus", "A caf\xe9"},
		"spelt as in 2018":  {"propagation", "propogation"},
		"in both spellings": {"wlan_bandwidth", "wan_propogation_delay=0.080\nwlan_bandwidth"},
		"before devices ran tasks": {
			"<vm_utilization_on_mobile>0</vm_utilization_on_mobile>", "", "core_for_mobile_vm=0\nmips_for_mobile_vm=0", "",
		},
		"with .0":         {"<core>4", "<core>4.0", "devices=10", "devices=10.0", "vm=8000", "vm=8000.0"},
		"loosely written": {"simulation_time=5", "  simulation_time : 5.0 ", "<core>", "<core>\n ", "WORST_FIT, ", "WORST_FIT,\\\n  "},
	} {
		if got := printed(t)(load(t, pairs...)); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestDatacentersOfOneWLANAreOneSite(t *testing.T) {
	s, err := load(t, "<wlan_id>3</wlan_id><attractiveness>1", "<wlan_id>7</wlan_id><attractiveness>0")
	if err != nil || len(s.Offload.Sites) != 1 || len(s.Offload.Sites[0].Hosts) != 3 {
		t.Fatalf("got %+v (error: %v)", s, err)
	}
}

func TestFaultsAndOtherModelsAreRefusedWithTheReason(t *testing.T) {
	for _, c := range [][3]string{
		{"wlan_bandwidth=100", "wlan_bandwidth=0", "campus.properties:8: wlan_bandwidth: sample_app1 needs it in Mbit/s"},
		{"wan_bandwidth=20", "", "wan_bandwidth is missing"},
		{"WORST_FIT", "MINE", `orchestrator_policies: DeviceFlow lacks the Java code of "MINE"`},
		{"SINGLE_TIER", "MINE", `sample_app1 has no "MINE"; choose with --architecture`},
		{"SINGLE_TIER,TWO_TIER_WITH_EO", "MINE", "give --sample"},
		{"SINGLE_TIER,TWO_TIER_WITH_EO", "ITS_SCENARIO", "sample_app5, which needs what DeviceFlow lacks"},
		{"SINGLE_TIER,TWO_TIER_WITH_EO", "EQUAL_CAPACITY", "tutorial4, which needs what DeviceFlow lacks"},
		{"SINGLE_TIER,TWO_TIER_WITH_EO", "DEFAULT_SCENARIO", "set it to 0, or confirm with --sample tutorial1"},
		{"wlan_bandwidth", "wan_propogation_delay=0.2\nwlan_bandwidth", "older spelling of wan_propagation_delay, which has another value"},
		{"vm=8000", "vm=8.000", "write 8000 or 8.0000"},
		{"<attractiveness>1", "<attractiveness>3", "3 is from version 1"},
		{"mips_for_cloud_vm", "task_provisioning=NEXT_FIT\nmips_for_cloud", "drafts of February 2017"},
		{"simulation_time=5", "", "campus.properties: simulation_time is missing"},
		{"period=0.5", "period=0,5", `warm_up_period: "0,5" is not a number`},
		{"period=0.5", "period=5", "warm_up_period: it leaves nothing"},
		{"counter_size=20", "counter_size=0", "mobile_device_counter_size"},
		{"<attractiveness>1", "<attractiveness>2", "attractiveness_L3_mean_waiting_time is missing"},
		{"<core>4", "<core>1.5", "devices.xml:8: core: 1.5 is not a whole number"},
		{"<ram>4000", "<ram>3000", "devices.xml:11: VM: its host has too little"},
		{"<task_length>900</task_length>", "", "applications.xml:3: application: task_length is missing"},
		{"<usage_percentage>75", "<usage_percentage>70", "adds up to 95%"},
		{"</hosts>", "</host>", "devices.xml: XML syntax error on line 18"},
		{"edge_devices>", "applications>", "in that order"},
		{"<hosts>", strings.Repeat("<a>", 100), "nested deeper than the limit"},
	} {
		if _, err := load(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %.40q: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestAllObstaclesAreListedAtOnceAndEachOnce(t *testing.T) {
	_, err := load(t, "simulation_time=5", "simulation_time=five", "WORST_FIT", "MINE", "wan_bandwidth=20", "",
		"<core>1<", "<core>one<", "<usage_percentage>75", "<usage_percentage>75%", "<idle_period>0</idle_period>", "")
	if err == nil {
		t.Fatal("the files were accepted")
	}
	lines := strings.Split(err.Error(), "\n")
	want := []string{
		"the files have 6 obstacles", `simulation_time: "five"`, `"MINE"`, "wan_bandwidth is missing",
		`devices.xml:15: core: "one" is not a number from 1 to 2.147483647e+09 (and in 3 more places)`, `"75%"`, "idle_period is missing",
	}
	if !slices.EqualFunc(lines, want, strings.Contains) {
		t.Errorf("got\n%v\nwant lines with %q", err, want)
	}
}

func TestNothingIsIgnoredOrDefaultedSilently(t *testing.T) {
	for _, c := range [][3]string{
		{"wan_propagation_delay=0.08", "", "wan_propagation_delay is missing, and is taken as 0"},
		{"lan_internal_delay=0.002", "", "lan_internal_delay is missing, and is taken as 0"},
		{"propagation", "propogation", "wan_propogation_delay: read as wan_propagation_delay"},
		{"propagation_delay", "propagation_dealy", `have no "wan_propagation_dealy"`},
		{"<hosts>", "<gpus>2</gpus><hosts>", `devices.xml: EdgeCloudSim's samples have no "gpus"`},
		{"<idle_period>", "<max_delay_requirement>1</max_delay_requirement><idle_period>", "by this sample: max_delay_requirement"},
		{"wlan_bandwidth=100", "wlan_bandwidth=5\nwlan_bandwidth=100", ":9: wlan_bandwidth: it is also on line 8"},
		{"<wlan_id>3</wlan_id><attractiveness>1", "<wlan_id>7</wlan_id><attractiveness>0", "so its 2 make 1"},
	} {
		s, err := load(t, c[0], c[1])
		if err != nil {
			t.Errorf("with %q: %v", c[1], err)
		} else if notes := strings.Join(s.Notes, "\n"); !strings.Contains(notes, c[2]) {
			t.Errorf("with %q: got notes\n%s\nwant %s", c[1], notes, c[2])
		}
	}
}

func TestVersionOneCountsLevelsFromOneAndHasACloudWithoutLimit(t *testing.T) {
	first := []string{"mips_for_cloud_vm", "mips_for_cloud", "vm_utilization_on_edge", "vm_utilization", "propagation", "propogation"}
	want := printed(t)(edge.Parse("campus.yaml", []byte(strings.NewReplacer(
		"{count: 2, vms: [{count: 3, cores: 4, mips: 8000}]}", "{cores: 1048576, mips: 8000}", ", cloud: 1%", "", ", cloud: 4%", "",
	).Replace(campus))))
	for name, levels := range map[string][]string{
		"with its own devices":   {"<attractiveness>0", "<attractiveness>1", "<attractiveness>1", "<attractiveness>2"},
		"with a later version's": nil,
	} {
		s, err := load(t, slices.Concat(first, levels)...)
		if got := printed(t)(s, err); got != want || !strings.Contains(s.Notes[1], "version 1 (mips_for_cloud)") {
			t.Errorf("%s: got\n%s\n%q\nwant\n%s", name, got, s.Notes, want)
		}
	}
}

func TestTheNamesTellTheSampleOrTheUserIsAsked(t *testing.T) {
	for _, c := range []struct {
		scenario, policies, deviceMIPS string
		choices                        edgecloudsim.Choices
		want                           string
	}{
		{scenario: "TWO_TIER_WITH_EO", policies: "HYBRID", want: "read as EdgeCloudSim's sample_app2"},
		{scenario: "SINGLE_TIER", policies: "hybrid", want: "read as EdgeCloudSim's sample_app2"},
		{scenario: "MOBILE_PROCESSING_SCENARIO", policies: "HYBRID", deviceMIPS: "900", want: "read as EdgeCloudSim's sample_app3"},
		{scenario: "MOBILE_PROCESSING_SCENARIO", policies: "HYBRID", want: `mips_for_mobile_vm: "0" is not`},
		{scenario: "DEFAULT_SCENARIO", policies: "FIRST_FIT", want: "read as EdgeCloudSim's tutorial1"},
		{scenario: "DEFAULT_SCENARIO", policies: "RANDOM", want: "read as EdgeCloudSim's tutorial3"},
		{scenario: "DEFAULT_SCENARIO", policies: "RANDOM", deviceMIPS: "900", want: "tutorial2 and tutorial3 alike"},
		{"DEFAULT_SCENARIO", "RANDOM", "900", edgecloudsim.Choices{Sample: "tutorial2"}, "read as EdgeCloudSim's tutorial2"},
		{scenario: "TWO_TIER_WITH_EO", policies: "FUZZY_BASED,HYBRID", want: `"FUZZY_BASED"; these files are read as sample_app2`},
		{"TWO_TIER_WITH_EO", "FUZZY_BASED", "", edgecloudsim.Choices{Policies: []string{"HYBRID"}}, "read as EdgeCloudSim's sample_app2"},
		{"MINE", "HYBRID", "", edgecloudsim.Choices{Architectures: []string{"two_tier_with_eo"}}, "read as EdgeCloudSim's sample_app2"},
		{scenario: "SCENARIO1,SCENARIO2", policies: "EDGE_ONLY", want: "SCENARIO2 has another network than the rest"},
		{"TWO_TIER", "NEXT_FIT", "", edgecloudsim.Choices{Sample: "tutorail1"}, "did you mean tutorial1?"},
	} {
		s, err := loadWith(t, c.choices, "SINGLE_TIER,TWO_TIER_WITH_EO", c.scenario, "WORST_FIT, NEXT_FIT", c.policies,
			"wlan_bandwidth=100", "wlan_bandwidth=0", "core_for_mobile_vm=0", "core_for_mobile_vm=1",
			"mips_for_mobile_vm=0", "mips_for_mobile_vm="+cmp.Or(c.deviceMIPS, "0"))
		got := fmt.Sprint(err)
		if err == nil {
			got = s.Notes[0]
			printed(t)(edge.Parse("printed.yaml", []byte(printed(t)(s, nil))))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
