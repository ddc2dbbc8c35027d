package edge_test

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/edgecloudsim"
)

// A sample has the parameters of one of EdgeCloudSim's configurations, from which the tests write its three files.
type sample struct {
	// applications has a row for each, with a value for each of applicationKeys.
	applications []string
	// levels has the attractiveness of each site, and stays the mean stay at each level.
	levels string
	stays  [3]int
	// Each site has one host with these VMs.
	vms, cores, mips int
	wlan, deviceMIPS int
}

var applicationKeys = strings.Fields(`usage_percentage poisson_interarrival active_period idle_period data_upload data_download
	task_length vm_utilization_on_edge vm_utilization_on_cloud vm_utilization_on_mobile`)

func city(stays [3]int, deviceMIPS int, applications ...string) sample {
	return sample{applications: applications, levels: "00111122222222", stays: stays, vms: 8, cores: 2, mips: 10000, deviceMIPS: deviceMIPS}
}

func queues(levels string, wlan, vms, mips int, load float64) sample {
	application := fmt.Sprintf("100 5 3600 1 30 30 125 %g 0 0", load)
	return sample{applications: []string{application}, levels: levels, stays: [3]int{480}, vms: vms, cores: 1, mips: mips, wlan: wlan}
}

var (
	tutorialApplications = []string{
		"30 2 40 20 1500 50 15000 6 0.6 0", "20 3 45 90 50 1250 3000 2 0.2 0", "50 7 30 45 250 1000 9000 3.6 0.36 0",
	}

	samples = map[string]sample{
		"sample_app2": city([3]int{480, 300, 120}, 0,
			"30 2 40 20 1500 25 9000 6 0.6 0", "20 3 45 90 20 1250 3000 2 0.2 0",
			"20 20 60 120 2500 200 45000 30 3 0", "30 7 30 45 25 1000 15000 10 1 0"),
		"sample_app3": city([3]int{480, 300, 120}, 4000,
			"30 2 40 20 1500 250 12000 8 0.8 20", "20 3 45 90 200 1250 6000 4 0.4 10",
			"20 20 60 120 2500 200 30000 20 2 50", "30 7 30 45 250 1000 15000 10 1 25"),
		"tutorial1": city([3]int{600, 600, 600}, 0, tutorialApplications...),
		"tutorial2": city([3]int{600, 400, 200}, 4000,
			"30 2 40 20 3000 1000 20000 5 1 20", "30 3 60 30 900 500 8000 2 0.4 8", "40 5 30 30 2000 4000 16000 4 1 16"),
		"tutorial3":   city([3]int{480, 300, 120}, 0, tutorialApplications...),
		"tutorial5.1": queues("0", 100, 1, 20000, 1.5),
		"tutorial5.2": queues("0", 50, 2, 10000, 3),
		"tutorial5.3": queues("00", 50, 1, 10000, 3),
	}
)

// load writes the sample's files, for six minutes of one case, and reads them. The names alone tell the importer which sample it is.
func (s sample) load(t *testing.T, scenario, policies, devices string) *edge.Scenario {
	t.Helper()
	properties := strings.Fields(fmt.Sprintf(`simulation_time=6 warm_up_period=2 simulation_scenarios=%s orchestrator_policies=%s
		min_number_of_mobile_devices=%s max_number_of_mobile_devices=%[3]s mobile_device_counter_size=1
		wlan_bandwidth=%d lan_internal_delay=0.005 core_for_mobile_vm=1 mips_for_mobile_vm=%d
		number_of_host_on_cloud_datacenter=1 number_of_vm_on_cloud_host=4 core_for_cloud_vm=4 mips_for_cloud_vm=100000`,
		scenario, policies, devices, s.wlan, s.deviceMIPS))
	for i, stay := range s.stays {
		properties = append(properties, fmt.Sprintf("attractiveness_L%d_mean_waiting_time=%d", i+1, stay))
	}
	tag := func(name string, content ...any) string {
		return "<" + name + ">" + fmt.Sprint(content...) + "</" + name + ">"
	}
	size := func(cores int) string {
		return tag("core", cores) + tag("mips", s.mips) + tag("ram", 0) + tag("storage", 0)
	}
	host := tag("host", size(s.vms*s.cores), tag("VMs", strings.Repeat(tag("VM", size(s.cores)), s.vms)))
	var sites, applications strings.Builder
	for i, level := range s.levels {
		sites.WriteString(tag("datacenter", tag("location", tag("wlan_id", i), tag("attractiveness", string(level))), tag("hosts", host)))
	}
	for i, row := range s.applications {
		fmt.Fprintf(&applications, `<application name="%d">%s`, i, tag("required_core", 1))
		for k, value := range strings.Fields(row) {
			applications.WriteString(tag(applicationKeys[k], value))
		}
		applications.WriteString("</application>")
	}
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	loaded, err := edgecloudsim.Load(write(strings.Join(properties, "\n")), write(tag("edge_devices", sites.String())),
		write(tag("applications", applications.String())), edgecloudsim.Choices{})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

// lostTimers are the figures that the original's coarse clock makes too high where tasks take a few milliseconds.
var lostTimers = map[string]bool{"service_time": true, "processing_time": true, "tiers.edge.load_percent": true}

// These figures miss the rule of allowance, and are held to so many percentage points. The manual lists them.
var knownMisses = map[string]float64{
	"tutorial1/DEFAULT_SCENARIO/BEST_FIT/1400 failed_percent":                         3,
	"tutorial1/DEFAULT_SCENARIO/BEST_FIT/1400 failures.capacity_percent":              3,
	"tutorial2/DEFAULT_SCENARIO/MOBILE_UTIL_HEURISTIC/1400 failures.capacity_percent": 0.05,
}

func TestLaterSamplesAsPublishedMatchEdgeCloudSim(t *testing.T) {
	for setting, measurements := range readMeasurements(t, "edgecloudsim-samples.txt") {
		t.Run(setting, func(t *testing.T) {
			parts := strings.Split(setting, "/")
			name, scenario, policy, devices := parts[0], parts[1], parts[2], parts[3]
			shortTasks := strings.HasPrefix(name, "tutorial5")
			if !shortTasks && (devices != "600" || policy != "HYBRID") {
				manyTasks(t)
			}
			listed := policy
			if name == "tutorial2" { // RANDOM alone could also be the third tutorial's.
				listed += ",EDGE_UTIL_HEURISTIC"
			}
			s := samples[name].load(t, scenario, listed, devices)
			r := run(t, s, edge.Overrides{AsPublished: true, Repeats: repeats, Policies: []string{policy}})[0]
			for path, cell := range measurements[0].figures {
				if cell == "-" || (shortTasks && lostTimers[path]) {
					continue
				}
				mean, deviation, _ := strings.Cut(cell, "±")
				want, got := number(t, mean), r.Get(path).Mean
				allowed := cmp.Or(knownMisses[setting+" "+path], allowance(path, want, number(t, deviation), measurements[0].runs))
				if !(math.Abs(got-want) <= allowed) {
					t.Errorf("%s is %.5g, want the %v of %v runs within %.3g", path, got, want, measurements[0].runs, allowed)
				}
			}
		})
	}
}

func TestTheThresholdsExampleIsTheSecondSample(t *testing.T) {
	o := edge.Overrides{Duration: 4 * time.Minute, Devices: []int{400}}
	imported := samples["sample_app2"].load(t, "TWO_TIER_WITH_EO", "NETWORK_BASED,UTILIZATION_BASED,HYBRID", "400")
	written := example(t, "thresholds")
	imported.WarmUp = written.WarmUp
	want := run(t, imported, o)
	for i, r := range run(t, written, o) {
		near(t, r, "service_time", want[i].Get("service_time").Mean, 0.02)
		near(t, r, "tiers.edge.tasks", want[i].Get("tiers.edge.tasks").Mean, 0.02)
	}
}
