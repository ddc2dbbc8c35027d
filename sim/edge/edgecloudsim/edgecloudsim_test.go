package edgecloudsim_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/edgecloudsim"
)

// load reads the three files, with pairs of old and new text replaced in them.
func load(t *testing.T, pairs ...string) (*edge.Scenario, error) {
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
	return edgecloudsim.Load(paths[0], paths[1], paths[2])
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
		"as they are":     nil,
		"from Windows":    {"\n", "\r\n", "# A campus with two places\n", "\ufeff", "<?xml", "\ufeff<?xml"},
		"in Latin-1":      {`"1.0"?>`, "\"1.0\" encoding=\"ISO-8859-1\"?><!-- caf\xe9 -->", "A campus", "A caf\xe9"},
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
		{"wlan_bandwidth=100", "wlan_bandwidth=0",
			"campus.properties: files with no wlan_bandwidth are for a network model of measured throughput"},
		{"wan_bandwidth=20", "", "no wan_bandwidth"},
		{"WORST_FIT", "NETWORK_BASED", `orchestrator_policies: "NETWORK_BASED" is not one of`},
		{"SINGLE_TIER", "ITS_SCENARIO", "that sample's own network model"},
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
