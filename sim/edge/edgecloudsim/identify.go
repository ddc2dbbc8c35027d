package edgecloudsim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// The keys that name what to run.
const (
	scenariosKey = "simulation_scenarios"
	policiesKey  = "orchestrator_policies"
)

// identify sets in.sample to the sample that the files were written for. If that cannot be told, or the sample
// cannot run, it fails and leaves in.sample nil.
func (in *importer) identify(scenarios, policies []string) {
	if in.Sample != "" {
		i, err := engine.Choose(in.Sample, Samples()...)
		if err != nil {
			in.add(&strict.Error{Path: "--sample", Err: err})
			return
		}
		name := Samples()[i]
		in.sample = samples[slices.IndexFunc(samples, func(s *sample) bool { return s.name == name })]
		return
	}
	best := in.bestMatches(slices.Concat(scenarios, in.Architectures), slices.Concat(policies, in.Policies))
	switch {
	case len(best) == 1 && best[0].lacks == "":
		in.sample = best[0]
		if in.sample.measured && in.p.sets("wlan_bandwidth") {
			in.p.child("wlan_bandwidth").fail("the names are those of %s, which has measured speeds and uses no bandwidth, so these files "+
				"may be for other Java code; set it to 0, or confirm with --sample %[1]s", in.sample.name)
		}
	case len(best) == 1:
		in.p.child(scenariosKey).fail("these are files of EdgeCloudSim's %s, which needs what DeviceFlow lacks: %s",
			best[0].name, best[0].lacks)
	case len(best) > 1:
		var names []string
		for _, s := range best {
			names = append(names, s.name)
		}
		in.p.child(scenariosKey).fail("the files suit EdgeCloudSim's %s alike, whose models differ; say which with --sample",
			english.WordSeries(names, "and"))
	case len(scenarios) > 0:
		in.p.child(scenariosKey).fail("none of EdgeCloudSim's samples has %s, so it is defined in Java code that DeviceFlow cannot know; "+
			"to run the files with a model that it has, give --sample (%s) and --architecture",
			quoted(scenarios), strings.Join(Samples(), ", "))
	}
	if in.sample == nil && len(in.Policies) == 0 {
		in.checkPoliciesExist(policies)
	}
}

// bestMatches returns the samples that have one of the scenarios, and that know the most of the names. Among equals, a sample
// that has the machines and bandwidths it needs comes first.
func (in *importer) bestMatches(scenarios, policies []string) (best []*sample) {
	var highest []int
	for _, s := range samples {
		score := []int{
			countKnown(policies, slices.Concat(s.policyNames(), s.otherPolicies)),
			countKnown(scenarios, slices.Collect(maps.Keys(s.scenarios))),
			0,
		}
		if score[1] == 0 {
			continue
		}
		// The files of the measured samples have a bandwidth of 0.
		if s.measured != in.p.sets("wlan_bandwidth") {
			score[2]++
		}
		if !s.onDevice || in.p.sets("mips_for_mobile_vm") {
			score[2]++
		}
		switch order := slices.Compare(score, highest); {
		case order > 0:
			highest, best = score, []*sample{s}
		case order == 0:
			best = append(best, s)
		}
	}
	return best
}

func countKnown(names, known []string) (n int) {
	for _, name := range names {
		if contains(known, name) {
			n++
		}
	}
	return n
}

// checkPoliciesExist fails for the policies that no sample has.
func (in *importer) checkPoliciesExist(policies []string) {
	var known []string
	for _, s := range samples {
		known = slices.Concat(known, s.policyNames(), s.otherPolicies)
	}
	if unknown := slices.DeleteFunc(slices.Clone(policies), func(name string) bool { return contains(known, name) }); len(unknown) > 0 {
		in.p.child(policiesKey).fail("none of EdgeCloudSim's samples has %s; choose others with --policy", quoted(unknown))
	}
}

// chooseArchitectures sets the spec's architectures, and notes whether those that will run need a cloud.
func (in *importer) chooseArchitectures(spec *offload.Spec, scenarios []string) {
	var unknown []string
	for _, name := range slices.Concat(scenarios, in.Architectures) {
		architecture, ok := in.sample.architecture(name)
		if !ok {
			unknown = append(unknown, name)
			continue
		}
		if contains(spec.Architectures, name) || (len(in.Architectures) > 0 && !contains(in.Architectures, name)) {
			continue
		}
		spec.Architectures = append(spec.Architectures, name)
		if !engine.SameName(name, architecture) {
			if spec.ArchitectureNames == nil {
				spec.ArchitectureNames = map[string]string{}
			}
			spec.ArchitectureNames[name] = architecture
		}
	}
	if len(unknown) > 0 && len(in.Architectures) == 0 {
		in.p.child(scenariosKey).fail("%s has no %s; choose with --architecture among %s",
			in.sample.name, quoted(unknown), strings.Join(slices.Sorted(maps.Keys(in.sample.scenarios)), ", "))
	}
	in.scenarios = slices.Concat(spec.Architectures, in.Architectures)
	in.needsCloud = slices.ContainsFunc(in.scenarios, func(name string) bool {
		architecture, _ := in.sample.architecture(name)
		return contains([]string{"two_tier", "two_tier_with_eo"}, cmp.Or(architecture, name))
	})
}

// choosePolicies returns the sample's policies that the file or the user names.
func (in *importer) choosePolicies(policies []string) (specs []offload.PolicySpec) {
	var unknown []string
	var seen engine.Names
	for _, name := range slices.Concat(policies, in.Policies) {
		if seen.Declare(name) != nil || (len(in.Policies) > 0 && !contains(in.Policies, name)) {
			continue
		}
		spec, ok := in.sample.policy(name)
		switch {
		case ok:
			specs = append(specs, spec)
		case len(in.Policies) == 0: // A name from a flag may be a built-in rule, and is checked with the flags.
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		in.p.child(policiesKey).fail("DeviceFlow lacks the Java code of %s; these files are read as %s, so choose with --policy among %s",
			quoted(unknown), in.sample.name, strings.Join(in.sample.policyNames(), ","))
	}
	return specs
}

// quoted lists a user's names in a message.
func quoted(names []string) string {
	var all []string
	for _, name := range names[:min(len(names), maxListed)] {
		all = append(all, fmt.Sprintf("%.60q", name))
	}
	return strings.Join(all, ", ")
}
