package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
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

// ShareSlack is how far the sum of the applications' shares may be from 1, so that three times 33.3% will do.
const ShareSlack = 0.00101

// A system is a checked Spec, which all runs share and none changes.
type system struct {
	Spec
	apps []application
	// device is nil if devices run no tasks themselves.
	device *engine.Design
	// sites has an element for each single site, with the counts expanded.
	sites    []siteDesign
	cloud    []hostDesign
	edgeVMs  int
	cloudVMs int
	// choosesEarly says that a task's VM is chosen when the task is made.
	choosesEarly bool
	linkDesign
}

// An application is a checked Application that has a share of the devices.
type application struct {
	Application
	// share is the part of the devices that run the application. cumulative adds the shares of the earlier applications.
	share, cumulative float64
	// books is how much of a VM one task books, by tier.
	books [len(tierNames)]booking
}

// A siteDesign is a checked Site.
type siteDesign struct {
	stay  time.Duration
	hosts []hostDesign
}

// A hostDesign is a checked Host.
type hostDesign struct {
	count  int
	design *engine.Design
	vms    []VMSpec
}

// Cases checks the spec, and returns its sweep. Programs that policies name run in dir.
func (s Spec) Cases(dir string) ([]engine.Case, error) {
	sys := &system{Spec: s}
	if err := sys.compileApplications(); err != nil {
		return nil, err
	}
	if err := sys.compileMachines(); err != nil {
		return nil, err
	}
	if err := sys.checkDevices(); err != nil {
		return nil, err
	}
	if err := sys.compileNetwork(); err != nil {
		return nil, strict.At("network", err)
	}
	when, err := engine.Choose(cmp.Or(s.ChooseVM, "on_arrival"), "on_arrival", "on_creation")
	if err != nil {
		return nil, strict.At("choose_vm", err)
	}
	sys.choosesEarly = when == 1
	s = s.withDefaults()
	if n := len(s.Architectures) * len(s.Policies) * len(s.Devices); n > engine.MaxCases {
		return nil, fmt.Errorf("the sweep has %d cases, over the limit of %d", n, engine.MaxCases)
	}
	policies, err := sys.compilePolicies(s.Policies, dir)
	if err != nil {
		return nil, err
	}
	var cases []engine.Case
	err = engine.CheckEach("architectures", s.Architectures, func(name string) error {
		architecture, err := s.architecture(name)
		switch {
		case err != nil:
			return err
		case architecture.cloud && sys.cloudVMs == 0:
			return fmt.Errorf("%s needs a cloud, and the scenario has none", name)
		case !architecture.cloud && sys.edgeVMs == 0 && sys.device == nil:
			return fmt.Errorf("%s leaves out the cloud, and nothing else can run a task", name)
		}
		for _, p := range policies {
			for _, devices := range s.Devices {
				setting := Setting{Scenario: name, Devices: devices}
				run := func(ctx context.Context, o engine.Options) (*engine.Record, error) {
					return sys.run(ctx, o, architecture, p, setting)
				}
				cases = append(cases, engine.Case{Scenario: name, Policy: p.name, Devices: devices, Run: run})
			}
		}
		return nil
	})
	return cases, err
}

// architecture returns the architecture with a name, which may be one of the user's own.
func (s Spec) architecture(name string) (architecture, error) {
	own := slices.Sorted(maps.Keys(s.ArchitectureNames))
	i, err := engine.Choose(name, slices.Concat(own, Architectures)...)
	if err != nil {
		return architecture{}, err
	}
	if i >= len(own) {
		return architectures[i-len(own)], nil
	}
	if i, err = engine.Choose(s.ArchitectureNames[own[i]], Architectures...); err != nil {
		return architecture{}, fmt.Errorf("by architecture_names, %w", err)
	}
	return architectures[i], nil
}

// withDefaults fills in the architectures and policies, if s names none.
func (s Spec) withDefaults() Spec {
	if len(s.Architectures) == 0 {
		s.Architectures = []string{"two_tier"}
		if len(s.Cloud) == 0 {
			s.Architectures[0] = "single_tier"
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
	return strict.FirstError(
		engine.CheckDuration("start", s.Start, 0),
		engine.CheckEach("devices", s.Devices, func(n int) error { return engine.CheckRange("", n, 1, MaxDevices) }),
	)
}

// compileApplications checks the applications, and sets s.apps with shares that add up to 1.
func (s *system) compileApplications() error {
	var names engine.Names
	given := 0.0 // the sum of the shares that are given
	withoutShare := 0
	err := engine.CheckEach("applications", s.Applications, func(a Application) error {
		if a.Share == nil {
			withoutShare++
		} else {
			given += float64(*a.Share)
		}
		if err := names.Declare(a.Name); err != nil {
			return strict.At("name", err)
		}
		return a.check()
	})
	switch {
	case err != nil:
		return err
	case len(s.Applications) == 0:
		return strict.Errorf("applications", "give at least one")
	case given > 1+ShareSlack, withoutShare == 0 && given < 1-ShareSlack:
		return strict.Errorf("applications", "the shares add up to %v, not 100%%", engine.Share(given))
	}
	whole := given
	if withoutShare > 0 {
		whole = max(given, 1)
	}
	cumulative := 0.0
	for _, a := range s.Applications {
		share := (whole - given) / float64(max(withoutShare, 1))
		if a.Share != nil {
			share = float64(*a.Share) / whole
		}
		cumulative += share
		if share > 0 {
			a.Cores = max(a.Cores, 1)
			books := [...]booking{Device: book(a.Load.Device), Edge: book(a.Load.Edge), Cloud: book(a.Load.Cloud)}
			s.apps = append(s.apps, application{Application: a, share: share, cumulative: cumulative, books: books})
		}
	}
	s.apps[len(s.apps)-1].cumulative = math.Inf(1) // Rounding must not leave a draw without an application.
	return nil
}

func (a Application) check() error {
	if a.Idle > 0 && a.Active == 0 {
		return strict.Errorf("active", "give the length of the active spells that lie between the idle ones")
	}
	var share engine.Share
	if a.Share != nil {
		share = *a.Share
	}
	return strict.FirstError(
		engine.CheckDuration("gap", a.Gap, time.Microsecond),
		engine.CheckDuration("active", a.Active, 0),
		engine.CheckDuration("idle", a.Idle, 0),
		engine.CheckPositive("length", a.Length),
		engine.CheckNotNegative("upload", float64(a.Upload)),
		engine.CheckNotNegative("download", float64(a.Download)),
		engine.CheckRange("cores", a.Cores, 0, engine.MaxCores),
		engine.CheckDuration("deadline", a.Deadline, 0),
		engine.CheckRange("share", share, 0, 1),
		engine.CheckRange("cloud_share", a.CloudShare, 0, 1),
		engine.CheckRange("load.device", a.Load.Device, 0, 1),
		engine.CheckRange("load.edge", a.Load.Edge, 0, 1),
		engine.CheckRange("load.cloud", a.Load.Cloud, 0, 1),
	)
}

// countOrOne reads a count that defaults to one.
func countOrOne(count *int) int {
	if count == nil {
		return 1
	}
	return *count
}

// compileMachines checks the devices, the cloud and the sites, and counts their VMs.
func (s *system) compileMachines() (err error) {
	if s.Device != nil {
		if s.device, err = s.Device.Compile(engine.DevicePower); err != nil {
			return strict.At("device", err)
		}
	}
	if s.cloud, s.cloudVMs, err = compileHosts("cloud", s.Cloud, engine.CloudPower); err != nil {
		return err
	}
	err = engine.CheckEach("sites", s.Sites, func(site Site) error {
		hosts, vms, err := compileHosts("hosts", site.Hosts, engine.EdgePower)
		if err != nil {
			return err
		}
		count := countOrOne(site.Count)
		err = strict.FirstError(
			engine.CheckDuration("stay", site.Stay, 0),
			engine.CheckRange("count", count, 0, MaxSites-len(s.sites)),
		)
		if err != nil {
			return err
		}
		for range count {
			s.sites = append(s.sites, siteDesign{stay: time.Duration(site.Stay), hosts: hosts})
		}
		s.edgeVMs += count * vms
		if s.edgeVMs > MaxVMs {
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

// compileHosts checks a list of hosts, and also returns how many VMs they have in all.
func compileHosts(key string, hosts []Host, power engine.Power) (designs []hostDesign, vms int, err error) {
	err = engine.CheckEach(key, hosts, func(h Host) error {
		d, vmsPerHost, err := h.compile(power)
		if err != nil {
			return err
		}
		designs = append(designs, d)
		vms += d.count * vmsPerHost
		if vms > MaxVMs {
			return errTooManyVMs
		}
		return nil
	})
	return designs, vms, err
}

// compile checks h, and also returns how many VMs one such host has.
func (h Host) compile(power engine.Power) (d hostDesign, vms int, err error) {
	d = hostDesign{count: countOrOne(h.Count), vms: h.VMs}
	if len(h.VMs) == 0 {
		d.vms = []VMSpec{{CPU: h.CPU}}
		vms = 1
	}
	asked := 0.0 // MIPS
	err = engine.CheckEach("vms", h.VMs, func(vm VMSpec) error {
		count := countOrOne(vm.Count)
		vms += count
		asked += float64(count) * vm.Capacity()
		return strict.FirstError(vm.Check(), engine.CheckRange("count", count, 1, MaxVMs))
	})
	if err != nil {
		return d, 0, err
	}
	if h.CPU == (engine.CPU{}) {
		h.MIPS = asked
	}
	if err := strict.FirstError(engine.CheckRange("count", d.count, 0, MaxVMs), h.Check()); err != nil {
		return d, 0, err
	}
	if asked > h.Capacity()*(1+1e-9) {
		return d, 0, strict.Errorf("vms", "they need %g MIPS, and the host has %g", asked, h.Capacity())
	}
	d.design, err = h.Compile(power)
	return d, vms, err
}
