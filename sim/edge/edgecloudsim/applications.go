package edgecloudsim

import (
	"math"

	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// firstLoadKey is the one load of an application in version 1, which is that on the edge.
const firstLoadKey = "vm_utilization"

func (in *importer) readApplications() (all []offload.Application) {
	var names engine.Names
	var sum engine.Share
	elements := in.applications.each("application")
	for _, e := range elements {
		if err := names.Declare(e.name); err != nil {
			e.fail("%w", err)
		}
		share := e.percent("usage_percentage")
		sum += share
		if share == 0 {
			e.children = nil // No device runs it, so none of its values is missed.
			continue
		}
		all = append(all, offload.Application{
			Name:       e.name,
			Share:      &share,
			CloudShare: in.readCloudShare(e),
			Gap:        seconds(e.within("poisson_interarrival", 1e-6, largest)),
			Active:     seconds(e.within("active_period", 1e-6, largest)),
			Idle:       seconds(e.number("idle_period")),
			Upload:     engine.Size(1000 * e.amount("data_upload", 0, largest)),
			Download:   engine.Size(1000 * e.amount("data_download", 0, largest)),
			Length:     e.amount("task_length", 1e-6, largest),
			Cores:      e.count("required_core"),
			Load:       in.readLoad(e),
		})
	}
	if len(elements) > 0 && math.Abs(float64(sum)-1) > offload.ShareSlack {
		in.applications.fail("usage_percentage adds up to %v, not 100%%", sum)
	}
	return all
}

// readCloudShare also reads the share for a sample that does not use it, since --policy may name a rule that does.
func (in *importer) readCloudShare(application *element) engine.Share {
	const key = "prob_cloud_selection"
	switch {
	case in.sample != nil && in.sample.byShare:
		return application.percent(key)
	case application.has(key):
		share := application.percent(key)
		application.child(key).used = false
		return share
	}
	return 0
}

// readLoad reads an application's load on the tiers that the scenario has. Earlier versions have none for the others.
func (in *importer) readLoad(application *element) (load offload.Load) {
	const edgeKey, cloudKey, deviceKey = "vm_utilization_on_edge", "vm_utilization_on_cloud", "vm_utilization_on_mobile"
	if application.has(firstLoadKey) && !application.has(edgeKey) {
		load.Edge = application.percent(firstLoadKey)
	} else {
		load.Edge = application.percent(edgeKey)
	}
	if in.sample == nil {
		return load
	}
	switch {
	case !in.hasCloud() || in.firstVersion:
	case application.has(firstLoadKey) && !application.has(cloudKey):
		application.fail("%s is missing: %s is from version 1, and the properties are of a later one", cloudKey, firstLoadKey)
	default:
		load.Cloud = application.percent(cloudKey)
	}
	switch {
	case in.sample.onDevice, in.hasDevice() && application.has(deviceKey):
		load.Device = application.percent(deviceKey)
	case in.hasDevice():
		application.defaulted(deviceKey)
	}
	return load
}
