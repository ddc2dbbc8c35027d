// Package edgecloudsim reads the three configuration files of EdgeCloudSim as a scenario.
//
// It serves the deviceflow command, and its names may change in any release.
package edgecloudsim

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// startSecond is when EdgeCloudSim's devices start, whatever the files say.
const startSecond = 10

// Load reads files that were written for the model of EdgeCloudSim's first sample application.
// The files of its other samples select models in its Java code, and are refused.
func Load(propertiesPath, devicesPath, applicationsPath string) (*edge.Scenario, error) {
	p, propertiesErr := readProperties(propertiesPath)
	devices, devicesErr := readXML(devicesPath, "edge_devices")
	applications, applicationsErr := readXML(applicationsPath, "applications")
	if err := cmp.Or(propertiesErr, devicesErr, applicationsErr); err != nil {
		return nil, err
	}
	s := &edge.Scenario{
		Name:     strings.TrimSuffix(filepath.Base(propertiesPath), filepath.Ext(propertiesPath)),
		Duration: seconds(60 * p.number("simulation_time")),
		WarmUp:   seconds(60 * p.number("warm_up_period")),
		Offload: &offload.Spec{
			Start:         seconds(startSecond),
			Network:       readNetwork(p),
			Devices:       readSweep(p),
			Cloud:         readCloud(p),
			Device:        readDevice(p),
			Architectures: readChoices(p, "simulation_scenarios", offload.Architectures),
			Sites:         readSites(devices, p),
			Applications:  readApplications(applications),
		},
	}
	s.Sample = max(seconds(60*p.number("vm_load_check_interval")), s.Duration/edge.MaxSamples)
	for _, name := range readChoices(p, "orchestrator_policies", []string{"first_fit", "next_fit", "best_fit", "worst_fit", "random_fit"}) {
		s.Offload.Policies = append(s.Offload.Policies, offload.PolicySpec{Name: name})
	}
	if s.WarmUp >= s.Duration {
		p.child("warm_up_period").fail("it leaves nothing of simulation_time, of which it is a part")
	}
	if err := cmp.Or(p.file.err, devices.file.err, applications.file.err); err != nil {
		return nil, err
	}
	if err := s.Check(); err != nil {
		return nil, &strict.Error{File: propertiesPath, Err: fmt.Errorf("the scenario that the three files make is faulty: %w", err)}
	}
	return s, nil
}

func readNetwork(p *element) offload.Network {
	n := offload.Network{
		Model: "mm1",
		LAN:   seconds(p.optional("lan_internal_delay")),
		WLAN:  engine.Link{Bandwidth: engine.Bandwidth(p.number("wlan_bandwidth")) * engine.Mbit},
		WAN: engine.Link{
			Bandwidth: engine.Bandwidth(p.optional("wan_bandwidth")) * engine.Mbit,
			Latency:   seconds(p.optional("wan_propagation_delay")),
		},
	}
	const reason = "files with no %s_bandwidth are for a network model of measured throughput tables, " +
		"which is built into EdgeCloudSim's later samples and which DeviceFlow lacks; " +
		"give the bandwidths in Mbit/s to use the M/M/1 model instead"
	switch {
	case n.WLAN.Bandwidth == 0:
		p.fail(reason, "wlan")
	case n.WAN.Bandwidth == 0 && needsCloud(p):
		p.fail(reason, "wan")
	}
	return n
}

func needsCloud(p *element) bool {
	return slices.ContainsFunc(p.list("simulation_scenarios"), func(name string) bool { return !engine.SameName(name, "single_tier") })
}

// readChoices reads a list of names, each of which must be known.
func readChoices(p *element, key string, known []string) []string {
	names := p.list(key)
	if len(names) == 0 {
		p.child(key).fail("it names nothing")
	}
	for _, name := range names {
		if _, err := engine.Choose(name, known...); err != nil {
			p.child(key).fail("%.60q is not one of %s; "+
				"any other is defined in the Java code of a sample application, with that sample's own network model",
				name, strings.ToUpper(strings.Join(known, ", ")))
		}
	}
	return names
}

// readSweep returns the numbers of devices to simulate.
func readSweep(p *element) (devices []int) {
	least := p.whole("min_number_of_mobile_devices", 1)
	most := p.whole("max_number_of_mobile_devices", float64(least))
	step := p.whole("mobile_device_counter_size", 1)
	if (most-least)/step >= engine.MaxCases {
		p.child("mobile_device_counter_size").fail("it makes more cases than the limit of %d", engine.MaxCases)
		return nil
	}
	for n := least; n <= most; n += step {
		devices = append(devices, n)
	}
	return devices
}

// describesCloud reports whether the properties give a WAN and at least one cloud VM.
func describesCloud(p *element) bool {
	if p.optional("wan_bandwidth") == 0 {
		return false
	}
	return p.optional("number_of_host_on_cloud_datacenter")*p.optional("number_of_vm_on_cloud_host") != 0
}

func readCloud(p *element) []offload.Host {
	if !needsCloud(p) && !describesCloud(p) {
		return nil
	}
	return []offload.Host{{
		Count: new(p.whole("number_of_host_on_cloud_datacenter", 1)),
		VMs: []offload.VMSpec{{
			Count: new(p.whole("number_of_vm_on_cloud_host", 1)),
			CPU:   engine.CPU{Cores: p.whole("core_for_cloud_vm", 1), MIPS: p.within("mips_for_cloud_vm", 1, largest)},
		}},
	}}
}

func readDevice(p *element) *engine.Machine {
	if p.optional("core_for_mobile_vm") == 0 || p.optional("mips_for_mobile_vm") == 0 {
		return nil
	}
	return &engine.Machine{CPU: engine.CPU{Cores: p.whole("core_for_mobile_vm", 1), MIPS: p.number("mips_for_mobile_vm")}}
}

// readSites makes a site of each wlan_id, with the hosts of all datacenters that share it.
func readSites(root, p *element) []offload.Site {
	var sites []offload.Site
	byWLAN := map[int]int{}
	for _, datacenter := range root.each("datacenter") {
		location := datacenter.child("location")
		wlan := location.whole("wlan_id", 0)
		level := location.whole("attractiveness", 0)
		stay := seconds(p.within(fmt.Sprintf("attractiveness_L%d_mean_waiting_time", level+1), 1e-3, largest))
		if _, ok := byWLAN[wlan]; !ok {
			byWLAN[wlan] = len(sites)
			sites = append(sites, offload.Site{Stay: stay})
		}
		site := &sites[byWLAN[wlan]]
		if site.Stay != stay {
			location.fail("an earlier datacenter has the same wlan_id and another attractiveness")
		}
		price := engine.Price{PerSecond: datacenter.optional("costPerSec"), PerMB: datacenter.optional("costPerBw")}
		for _, host := range datacenter.child("hosts").each("host") {
			site.Hosts = append(site.Hosts, readHost(host, price))
		}
	}
	return mergeRuns(sites, func(s *offload.Site, count int) { s.Count = &count })
}

func readCPU(e *element) engine.CPU {
	return engine.CPU{Cores: e.whole("core", 1), MIPS: e.within("mips", 1, largest)}
}

func readHost(e *element, price engine.Price) offload.Host {
	host := offload.Host{Machine: engine.Machine{CPU: readCPU(e), Price: price}}
	mipsLeft := host.Capacity()
	ramLeft := e.number("ram")
	storageLeft := e.number("storage")
	for _, vm := range e.child("VMs").each("VM") {
		cpu := readCPU(vm)
		mipsLeft -= cpu.Capacity()
		ramLeft -= vm.number("ram")
		storageLeft -= vm.number("storage")
		if min(mipsLeft, ramLeft, storageLeft) < 0 {
			vm.fail("its host has too little mips, ram or storage left for it")
		}
		host.VMs = append(host.VMs, offload.VMSpec{CPU: cpu})
	}
	host.VMs = mergeRuns(host.VMs, func(vm *offload.VMSpec, count int) { vm.Count = &count })
	return host
}

// mergeRuns turns each run of equal items into one item with a count, which keeps the scenario readable.
func mergeRuns[T any](items []T, setCount func(item *T, count int)) (merged []T) {
	for len(items) > 0 {
		n := 1
		for n < len(items) && reflect.DeepEqual(items[n], items[0]) {
			n++
		}
		if n > 1 {
			setCount(&items[0], n)
		}
		merged = append(merged, items[0])
		items = items[n:]
	}
	return merged
}

func readApplications(root *element) (all []offload.Application) {
	var names engine.Names
	var sum engine.Share
	for _, e := range root.each("application") {
		if err := names.Declare(e.name); err != nil {
			e.fail("%w", err)
		}
		share := e.percent("usage_percentage")
		sum += share
		if share == 0 {
			continue
		}
		all = append(all, offload.Application{
			Name:       e.name,
			Share:      &share,
			CloudShare: e.percent("prob_cloud_selection"),
			Gap:        seconds(e.within("poisson_interarrival", 1e-6, largest)),
			Active:     seconds(e.within("active_period", 1e-6, largest)),
			Idle:       seconds(e.number("idle_period")),
			Upload:     engine.Size(1000 * e.number("data_upload")),
			Download:   engine.Size(1000 * e.number("data_download")),
			Length:     e.within("task_length", 1e-6, largest),
			Cores:      e.whole("required_core", 1),
			Load: offload.Load{
				Device: e.percent("vm_utilization_on_mobile"),
				Edge:   e.percent("vm_utilization_on_edge"),
				Cloud:  e.percent("vm_utilization_on_cloud"),
			},
		})
	}
	if sum < 1-offload.ShareSlack || sum > 1+offload.ShareSlack {
		root.fail("usage_percentage adds up to %v, not 100%%", sum)
	}
	return all
}
