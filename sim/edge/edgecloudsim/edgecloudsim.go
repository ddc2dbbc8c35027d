// Package edgecloudsim reads the three configuration files of EdgeCloudSim as a scenario.
//
// It serves the deviceflow command, and its names may change in any release.
package edgecloudsim

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// startSecond is when EdgeCloudSim's devices start, whatever the files say.
const startSecond = 10

// Choices are what the user has said beside the files. All may be empty.
type Choices struct {
	// Sample is one of [Samples]. By default the names of the scenarios and policies tell which it is.
	Sample string
	// Architectures and Policies are the names that will replace the files' own, which then need not be known.
	Architectures, Policies []string
}

// An importer turns the three files into a scenario.
type importer struct {
	Choices
	*findings
	p, devices, applications *element

	// sample is nil if it could not be told. What all samples share is then still read, for its faults.
	sample *sample
	// firstVersion says that the properties are from before version 2.0, of September 2018.
	firstVersion bool
	// scenarios are the names of those that will run.
	scenarios                    []string
	needsCloud, policiesUseCloud bool
}

// Load reads files that were written for one of EdgeCloudSim's sample applications or tutorials, in any released version.
// An error lists every obstacle. The scenario's notes say how the files were read, and which of their values it lacks.
func Load(propertiesPath, devicesPath, applicationsPath string, choices Choices) (*edge.Scenario, error) {
	in := &importer{Choices: choices, findings: &findings{}}
	var propertiesErr, devicesErr, applicationsErr error
	in.p, propertiesErr = readProperties(propertiesPath, in.findings)
	in.devices, devicesErr = readXML(devicesPath, "edge_devices", in.findings)
	in.applications, applicationsErr = readXML(applicationsPath, "applications", in.findings)
	if err := errors.Join(propertiesErr, devicesErr, applicationsErr); err != nil {
		return nil, err
	}
	in.firstVersion = in.p.has(firstCloudKey) && !in.p.has("mips_for_cloud_vm")

	s := &edge.Scenario{Name: strings.TrimSuffix(filepath.Base(propertiesPath), filepath.Ext(propertiesPath))}
	in.readTimes(s)
	s.Offload = in.readSpec()
	if err := in.err(); err != nil {
		return nil, err
	}
	if err := s.Check(); err != nil {
		return nil, &strict.Error{File: propertiesPath, Err: fmt.Errorf("the scenario that the three files make is faulty: %w", err)}
	}
	in.noteUnread()
	in.note("the files give no power, so energy is by DeviceFlow's default watts")
	s.Notes = slices.Concat(in.describe(), in.notes)
	return s, nil
}

// describe says for which program the files were taken to be.
func (in *importer) describe() []string {
	lines := []string{fmt.Sprintf("read as EdgeCloudSim's %s: %s", in.sample.name, in.sample.about)}
	if in.firstVersion {
		lines = append(lines, "the properties are of version 1 ("+firstCloudKey+"), whose cloud runs any number of tasks at that speed")
	}
	return lines
}

func (in *importer) readTimes(s *edge.Scenario) {
	p := in.p
	duration, warmUp := p.within("simulation_time", 1e-3, largest), p.number("warm_up_period")
	isDraft := p.has("task_provisioning") || p.has("basic_file_log_enabled") || warmUp >= duration
	switch {
	case in.firstVersion && isDraft:
		p.fail("this looks like a file of EdgeCloudSim's drafts of February 2017, where simulation_time is in hours, and warm_up_period " +
			"and vm_load_check_interval in seconds; give them in minutes, and remove any task_provisioning and basic_file_log_enabled")
	case warmUp >= duration:
		p.child("warm_up_period").fail("it leaves nothing of simulation_time, of which it is a part")
	}
	s.Duration = seconds(60 * duration)
	s.WarmUp = seconds(60 * warmUp)
	if step := p.optional("vm_load_check_interval"); step > 0 {
		s.Sample = max(seconds(60*step), s.Duration/edge.MaxSamples)
	}
}

func (in *importer) readSpec() *offload.Spec {
	spec := &offload.Spec{Start: seconds(startSecond), Devices: readSweep(in.p)}
	scenarios, policies := in.p.list(scenariosKey), in.p.list(policiesKey)
	in.identify(scenarios, policies)
	if in.sample != nil {
		in.chooseArchitectures(spec, scenarios)
		spec.Policies = in.choosePolicies(policies)
		in.policiesUseCloud = slices.ContainsFunc(spec.Policies, func(p offload.PolicySpec) bool { return p.CloudIf != "" })
		spec.Network = in.sample.network(in)
		spec.Cloud = in.readCloud()
		spec.Device = in.readDevice()
		if in.sample.measured {
			spec.ChooseVM = "on_creation"
		}
	}
	spec.Sites = in.readSites()
	spec.Applications = in.readApplications()
	return spec
}

// readSweep returns the numbers of devices to simulate.
func readSweep(p *element) (devices []int) {
	least := p.count("min_number_of_mobile_devices")
	most, _ := p.whole("max_number_of_mobile_devices", max(least, 1))
	step := p.count("mobile_device_counter_size")
	if step == 0 {
		return nil
	}
	if (most-least)/step >= engine.MaxCases {
		p.child("mobile_device_counter_size").fail("it makes more cases than the limit of %d", engine.MaxCases)
		return nil
	}
	for n := least; n <= most; n += step {
		devices = append(devices, n)
	}
	return devices
}
