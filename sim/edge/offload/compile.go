package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// Limits on one scenario.
const (
	MaxDevices = 10_000_000
	MaxSites   = 1_000_000
	MaxVMs     = 1_000_000
)

// ShareSlack is how far the applications' shares may add up from 1, so that three times 33.3% will do.
const ShareSlack = 0.00101

// A system is a checked Spec, which all runs share and none changes.
type system struct {
	Spec
	apps     []application
	device   *engine.Design
	sites    []siteDesign // one for each site
	cloud    []hostDesign
	edgeVMs  int
	cloudVMs int
	formula  *mm1 // nil for the sized model
	maxWait  time.Duration
}

type application struct {
	Application
	share, upTo float64 // upTo sums the shares so far
	books       [len(tierNames)]booking
}

type siteDesign struct {
	stay  time.Duration
	hosts []hostDesign
}

type hostDesign struct {
	count  int
	design *engine.Design
	vms    []VMSpec
}

// Cases checks the spec, and returns its sweep. Programs that policies name run in dir.
func (s Spec) Cases(dir string) ([]engine.Case, error) {
	sys := &system{Spec: s}
	if err := cmp.Or(sys.compileApplications(), sys.compileMachines(), sys.checkDevices()); err != nil {
		return nil, err
	}
	if err := sys.compileNetwork(); err != nil {
		return nil, strict.At("network", err)
	}
	s = s.withDefaults()
	if n := len(s.Architectures) * len(s.Policies) * len(s.Devices); n > engine.MaxCases {
		return nil, fmt.Errorf("the sweep has %d cases, over the limit of %d", n, engine.MaxCases)
	}
	policies, err := sys.compilePolicies(s.Policies, dir)
	if err != nil {
		return nil, err
	}
	var cases []engine.Case
	err = engine.Each("architectures", s.Architectures, func(name string) error {
		architecture, err := engine.Choose(name, Architectures...)
		switch {
		case err != nil:
			return err
		case architecture != singleTier && sys.cloudVMs == 0:
			return fmt.Errorf("%s needs a cloud, and the scenario has none", name)
		case architecture == singleTier && sys.edgeVMs == 0 && sys.device == nil:
			return fmt.Errorf("%s leaves out the cloud, and nothing else can run a task", name)
		}
		for _, p := range policies {
			for _, devices := range s.Devices {
				setting := Setting{Scenario: name, Devices: devices}
				cases = append(cases, engine.Case{Scenario: name, Policy: p.name, Devices: devices,
					Run: func(ctx context.Context, o engine.Options) (*engine.Record, error) {
						return sys.run(ctx, o, architecture, p, setting)
					}})
			}
		}
		return nil
	})
	return cases, err
}

// withDefaults fills in the architectures and policies, if s names none.
func (s Spec) withDefaults() Spec {
	if len(s.Architectures) == 0 {
		s.Architectures = []string{Architectures[twoTier]}
		if len(s.Cloud) == 0 {
			s.Architectures[0] = Architectures[singleTier]
		}
	}
	if len(s.Policies) == 0 {
		s.Policies = []PolicySpec{{Name: "next_fit"}}
	}
	return s
}

func (s *system) checkDevices() error {
	if len(s.Devices) == 0 {
		return strict.Errorf("devices", "give the number of devices, or a list of numbers to sweep")
	}
	return cmp.Or(engine.Lasting("start", s.Start, 0),
		engine.Each("devices", s.Devices, func(n int) error { return engine.Within("", n, 1, MaxDevices) }))
}

func (s *system) compileApplications() error {
	var names engine.Names
	given, open := 0.0, 0
	err := engine.Each("applications", s.Applications, func(a Application) error {
		if a.Share == nil {
			open++
		} else {
			given += float64(*a.Share)
		}
		return cmp.Or(strict.At("name", names.Declare(a.Name)), a.check())
	})
	switch {
	case err != nil:
		return err
	case len(s.Applications) == 0:
		return strict.Errorf("applications", "give at least one")
	case given > 1+ShareSlack, open == 0 && given < 1-ShareSlack:
		return strict.Errorf("applications", "the shares add up to %v, not 100%%", engine.Share(given))
	}
	whole, upTo := given, 0.0
	if open > 0 {
		whole = max(given, 1)
	}
	for _, a := range s.Applications {
		share := (whole - given) / float64(max(open, 1))
		if a.Share != nil {
			share = float64(*a.Share) / whole
		}
		if upTo += share; share > 0 {
			a.Cores = max(a.Cores, 1)
			s.apps = append(s.apps, application{a, share, upTo, [...]booking{book(a.Load.Device), book(a.Load.Edge), book(a.Load.Cloud)}})
		}
	}
	s.apps[len(s.apps)-1].upTo = math.Inf(1)
	return nil
}

func (a Application) check() error {
	if a.Idle > 0 && a.Active == 0 {
		return strict.Errorf("active", "give the length of the active spells that lie between the idle ones")
	}
	return cmp.Or(
		engine.Lasting("gap", a.Gap, time.Microsecond), engine.Lasting("active", a.Active, 0), engine.Lasting("idle", a.Idle, 0),
		engine.Positive("length", a.Length), engine.NotNegative("upload", float64(a.Upload)), engine.NotNegative("download", float64(a.Download)),
		engine.Within("cores", a.Cores, 0, 1<<20), engine.Lasting("deadline", a.Deadline, 0),
		engine.Within("share", *cmp.Or(a.Share, new(engine.Share)), 0, 1), engine.Within("cloud_share", a.CloudShare, 0, 1),
		engine.Within("load.device", a.Load.Device, 0, 1), engine.Within("load.edge", a.Load.Edge, 0, 1), engine.Within("load.cloud", a.Load.Cloud, 0, 1),
	)
}

// howMany reads a count that defaults to one.
func howMany(count *int) int {
	if count == nil {
		return 1
	}
	return *count
}

func (s *system) compileMachines() (err error) {
	if s.Device != nil {
		if s.device, err = s.Device.Compile(engine.DevicePower); err != nil {
			return strict.At("device", err)
		}
	}
	if s.cloud, s.cloudVMs, err = compileHosts("cloud", s.Cloud, engine.CloudPower); err != nil {
		return err
	}
	err = engine.Each("sites", s.Sites, func(site Site) error {
		hosts, vms, err := compileHosts("hosts", site.Hosts, engine.EdgePower)
		count := howMany(site.Count)
		if err := cmp.Or(err, engine.Lasting("stay", site.Stay, 0), engine.Within("count", count, 0, MaxSites-len(s.sites))); err != nil {
			return err
		}
		for range count {
			s.sites = append(s.sites, siteDesign{time.Duration(site.Stay), hosts})
		}
		if s.edgeVMs += count * vms; s.edgeVMs > MaxVMs {
			return errTooManyVMs
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(s.sites) == 0:
		return strict.Errorf("sites", "give at least one")
	case s.device == nil && s.edgeVMs+s.cloudVMs == 0:
		return errors.New("nothing can run a task: give a device, hosts at a site, or a cloud")
	}
	return nil
}

var errTooManyVMs = fmt.Errorf("the tier has more VMs than the limit of %d", MaxVMs)

func compileHosts(key string, hosts []Host, power engine.Power) (designs []hostDesign, vms int, err error) {
	err = engine.Each(key, hosts, func(h Host) error {
		d, each, err := h.compile(power)
		if err != nil {
			return err
		}
		if designs, vms = append(designs, d), vms+d.count*each; vms > MaxVMs {
			return errTooManyVMs
		}
		return nil
	})
	return designs, vms, err
}

func (h Host) compile(power engine.Power) (d hostDesign, vms int, err error) {
	d = hostDesign{count: howMany(h.Count), vms: h.VMs}
	if len(h.VMs) == 0 {
		d.vms, vms = []VMSpec{{CPU: h.CPU}}, 1
	}
	asked := 0.0
	err = engine.Each("vms", h.VMs, func(vm VMSpec) error {
		count := howMany(vm.Count)
		vms, asked = vms+count, asked+float64(count)*vm.Capacity()
		return cmp.Or(vm.Check(), engine.Within("count", count, 1, MaxVMs))
	})
	if h.CPU == (engine.CPU{}) {
		h.MIPS = asked
	}
	if err = cmp.Or(err, engine.Within("count", d.count, 0, MaxVMs), h.Check()); err != nil {
		return d, 0, err
	}
	if asked > h.Capacity()*(1+1e-9) {
		return d, 0, strict.Errorf("vms", "they need %g MIPS, and the host has %g", asked, h.Capacity())
	}
	d.design, err = h.Compile(power)
	return d, vms, err
}
