package edgecloudsim

import (
	"fmt"
	"math"
	"reflect"

	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// firstCloudKey is the whole description of the cloud in version 1.
const firstCloudKey = "mips_for_cloud"

// hasCloud reports whether the scenario gets a cloud. The first sample also gets one that it does not need, if the files
// describe it and a WAN, so that the printed scenario can be run with any architecture.
func (in *importer) hasCloud() bool {
	p := in.p
	described := in.firstVersion || (p.sets("number_of_host_on_cloud_datacenter") && p.sets("number_of_vm_on_cloud_host"))
	return in.needsCloud || in.policiesUseCloud || (in.sample.byShare && described && p.sets("wan_bandwidth"))
}

func (in *importer) readCloud() []offload.Host {
	p := in.p
	switch {
	case !in.hasCloud():
		return nil
	case in.firstVersion: // Its cloud runs any number of tasks at full speed.
		return []offload.Host{{Machine: engine.Machine{CPU: engine.CPU{Cores: engine.MaxCores, MIPS: p.amount(firstCloudKey, 1, largest)}}}}
	}
	return []offload.Host{{
		Count: new(p.count("number_of_host_on_cloud_datacenter")),
		VMs: []offload.VMSpec{{
			Count: new(p.count("number_of_vm_on_cloud_host")),
			CPU:   engine.CPU{Cores: p.count("core_for_cloud_vm"), MIPS: p.amount("mips_for_cloud_vm", 1, largest)},
		}},
	}}
}

// hasDevice reports whether the devices get a processor. The first sample's do if the files describe one, for policies of ours.
func (in *importer) hasDevice() bool {
	return in.sample.onDevice || (in.sample.byShare && in.p.sets("core_for_mobile_vm") && in.p.sets("mips_for_mobile_vm"))
}

func (in *importer) readDevice() *engine.Machine {
	if !in.hasDevice() {
		return nil
	}
	return &engine.Machine{CPU: engine.CPU{Cores: in.p.count("core_for_mobile_vm"), MIPS: in.p.amount("mips_for_mobile_vm", 1, largest)}}
}

// readSites makes a site of each wlan_id, with the hosts of all datacenters that share it.
func (in *importer) readSites() []offload.Site {
	var sites []offload.Site
	byWLAN := map[int]int{}
	datacenters := in.devices.each("datacenter")
	lowest := in.lowestAttractiveness(datacenters)
	for _, datacenter := range datacenters {
		location := datacenter.child("location")
		stay := in.readStay(location, lowest)
		wlan, known := location.whole("wlan_id", 0)
		if _, seen := byWLAN[wlan]; !seen || !known {
			byWLAN[wlan] = len(sites)
			sites = append(sites, offload.Site{Stay: seconds(stay)})
		}
		site := &sites[byWLAN[wlan]]
		if stay > 0 && site.Stay != seconds(stay) {
			location.fail("an earlier datacenter has the same wlan_id and another attractiveness")
		}
		price := engine.Price{PerSecond: datacenter.defaulted("costPerSec"), PerMB: datacenter.defaulted("costPerBw")}
		for _, host := range datacenter.child("hosts").each("host") {
			site.Hosts = append(site.Hosts, readHost(host, price))
		}
	}
	if len(sites) < len(datacenters) {
		in.note("%s: datacenters with one wlan_id are one site, so its %d make %d", in.devices.file.path, len(datacenters), len(sites))
	}
	return mergeRuns(sites, func(s *offload.Site, count int) { s.Count = &count })
}

// lowestAttractiveness returns the number that stands for the level L1. Version 1 counts from 1, and later ones from 0.
func (in *importer) lowestAttractiveness(datacenters []*element) int {
	if !in.firstVersion {
		return 0
	}
	for _, datacenter := range datacenters {
		if level := datacenter.child("location").child("attractiveness"); level.isZero() {
			level.note("version 1 has no level 0, so this file is of a later one, and 0 is read as L1")
			return 0
		}
	}
	in.note("%s: attractiveness counts from 1, as in version 1", in.devices.file.path)
	return 1
}

// readStay returns the mean seconds for which a device stays at a location, or NaN after a fault.
func (in *importer) readStay(location *element, lowest int) float64 {
	level, ok := location.whole("attractiveness", lowest)
	if !ok {
		return math.NaN()
	}
	key := fmt.Sprintf("attractiveness_L%d_mean_waiting_time", level-lowest+1)
	const levels = 3
	switch {
	case level == levels && lowest == 0 && !in.p.has(key):
		location.child("attractiveness").fail("3 is from version 1, which counts from 1, " +
			"and the properties are of a later one: subtract 1 from each")
		return math.NaN()
	case in.sample == nil: // Another model may not need the stay.
		return math.NaN()
	}
	return in.p.within(key, 1e-3, largest)
}

func readCPU(e *element) engine.CPU {
	return engine.CPU{Cores: e.count("core"), MIPS: e.amount("mips", 1, largest)}
}

func readHost(e *element, price engine.Price) offload.Host {
	host := offload.Host{Machine: engine.Machine{CPU: readCPU(e), Price: price}}
	mipsLeft := host.Capacity()
	if host.Cores == 0 { // The fault has been reported, and the host's size is unknown.
		mipsLeft = math.NaN()
	}
	ramLeft := e.number("ram")
	storageLeft := e.number("storage")
	for _, vm := range e.child("VMs").each("VM") {
		cpu := readCPU(vm)
		mipsLeft -= cpu.Capacity()
		ramLeft -= vm.number("ram")
		storageLeft -= vm.number("storage")
		if mipsLeft < 0 || ramLeft < 0 || storageLeft < 0 {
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
